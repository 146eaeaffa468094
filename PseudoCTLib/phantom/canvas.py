"""Shapes as signed distances on a grid, and from those the share of each voxel that they fill."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from PseudoCTLib.core.volume import Box, Grid, bounding_box

FAR_MM = 30.0
_WARP_MM = 3.0
# Random textures lie on a lattice of this half size (z, y, x), so that every grid sees the same patient.
_TEXTURE_REACH_MM = (150.0, 200.0, 200.0)


@dataclass(frozen=True, eq=False)
class Patch:
    """Values in a box of the grid: a distance in mm that is negative inside, or a share of the voxel."""

    box: Box
    values: np.ndarray


class Canvas:
    """An axial grid as seen from the atlas: scaled to one patient's size, and bent to their shape."""

    def __init__(self, grid: Grid, random: np.random.Generator) -> None:
        self.shape = grid.shape
        self._random = random
        scale = random.uniform(0.9, 1.01) * random.uniform(0.96, 1.03, 3)
        shift = random.uniform(-1, 1, 3) * (6, 8, 3)
        self._axes = [
            ((start + step * np.arange(count) - moved) / size).astype(np.float32)
            for start, step, count, moved, size in zip(
                grid.origin[::-1], grid.sampling, grid.shape, shift, scale, strict=True
            )
        ]
        self.z = self._axes[0]
        self.y = self._axes[1][:, None] + _WARP_MM * np.tanh(self.texture(60))
        self.x = self._axes[2] + _WARP_MM * np.tanh(self.texture(60))
        self._pixel_mm = max(grid.spacing[:2])
        self._slice_mm = grid.spacing[2]

    def texture(self, grain_mm: ArrayLike) -> np.ndarray:
        """A new smooth random field with a standard deviation near 1. The grain may differ along z, y, x."""
        grains = np.broadcast_to(grain_mm, 3)
        counts = [int(2 * reach / grain) + 2 for reach, grain in zip(_TEXTURE_REACH_MM, grains, strict=True)]
        field = (self._random.random(counts, np.float32) - 0.5) * 5.4
        for axis, positions in enumerate(self._axes):
            at = np.clip((positions + _TEXTURE_REACH_MM[axis]) / grains[axis], 0, counts[axis] - 1.001)
            below, t = at.astype(int), (at % 1).astype(np.float32).reshape([-1] + [1] * (2 - axis))
            low = field.take(below, axis)
            field = low + (field.take(below + 1, axis) - low) * (t * t * (3 - 2 * t))
        return field

    def distance(self, shape: ArrayLike) -> Patch:
        """The distance to a shape of the atlas, within each slice, and beyond its ends."""
        sections = np.asarray(shape, float)
        heights, radii = sections[:, 0], sections[:, [3, 6]]
        margin = _WARP_MM + self._pixel_mm + 4
        spans = [(heights[0] - self._slice_mm, heights[-1] + self._slice_mm)]
        spans += [
            ((sections[:, c] - radii).min() - margin, (sections[:, c] + radii).max() + margin) for c in ([2, 5], [1, 4])
        ]
        box = tuple(slice(*np.searchsorted(axis, span)) for axis, span in zip(self._axes, spans, strict=True))
        z = self.z[box[0], None, None]
        x0, y0, r0, x1, y1, r1 = (np.interp(z, heights, column).astype(np.float32) for column in sections.T[1:])
        x, y, dx, dy = self.x[box] - x0, self.y[box] - y0, x1 - x0, y1 - y0
        along = ((x * dx + y * dy) / (dx * dx + dy * dy + 1e-3)).clip(0, 1)
        in_plane = np.sqrt((x - along * dx) ** 2 + (y - along * dy) ** 2) - r0 - along * (r1 - r0)
        return Patch(box, np.maximum(in_plane, np.maximum(float(heights[0]) - z, z - float(heights[-1]))))

    def union(self, shapes: list[np.ndarray], gap_mm: float = 0.0) -> Patch:
        """The distance to several shapes. With a gap, a seam is left where two of them meet."""
        nearest = np.full(self.shape, FAR_MM, np.float32)
        for patch in map(self.distance, shapes):
            old = nearest[patch.box]
            joined = np.minimum(old, patch.values)
            old[...] = np.maximum(joined, gap_mm - np.abs(old - patch.values)) if gap_mm else joined
        return self.near(nearest)

    def near(self, distance: np.ndarray) -> Patch:
        """The part of a distance on the whole grid that is worth keeping."""
        box = bounding_box(distance < FAR_MM)
        return Patch(box, distance[box])

    def share(self, distance: Patch, inset_mm: float | np.ndarray = 0.0) -> Patch:
        """Partial volume: how much of each voxel lies more than `inset_mm` inside a surface."""
        values = distance.values
        # A surface that slopes through a thick slice is spread over more than a pixel.
        slope = np.gradient(values, axis=0) if len(values) > 1 else np.zeros_like(values)
        width = np.sqrt(self._pixel_mm**2 + np.minimum(slope * slope, self._slice_mm**2))
        return Patch(distance.box, (0.5 - (values + inset_mm) / width).clip(0, 1))

    def spread(self, patch: Patch, outside: float = 0.0) -> np.ndarray:
        """A patch on the whole grid."""
        whole = np.full(self.shape, outside, np.float32)
        whole[patch.box] = patch.values
        return whole
