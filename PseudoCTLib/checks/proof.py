"""A small made-up case that a model carries, with its result, to prove that an upgrade changed nothing."""

from dataclasses import dataclass

import numpy as np

from PseudoCTLib.core.case import Case
from PseudoCTLib.core.volume import Grid, Volume

_GRID = Grid((6, 48, 48), (1.5, 1.5, 3.0))


@dataclass(frozen=True, eq=False)
class Proof:
    """`mr[contrast, k, j, i]` and `bone` go in; `hu` came out when the model was trained."""

    mr: np.ndarray
    bone: np.ndarray
    hu: np.ndarray


def proof_images(contrasts: int) -> tuple[np.ndarray, np.ndarray]:
    """A cylinder around a bone, with waves of intensity that meet in every combination."""
    k, j, i = np.indices(_GRID.shape)
    radius, from_bone = np.hypot(j - 23.5, i - 23.5), np.hypot(j - 20, i - 28)
    waves = [600 + 400 * np.sin(0.2 * (np.cos(n) * i + np.sin(n) * j) + k + n) for n in range(contrasts)]
    cortex = (from_bone > 5) & (from_bone < 8)
    return (np.stack(waves) * (radius < 21) * np.where(cortex, 0.1, 1)).astype(np.int16), from_bone < 8


def proof_case(mr: np.ndarray, bone: np.ndarray | None) -> Case:
    return Case("proof", [Volume(image, _GRID) for image in mr], bone=None if bone is None else Volume(bone, _GRID))
