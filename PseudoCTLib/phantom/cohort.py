"""Phantom patients. A number and a seed fix the patient, whatever the grid and the contrasts."""

import math
from functools import partial
from typing import Any

import numpy as np

from PseudoCTLib.core.case import Case
from PseudoCTLib.core.cohort import Cohort, Entry
from PseudoCTLib.core.errors import PseudoCTError
from PseudoCTLib.core.progress import SILENT, Progress
from PseudoCTLib.core.volume import Grid, Volume
from PseudoCTLib.phantom import scanners
from PseudoCTLib.phantom.anatomy import draw_anatomy, paint
from PseudoCTLib.phantom.deformation import Deformation, points_of
from PseudoCTLib.phantom.tissues import CONTRASTS

DEFAULT_SHAPE = (35, 192, 192)
FIELD_OF_VIEW_MM = (175.0, 400.0, 400.0)
SMALLEST_SHAPE = (4, 24, 24)
MAX_PHANTOM_VOXELS = 30_000_000
MAX_CASES = 1000
_CT_FIELD_OF_VIEW_MM = (215.0, 440.0, 460.0)
# How far beyond the MR's ends the deformed CT can see.
_CT_OVERHANG_MM = 45.0
_ANATOMY, _MR, _CT, _DEFORMATION = range(4)


def phantom_case(
    number: int = 0,
    seed: int = 0,
    shape: tuple[int, int, int] = DEFAULT_SHAPE,
    contrasts: int = 2,
    deformed: bool = False,
    progress: Progress = SILENT,
) -> Case:
    """One patient, with `shape` (k, j, i) voxels over a fixed field of view. All masks are on the MR's grid.

    The CT is there too, unless `deformed`: then it has its own grid and a couch; see `true_displacement`.
    """
    _require(number, seed, shape, contrasts)
    grid = _centred(shape, FIELD_OF_VIEW_MM)
    extra = math.ceil(_CT_OVERHANG_MM / grid.spacing[2]) if deformed else 0
    drawn = _centred((shape[0] + 2 * extra, *shape[1:]), np.add(FIELD_OF_VIEW_MM, (2 * extra * grid.spacing[2], 0, 0)))
    seen = slice(extra, extra + shape[0])
    anatomy = draw_anatomy(drawn, _random(number, seed, _ANATOMY), progress.part(0, 0.6))

    random = _random(number, seed, _MR)
    shading = scanners.coil_shading(drawn, random)
    mr = [
        Volume(scanners.scan_mr(anatomy.at_mr, contrast, shading, random)[seen], grid)
        for contrast, _ in progress.part(0.6, 0.85).steps(CONTRASTS[:contrasts], "Scanning the phantom")
    ]

    progress.report(0.85, "Scanning the phantom's CT")
    hu, ct_grid = paint(anatomy.at_ct, drawn.shape, lambda tissue: tissue.hu), grid
    if deformed:
        ct_grid = _centred(tuple(round(1.2 * n) for n in shape), _CT_FIELD_OF_VIEW_MM)
        hu = _deformation(number, seed).apply(Volume(hu, drawn), ct_grid) + scanners.couch(ct_grid)
    ct = Volume(scanners.scan_ct(hu, _random(number, seed, _CT)), ct_grid)
    masks: dict[str, Any] = {role: Volume(mask[seen], grid) for role, mask in anatomy.masks.items()}
    return Case(_label(number), mr, ct, **masks)


def phantom_cohort(
    cases: int = 6,
    seed: int = 0,
    shape: tuple[int, int, int] = DEFAULT_SHAPE,
    contrasts: int = 2,
    deformed: bool = False,
) -> Cohort:
    """Patients 0 to `cases` - 1, each drawn when it is asked for."""
    if not 1 <= cases <= MAX_CASES:
        raise PseudoCTError(f"A phantom cohort has 1 to {MAX_CASES} cases, not {cases}.")
    _require(0, seed, shape, contrasts)
    entries = [Entry(_label(n), partial(phantom_case, n, seed, shape, contrasts, deformed)) for n in range(cases)]
    return Cohort(entries, tuple(contrast.name for contrast in CONTRASTS[:contrasts]))


def true_displacement(number: int = 0, seed: int = 0, shape: tuple[int, int, int] = DEFAULT_SHAPE) -> np.ndarray:
    """`[k, j, i, xyz]` in LPS mm on the MR's grid: from each MR point to its place in the deformed CT."""
    _require(number, seed, shape, 1)
    points = points_of(_centred(shape, FIELD_OF_VIEW_MM))
    return (_deformation(number, seed).to_ct(points) - points).astype(np.float32)


def _require(number: int, seed: int, shape: tuple[int, ...], contrasts: int) -> None:
    if min(number, seed) < 0:
        raise PseudoCTError("A phantom's number and seed cannot be negative.")
    if not 1 <= contrasts <= len(CONTRASTS):
        raise PseudoCTError(f"A phantom has 1 to {len(CONTRASTS)} contrasts, not {contrasts}.")
    if len(shape) != 3 or np.less(shape, SMALLEST_SHAPE).any() or math.prod(shape) > MAX_PHANTOM_VOXELS:
        raise PseudoCTError(
            f"A phantom needs at least {SMALLEST_SHAPE} slices, rows and columns, and at most"
            f" {MAX_PHANTOM_VOXELS:,} voxels; {tuple(shape)} was asked for."
        )


def _centred(shape: tuple[int, ...], extent_mm: tuple[float, ...] | np.ndarray) -> Grid:
    sampling = np.divide(extent_mm, shape)
    return Grid(shape, tuple(sampling[::-1]), tuple((sampling - extent_mm)[::-1] / 2))


def _random(number: int, seed: int, stream: int) -> np.random.Generator:
    return np.random.default_rng([seed, number, stream])


def _deformation(number: int, seed: int) -> Deformation:
    return Deformation.draw(_random(number, seed, _DEFORMATION))


def _label(number: int) -> str:
    return f"phantom{number + 1:02d}"
