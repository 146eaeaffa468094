"""Bringing a case onto MR1's grid."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from PseudoCTLib.core.case import Case
from PseudoCTLib.core.errors import Flag, PseudoCTError
from PseudoCTLib.core.progress import SILENT, Progress
from PseudoCTLib.core.resampling import resample


@dataclass(frozen=True, eq=False)
class Aligned:
    """A case wholly on MR1's grid. `uncovered` has, by column, the voxels that an image does not reach."""

    case: Case
    uncovered: Mapping[str, np.ndarray] = field(default_factory=dict)
    flags: tuple[Flag, ...] = ()


def align(case: Case, progress: Progress = SILENT) -> Aligned:
    """An image already on MR1's grid is not moved."""
    grid = case.mr[0].grid
    for column, image in case.images():
        if not image.grid.matches(grid):
            raise PseudoCTError(f"{column} is not on the grid of mr1. Register it first.")
    return Aligned(Case(case.label, case.mr, case.ct, **{r: resample(m, grid) for r, m in case.masks.items()}))
