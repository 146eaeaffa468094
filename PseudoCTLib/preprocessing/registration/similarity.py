"""Mutual information between fixed samples and a moving image, with its gradient at each sample."""

import numpy as np
from scipy import ndimage

_BINS = 48
# Samples are taken in runs that fit the processor's cache.
_RUN = 16384


class Similarity:
    """`fixed` holds a shade from 0 to 1 for each sample; `moving` is an array `[k, j, i]` of such shades.

    Every sum runs in one order, so results do not depend on the number of threads. Those of ITK's metrics do.
    """

    def __init__(self, fixed: np.ndarray, moving: np.ndarray) -> None:
        self._rows = bins_of(fixed) * _BINS
        self._last = np.array(moving.shape, np.float32)[:, None] - 1
        padded = np.pad(moving * np.float32(_BINS - 1.001), (0, 1), mode="edge")
        self._voxels = padded.ravel()
        self._strides = padded.shape[1] * padded.shape[2], padded.shape[2]

    def __call__(self, positions: np.ndarray) -> tuple[float, np.ndarray]:
        """The information in nats at indices `[(k, j, i), sample]` of the moving image, and its gradient by them."""
        count = positions.shape[1]
        values, slopes = np.empty(count, np.float32), np.empty((3, count), np.float32)
        for start in range(0, count, _RUN):
            run = slice(start, start + _RUN)
            values[run] = self._interpolate(positions[:, run], slopes[:, run])
        below = np.floor(values)
        cells = self._rows + below.astype(np.intp)
        upper = np.bincount(cells, values - below, _BINS**2)
        counts = np.bincount(cells, minlength=_BINS**2) - upper + np.roll(upper, 1)
        joint, pointwise = _tables(counts)
        gains = np.diff(_smooth(pointwise), append=0) / count
        slopes *= gains.astype(np.float32).ravel()[cells]
        return float((joint * pointwise).sum()), slopes

    def _interpolate(self, positions: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        """Trilinear values; `slopes` gets their derivatives. Past its edge the image stays as it is there."""
        held = np.clip(positions, 0, self._last)
        below = np.floor(held)
        dk, dj, di = held - below
        k, j, i = below.astype(np.intp)
        plane, row = self._strides
        first = k * plane + j * row + i
        values, by_i = [], []
        for offset in (0, row, plane, plane + row):
            low = self._voxels[offset:].take(first)
            by_i.append(self._voxels[offset + 1 :].take(first) - low)
            values.append(low + di * by_i[-1])
        by_j = values[1] - values[0], values[3] - values[2]
        near = values[0] + dj * by_j[0]
        slopes[0] = values[2] + dj * by_j[1] - near
        slopes[1] = _between(*by_j, dk)
        slopes[2] = _between(_between(by_i[0], by_i[1], dj), _between(by_i[2], by_i[3], dj), dk)
        result = near + dk * slopes[0]
        slopes *= held == positions
        return result


def bins_of(shades: np.ndarray) -> np.ndarray:
    return np.rint(shades * (_BINS - 1)).astype(np.intp)


def pointwise_information(fixed: np.ndarray, moving: np.ndarray) -> np.ndarray:
    """From pairs of bins, `[fixed, moving]`: the log of how much more often than by chance the two go together."""
    return _tables(np.bincount(fixed * _BINS + moving, minlength=_BINS**2))[1]


def within(positions: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Which of the indices `[(k, j, i), sample]` an image of that shape covers."""
    return ((positions >= -0.5) & (positions <= np.array(shape)[:, None] - 0.5)).all(axis=0)


def _between(low: np.ndarray, high: np.ndarray, share: np.ndarray) -> np.ndarray:
    return low + share * (high - low)


def _tables(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The joint distribution, and the pointwise information."""
    joint = _smooth(counts.reshape(_BINS, _BINS) / max(counts.sum(), 1)) + 1e-9
    return joint, np.log(joint / joint.sum(0) / joint.sum(1)[:, None])


def _smooth(table: np.ndarray) -> np.ndarray:
    return ndimage.gaussian_filter(table, 0.8, mode="reflect")
