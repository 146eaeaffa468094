"""What a model gives for one patient."""

from dataclasses import dataclass

from PseudoCTLib.core.errors import Flag
from PseudoCTLib.core.volume import Volume


@dataclass(frozen=True, eq=False)
class Prediction:
    """A pseudo-CT in whole HU, with the masks that were used or found, all on MR1's grid.

    `regions` holds `Region` values. `uncertainty` is the half-width in HU of the 90% interval.
    """

    ct: Volume
    body: Volume
    bone: Volume | None = None
    regions: Volume | None = None
    uncertainty: Volume | None = None
    flags: tuple[Flag, ...] = ()
