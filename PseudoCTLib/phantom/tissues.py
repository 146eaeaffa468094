"""What tissues are made of, and what a scanner sees of them. Times are in ms, typical of 1.5 T."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Tissue:
    proton_density: float
    t1_ms: float
    t2_ms: float
    hu: float


@dataclass(frozen=True)
class Contrast:
    """A spin echo, after an inversion where `inversion_ms` is given. `noise` is a share of fat's or water's signal."""

    name: str
    repetition_ms: float
    echo_ms: float
    noise: float
    inversion_ms: float = 0.0

    def signal(self, tissue: Tissue) -> float:
        recovered = 1 - math.exp(-self.repetition_ms / tissue.t1_ms)
        if self.inversion_ms:
            recovered = abs(2 - recovered - 2 * math.exp(-self.inversion_ms / tissue.t1_ms))
        return tissue.proton_density * recovered * math.exp(-self.echo_ms / tissue.t2_ms)


CONTRASTS = (
    Contrast("T1", 550, 11, 0.02),
    Contrast("T2", 4000, 90, 0.02),
    Contrast("PD", 3000, 14, 0.015),
    Contrast("STIR", 4500, 45, 0.015, inversion_ms=175),
)

TISSUES = {
    "gas": Tissue(0.0, 1000, 1, -1000),
    "skin": Tissue(0.6, 900, 35, 60),
    "fat": Tissue(1.0, 280, 125, -112),  # T2 as a fast spin echo shows it
    "fascia": Tissue(0.45, 800, 25, 70),
    "muscle": Tissue(0.72, 1000, 42, 54),
    "blood": Tissue(0.45, 1400, 120, 42),  # flow takes part of the signal away
    "fluid": Tissue(1.0, 3500, 900, 6),
    "cartilage": Tissue(0.75, 1050, 55, 90),
    "cortex": Tissue(0.03, 250, 1, 1150),
    "red marrow": Tissue(0.8, 650, 65, 35),
    "yellow marrow": Tissue(0.95, 300, 115, -80),
    "myometrium": Tissue(0.82, 1300, 90, 48),
    "endometrium": Tissue(0.92, 1450, 210, 28),
    "cervix": Tissue(0.72, 1130, 52, 52),
    "tumour": Tissue(0.88, 1250, 115, 40),
    "ovary": Tissue(0.9, 1400, 150, 30),
    "wall": Tissue(0.75, 1050, 58, 38),
    "stool": Tissue(0.6, 700, 60, 15),
}
