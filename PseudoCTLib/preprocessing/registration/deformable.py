"""The smooth displacement that gives the most mutual information, keeps bones rigid and does not fold."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import SimpleITK as sitk

from PseudoCTLib.core.progress import Progress
from PseudoCTLib.core.resampling import to_itk
from PseudoCTLib.core.volume import Grid, Volume
from PseudoCTLib.preprocessing.registration.descent import minimise
from PseudoCTLib.preprocessing.registration.levels import Reference, blurred
from PseudoCTLib.preprocessing.registration.rigid import FEWEST_SAMPLES, mapped, to_indices
from PseudoCTLib.preprocessing.registration.similarity import Similarity, within
from PseudoCTLib.preprocessing.registration.spline import Lattice, spread, surrounding

_FIRMNESS = 0.1
_BONE_RIGIDITY = 150.0
_FIELD_MM = 3.0
_LEAST_JACOBIAN = 0.1


@dataclass(frozen=True)
class Stage:
    """One step from coarse to fine. `bending_mm2` weighs mean squared curvature against nats of information."""

    spacing_mm: float
    blur_mm: float
    bending_mm2: float
    reach_mm: float
    iterations: int


def deform(
    reference: Reference,
    stages: Sequence[tuple[Stage, Volume]],
    pose: np.ndarray,
    knots_mm: float,
    bone: np.ndarray | None,
    progress: Progress,
) -> sitk.Transform:
    """The whole way to the moving image, `pose` included, as a displacement field that covers the reference.

    Each stage has its own shading of that image, all on one grid. `bone` is the share of bone in each of its voxels.
    """
    lattice = Lattice(reference.image.grid, knots_mm)
    coefficients = np.zeros((3, *lattice.grid.shape), np.float32)
    for stage, moving in stages:
        coefficients = _refine(reference, moving, pose, lattice, coefficients, stage, bone, progress)
    while True:
        progress.check()
        field = _field(lattice, coefficients, reference.image.grid)
        if _least_jacobian(field) >= _LEAST_JACOBIAN:
            return _as_transform(field, pose)
        # The penalty acts at the knots only. No displacement at all is sure to pass, so this ends.
        coefficients = 0.95 * lattice.smooth(coefficients, knots_mm / 2)


def _refine(
    reference: Reference,
    moving: Volume,
    pose: np.ndarray,
    lattice: Lattice,
    start: np.ndarray,
    stage: Stage,
    bone: np.ndarray | None,
    progress: Progress,
) -> np.ndarray:
    fixed, region = reference.level(stage.spacing_mm, stage.blur_mm)
    progress.check()
    weights = lattice.weights(fixed.grid)
    back = [each.T.tocsr() for each in weights]
    to_moving = to_indices(moving.grid) @ pose
    per_mm = to_moving[:3, :3] @ fixed.grid.axes[:, ::-1]

    def at_rest(samples: np.ndarray) -> np.ndarray:
        return mapped(to_moving @ fixed.grid.affine, np.array(np.unravel_index(samples, region.shape)[::-1]))

    def displaced(coefficients: np.ndarray, samples: np.ndarray) -> np.ndarray:
        in_voxels = mapped(per_mm, coefficients.reshape(3, -1)).reshape(coefficients.shape)
        return np.array([spread(weights, each).take(samples) for each in in_voxels])

    def gathered(values: np.ndarray) -> np.ndarray:
        dense = np.zeros(region.size, np.float32)
        dense[samples] = values
        return spread(back, dense.reshape(region.shape), (0, 1, 2))

    samples = np.flatnonzero(region)
    positions = at_rest(samples) + displaced(start, samples)
    covered = within(positions, moving.grid.shape)
    if np.count_nonzero(covered) < FEWEST_SAMPLES:
        return start
    samples, positions = samples[covered], positions[:, covered]
    rest = at_rest(samples)
    similarity = Similarity(fixed.array.ravel()[samples], blurred(moving, stage.blur_mm).array)
    # The information is a mean over samples, so the penalties are means over the knots that those fill.
    samples_per_knot = lattice.grid.voxel_mm3 / fixed.grid.voxel_mm3
    per_knot = samples_per_knot / len(samples)
    rigidity = np.zeros(lattice.grid.shape, np.float32)
    if bone is not None:
        nearest = np.clip(np.rint(positions).astype(np.intp), 0, np.array(moving.grid.shape)[:, None] - 1)
        rigidity = _BONE_RIGIDITY / samples_per_knot * gathered(bone[tuple(nearest)])
    rigidity = rigidity[1:-1, 1:-1, 1:-1]

    def cost(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        information, slopes = similarity(rest + displaced(coefficients, samples))
        forces = mapped(per_mm.T, np.array([gathered(each).ravel() for each in slopes])).reshape(start.shape)
        bending, by_bending = lattice.bending(coefficients)
        strain, by_strain = lattice.strain(coefficients, rigidity, _FIRMNESS)
        penalty = per_knot * (stage.bending_mm2 * bending + strain)
        return penalty - information, per_knot * (stage.bending_mm2 * by_bending + by_strain) - forces

    smooth = partial(lattice.smooth, reach_mm=stage.reach_mm)
    return minimise(cost, start, stage.spacing_mm, stage.iterations, progress, smooth)[0]


def _field(lattice: Lattice, coefficients: np.ndarray, around: Grid) -> list[Volume]:
    """The displacement along k, j and i, on a grid that reaches a little past `around`."""
    grid = surrounding(around, _FIELD_MM, 3)
    weights = lattice.weights(grid)
    return [Volume(spread(weights, each), grid) for each in coefficients]


def _least_jacobian(field: list[Volume]) -> float:
    # ITK's filter takes no account of the direction, so it gets the components along the grid's own axes.
    image = sitk.Compose([to_itk(each) for each in field[::-1]])
    return float(sitk.GetArrayFromImage(sitk.DisplacementFieldJacobianDeterminant(image)).min())


def _as_transform(field: list[Volume], pose: np.ndarray) -> sitk.Transform:
    """One field for the displacement and the pose after it, through which ITK resamples faster than through two."""
    grid = field[0].grid
    lps = mapped(pose[:3, :3] @ grid.axes[:, ::-1], np.array([each.array.ravel() for each in field]))
    lps += mapped((pose - np.eye(4)) @ grid.affine, np.indices(grid.shape, np.float32)[::-1].reshape(3, -1))
    parts = [to_itk(Volume(each.reshape(grid.shape).astype(np.float64), grid)) for each in lps]
    return sitk.DisplacementFieldTransform(sitk.Compose(parts))
