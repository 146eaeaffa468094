"""The nearest point of a dose in the space of distance and dose, found without stepping through it.

Between eight voxel centres, in a cell, the dose is trilinear and nearly flat, so a few Gauss-Newton steps find
the cell's nearest point. Cells are tried from near to far, and only if their distance and range of dose could
improve on the best so far. Every value is that of a real point, so gamma is never understated.
"""

import itertools

import numpy as np

from PseudoCTLib.core.errors import PseudoCTError
from PseudoCTLib.core.progress import Progress
from PseudoCTLib.core.volume import Volume

_MAX_CELLS = 30_000
_STEPS = 4


class GammaSearch:
    """Gamma is held to `limit`, and a point's search ends once it is `enough` or less. Axes are k, j, i."""

    def __init__(self, evaluated: Volume, distance_mm: float, limit: float, enough: float) -> None:
        dose = np.ascontiguousarray(evaluated.array, np.float32)
        self._shape, self._dose = dose.shape, dose.ravel()
        self._limit, self._enough = limit, enough
        self._sizes = (np.array(evaluated.grid.sampling, np.float32)[:, None] / distance_mm) ** 2
        self._strides = np.array([dose.shape[1] * dose.shape[2], dose.shape[2], 1])
        self._corners = np.array(list(itertools.product((0, 1), repeat=3))) @ self._strides
        self._reach = np.ceil(limit / np.sqrt(self._sizes[:, 0]) + 0.5).astype(int)
        if np.prod(2.0 * self._reach) > _MAX_CELLS:
            raise PseudoCTError("The distance to agreement spans too many voxels. Lower it, or use a coarser dose.")
        self._low = self._high = self._dose
        for stride in self._strides:
            self._low = np.minimum(self._low[:-stride], self._low[stride:])
            self._high = np.maximum(self._high[:-stride], self._high[stride:])

    def run(self, points: np.ndarray, doses: np.ndarray, tolerances: np.ndarray, progress: Progress) -> np.ndarray:
        """Gamma of `points[axis, n]`, which are indices into the evaluated dose, with their own doses."""
        nodes = np.rint(points).astype(int)
        fractions = (points - nodes).astype(np.float32)
        flat, scales = self._strides @ nodes, 1 / tolerances
        inside = ((nodes >= 0) & (nodes < np.array(self._shape)[:, None])).all(axis=0)
        best = (self._sizes * fractions**2).sum(axis=0) + ((self._dose.take(flat, mode="clip") - doses) * scales) ** 2
        best = np.where(inside, best, np.inf).clip(max=self._limit**2)  # gamma squared, from here on

        gaps = [self._gaps(axis, nodes[axis], fractions[axis]) for axis in range(3)]
        least = [gap.min(axis=1) for gap in gaps]
        nearest = least[0][:, None, None] + least[1][:, None] + least[2]
        live = np.arange(len(best))
        for cell in np.argsort(nearest, axis=None, kind="stable"):
            live = live[best[live] > max(nearest.flat[cell], self._enough**2)]
            if not live.size:
                break
            progress.check()
            place = np.unravel_index(cell, nearest.shape)
            offset = place - self._reach
            room = best[live] - (gaps[0][place[0], live] + gaps[1][place[1], live] + gaps[2][place[2], live])
            first, dose = flat[live] + self._strides @ offset, doses[live]
            miss = np.maximum(self._low.take(first, mode="clip") - dose, dose - self._high.take(first, mode="clip"))
            hopeful = (np.maximum(miss, 0) * scales[live]) ** 2 < room
            if (chosen := live[hopeful]).size:
                corners = (self._dose.take(first[hopeful] + self._corners[:, None]) - doses[chosen]) * scales[chosen]
                start = fractions.take(chosen, axis=1) - offset.astype(np.float32)[:, None]
                best[chosen] = np.minimum(best[chosen], _nearest_in_cell(corners, start, self._sizes))
        return np.sqrt(best)

    def _gaps(self, axis: int, nodes: np.ndarray, fractions: np.ndarray) -> np.ndarray:
        """`[offset, n]`: the squared distance along one axis to each nearby cell; infinite if there is none."""
        offsets = np.arange(-self._reach[axis], self._reach[axis])[:, None]
        gaps = np.maximum(np.abs(fractions - (offsets + 0.5).astype(np.float32)) - 0.5, 0) ** 2 * self._sizes[axis]
        gaps[(nodes < -offsets) | (nodes > self._shape[axis] - 2 - offsets)] = np.inf
        return gaps


def _nearest_in_cell(corners: np.ndarray, point: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The least of sum(sizes * (s - point)^2) + error(s)^2 over s in the unit cube, given the error at its corners."""
    s = point.clip(0, 1)
    error, slope = _trilinear(corners, s)
    best = np.full_like(error, np.inf)
    for _ in range(_STEPS):
        # With the error linearised, the best s is point - pull * slope / sizes held to the cube, where
        # `pull` is the error that remains there. Newton's method finds it, starting from the open cube's.
        lean = slope / sizes
        stiffness = slope * lean
        level = error - (slope * s).sum(axis=0)
        pull = (level + (slope * point).sum(axis=0)) / (1 + stiffness.sum(axis=0))
        for _ in range(2):
            wanted = point - pull * lean
            s = wanted.clip(0, 1)
            pull += (level + (slope * s).sum(axis=0) - pull) / (1 + (stiffness * (s == wanted)).sum(axis=0))
        s = (point - pull * lean).clip(0, 1)
        error, slope = _trilinear(corners, s)
        best = np.minimum(best, (sizes * (s - point) ** 2).sum(axis=0) + error**2)
    return best


def _trilinear(corners: np.ndarray, s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The value at `s` and its gradient."""
    rise_k = corners[4:] - corners[:4]
    face = corners[:4] + s[0] * rise_k
    rise_j = face[2:] - face[:2]
    edge = face[:2] + s[1] * rise_j
    rise_i = edge[1] - edge[0]
    rise_k = rise_k[:2] + s[1] * (rise_k[2:] - rise_k[:2])
    along_k, along_j = (rise[0] + s[2] * (rise[1] - rise[0]) for rise in (rise_k, rise_j))
    return edge[0] + s[2] * rise_i, np.stack([along_k, along_j, rise_i])
