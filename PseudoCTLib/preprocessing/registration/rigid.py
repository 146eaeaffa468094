"""The rotation and shift that give the most mutual information. A pose is 4 x 4, from MR1's LPS to the other's."""

import numpy as np
from scipy.spatial.transform import Rotation

from PseudoCTLib.core.progress import Progress
from PseudoCTLib.core.volume import Grid, Volume
from PseudoCTLib.preprocessing.registration.descent import minimise
from PseudoCTLib.preprocessing.registration.levels import Reference, blurred
from PseudoCTLib.preprocessing.registration.similarity import Similarity, within

_MOST_SAMPLES = 30_000
FEWEST_SAMPLES = 50


class RigidLevel:
    """Both images at one resolution."""

    def __init__(self, reference: Reference, moving: Volume, spacing_mm: float, blur_mm: float) -> None:
        fixed, region = reference.level(spacing_mm, blur_mm)
        voxels = np.argwhere(region)
        if len(voxels) > _MOST_SAMPLES:
            voxels = voxels[np.sort(np.random.default_rng(0).choice(len(voxels), _MOST_SAMPLES, replace=False))]
        self._shades = fixed.array[tuple(voxels.T)]
        self._points = mapped(fixed.grid.affine, voxels.T[::-1])
        self._moving = blurred(moving, blur_mm)
        self._spacing_mm = spacing_mm

    def refine(self, pose: np.ndarray, iterations: int, progress: Progress) -> tuple[np.ndarray, float]:
        """The best pose near `pose`, and its information times the share of the samples that it covers."""
        covered = self._covered(pose)
        if np.count_nonzero(covered) < FEWEST_SAMPLES:
            return pose, 0.0
        similarity = Similarity(self._shades[covered], self._moving.array)
        centre = self._points[:, covered].mean(axis=1)
        arms = (self._points[:, covered] - centre[:, None]).astype(np.float32)
        # A turn is counted in the mm that it moves a typical sample, like a shift.
        radius_mm = float(np.sqrt(np.square(arms).sum(axis=0).mean()))
        to_moving = to_indices(self._moving.grid) @ pose

        def motion(values: np.ndarray) -> np.ndarray:
            """From arms to MR1's LPS."""
            matrix = shifting(centre + values[:3])
            matrix[:3, :3] = Rotation.from_rotvec(values[3:] / radius_mm).as_matrix()
            return matrix

        def cost(values: np.ndarray) -> tuple[float, np.ndarray]:
            information, slopes = similarity(mapped(to_moving @ motion(values), arms))
            moments = np.column_stack([(slopes[:, None] * arms).sum(axis=2), slopes.sum(axis=1)])
            by_matrix = to_moving[:3, :3].T @ moments
            by_value = [motion(values + step)[:3] - motion(values - step)[:3] for step in np.eye(6) / 2]
            return -information, -(by_value * by_matrix).sum(axis=(1, 2))

        values, least = minimise(cost, np.zeros(6), self._spacing_mm, iterations, progress)
        pose = pose @ motion(values) @ shifting(-centre)
        return pose, -least * float(np.mean(covered & self._covered(pose)))

    def _covered(self, pose: np.ndarray) -> np.ndarray:
        return within(mapped(to_indices(self._moving.grid) @ pose, self._points), self._moving.grid.shape)


def shifting(shift_mm: np.ndarray) -> np.ndarray:
    pose = np.eye(4)
    pose[:3, 3] = shift_mm
    return pose


def to_indices(grid: Grid) -> np.ndarray:
    """4 x 4, from LPS to (k, j, i, 1)."""
    return np.linalg.inv(grid.affine)[[2, 1, 0, 3]]


def mapped(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Points `[3, n]` through a 3 x 3 or 4 x 4 matrix, in float32 and without the threads of BLAS."""
    rows = matrix[:3, :, None].astype(np.float32)
    points = points.astype(np.float32, copy=False)
    result = rows[:, 0] * points[0]
    result += rows[:, 1] * points[1]
    result += rows[:, 2] * points[2]
    if len(matrix) == 4:
        result += rows[:, 3]
    return result
