"""A displacement as a cubic B-spline, and what it costs tissue to take that shape."""

from collections.abc import Sequence

import numpy as np
from scipy import fft, sparse

from PseudoCTLib.core.volume import Grid

# Compression below this share of a volume is resisted hard, long before it folds.
_LEAST_VOLUME = 0.5


class Lattice:
    """Knots `spacing_mm` apart, along the axes of `grid` and past its edges.

    Coefficients are float32 `[3, k, j, i]`, in mm along the lattice's own k, j and i.
    """

    def __init__(self, grid: Grid, spacing_mm: float) -> None:
        self.grid = surrounding(grid, spacing_mm, 1)
        self._spacing_mm = spacing_mm
        k, j, i = np.ix_(*(2 - 2 * np.cos(np.pi * np.arange(n) / n) for n in self.grid.shape))
        self._bending_spectrum = ((k + j + i) ** 2 / spacing_mm**4).astype(np.float32)

    def weights(self, grid: Grid) -> list[sparse.csr_array]:
        """For each axis, the weight of each knot at each voxel of `grid`, which has the lattice's axes."""
        first = self.grid.to_ijk(grid.origin)[::-1]
        matrices = []
        for start, step, count, knots in zip(first, grid.sampling, grid.shape, self.grid.shape, strict=True):
            at = np.clip(start + np.arange(count) * step / self._spacing_mm, 1, knots - 2)
            distance = np.abs(at[:, None] - np.arange(knots))
            cubic = (np.maximum(2 - distance, 0) ** 3 - 4 * np.maximum(1 - distance, 0) ** 3) / 6
            matrices.append(sparse.csr_array(cubic.astype(np.float32)))
        return matrices

    def bending(self, coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        """The sum over knots of squared second derivatives, in 1/mm², and its gradient."""
        total, gradient = 0.0, np.zeros_like(coefficients)
        for first in (1, 2, 3):
            slope = np.diff(coefficients, axis=first)
            by_slope = np.zeros_like(slope)
            for second in range(first, 4):
                curve = np.diff(slope, axis=second)
                weighted = curve * ((1 if first == second else 2) / self._spacing_mm**4)
                total += float((curve * weighted).sum())
                _undo_difference(by_slope, weighted, second)
            _undo_difference(gradient, by_slope, first)
        return total, 2 * gradient

    def strain(self, coefficients: np.ndarray, rigidity: np.ndarray, firmness: float) -> tuple[float, np.ndarray]:
        """The cost at the inner knots of any strain, by `rigidity`, and of a change in volume; and its gradient."""
        jacobian = np.empty((3, 3, *rigidity.shape), np.float32)
        for axis in range(3):
            ahead, behind = (coefficients[_inner(axis, shift)] for shift in (1, -1))
            jacobian[:, axis] = (ahead - behind) / (2 * self._spacing_mm)
            jacobian[axis, axis] += 1
        stretch = np.einsum("ab...,ac...->bc...", jacobian, jacobian)
        stretch[range(3), range(3)] -= 1
        cofactors = np.empty_like(jacobian)
        for a, b in np.ndindex(3, 3):
            cofactors[a, b] = jacobian[a - 2, b - 2] * jacobian[a - 1, b - 1]
            cofactors[a, b] -= jacobian[a - 2, b - 1] * jacobian[a - 1, b - 2]
        volume = (jacobian[0] * cofactors[0]).sum(axis=0)
        crushed = np.minimum(volume - _LEAST_VOLUME, 0)
        total = (rigidity * stretch**2).sum() / 4 + firmness * ((volume - 1) ** 2 + 100 * crushed**2).sum()
        by_jacobian = np.einsum("ab...,bc...->ac...", jacobian, rigidity * stretch)
        by_jacobian += 2 * firmness * (volume - 1 + 100 * crushed) * cofactors
        gradient = np.zeros_like(coefficients)
        for axis in range(3):
            gradient[_inner(axis, 1)] += by_jacobian[:, axis]
            gradient[_inner(axis, -1)] -= by_jacobian[:, axis]
        return float(total), gradient / (2 * self._spacing_mm)

    def smooth(self, gradient: np.ndarray, reach_mm: float) -> np.ndarray:
        """Spread a force as a stiff sheet would, over about `reach_mm`."""
        spectrum = fft.dctn(gradient, axes=(1, 2, 3), norm="ortho")
        return fft.idctn(spectrum / (1 + reach_mm**4 * self._bending_spectrum), axes=(1, 2, 3), norm="ortho")


def surrounding(grid: Grid, spacing_mm: float, spare: int) -> Grid:
    """Cubic voxels on the axes of `grid`, with `spare` or more of them past each of its faces."""
    size = np.ceil(np.multiply(grid.shape[::-1], grid.spacing) / spacing_mm) + 1 + 2 * spare
    origin = grid.corners().mean(axis=0) - grid.axes @ (size - 1) * spacing_mm / 2
    return Grid(tuple(size[::-1]), (spacing_mm,) * 3, tuple(origin), grid.direction)


def spread(weights: Sequence[sparse.sparray], values: np.ndarray, axes: Sequence[int] = (2, 1, 0)) -> np.ndarray:
    """`values[k, j, i]` through one matrix for each axis."""
    for axis in axes:
        front = np.moveaxis(values, axis, 0)
        values = np.moveaxis((weights[axis] @ front.reshape(len(front), -1)).reshape(-1, *front.shape[1:]), 0, axis)
    return values


def _undo_difference(target: np.ndarray, values: np.ndarray, axis: int) -> None:
    """Add the adjoint of `np.diff`."""
    before = (slice(None),) * axis
    target[(*before, slice(1, None))] += values
    target[(*before, slice(None, -1))] -= values


def _inner(axis: int, shift: int) -> tuple[slice, ...]:
    """The inner knots of all three components, moved by one along an axis."""
    moved = slice(2, None) if shift > 0 else slice(None, -2)
    return (slice(None), *(moved if each == axis else slice(1, -1) for each in range(3)))
