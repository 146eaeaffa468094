"""The known way in which a patient lies differently on the CT's couch."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from PseudoCTLib.core.volume import AIR_HU, Grid, Volume


@dataclass(frozen=True, eq=False)
class Deformation:
    """A turn, a shift and three smooth waves. Points are `[..., xyz]` in LPS mm."""

    rotation: np.ndarray
    shift_mm: np.ndarray
    waves_per_mm: np.ndarray
    phases: np.ndarray
    amplitudes_mm: np.ndarray

    @classmethod
    def draw(cls, random: np.random.Generator) -> "Deformation":
        def either_way(low: tuple[float, ...], high: tuple[float, ...]) -> np.ndarray:
            return random.uniform(low, high) * random.choice([-1, 1], 3)

        rotation = Rotation.from_rotvec(either_way((1, 1, 1.5), (2, 2, 3)), degrees=True).as_matrix()
        waves = np.array([either_way((0.008,) * 3, (0.018,) * 3) for _ in range(3)])
        shift, amplitudes = either_way((6, 4, 4), (12, 8, 8)), either_way((3, 3, 2), (5, 5, 3))
        return cls(rotation, shift, waves, random.uniform(0, 2 * np.pi, 3), amplitudes)

    def to_mr(self, ct_points: np.ndarray) -> np.ndarray:
        return (ct_points - self.shift_mm) @ self.rotation + self._bend(ct_points)

    def to_ct(self, mr_points: np.ndarray) -> np.ndarray:
        """The inverse of `to_mr`. The waves are gentle, so each round cuts the error fivefold or more."""
        points = mr_points
        for _ in range(7):
            points = (mr_points - self._bend(points)) @ self.rotation.T + self.shift_mm
        return points

    def apply(self, hu: Volume, grid: Grid) -> np.ndarray:
        """An image of the patient as they lay for the MR, on the CT's grid."""
        indices = hu.grid.to_ijk(self.to_mr(points_of(grid)))
        return ndimage.map_coordinates(hu.array, np.moveaxis(indices, -1, 0)[::-1], order=1, cval=AIR_HU)

    def _bend(self, points: np.ndarray) -> np.ndarray:
        return self.amplitudes_mm * np.sin((points @ self.waves_per_mm + self.phases).astype(np.float32))


def points_of(grid: Grid) -> np.ndarray:
    return grid.to_lps(np.moveaxis(np.indices(grid.shape, np.float32)[::-1], 0, -1))
