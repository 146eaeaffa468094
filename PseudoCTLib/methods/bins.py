"""Steps 5 and 6 of the method: the count and mean CT number of each intensity bin, empty ones filled."""

import math
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from PseudoCTLib.core.errors import PseudoCTError
from PseudoCTLib.core.progress import Progress
from PseudoCTLib.core.spool import Spool

# CT numbers are summed as whole multiples of this, which float64 adds without rounding. So the order of
# patients changes nothing, and taking one out of a total leaves no trace of them.
_HU_STEP = 1 / 256
_FAR = 2**29


@dataclass(frozen=True, eq=False)
class Samples:
    """One case's training voxels: `zone` from 1, `mr[contrast]` normalised, and `hu`.

    `top` is, for each contrast, how far this case needs the bins to reach.
    """

    zone: np.ndarray
    mr: np.ndarray
    hu: np.ndarray
    top: np.ndarray


@dataclass(frozen=True, eq=False)
class Histogram:
    """`counts` and HU `sums`, both `[zone, bin of MR1, bin of MR2, ...]`, from 0 to `top` in each contrast."""

    counts: np.ndarray
    sums: np.ndarray
    top: np.ndarray


def bin_index(samples: Samples, top: np.ndarray, bins: int) -> np.ndarray:
    """Each voxel's place in a flattened histogram."""
    index = samples.zone.astype(np.int32) - 1
    for values, limit in zip(samples.mr, top, strict=True):
        index *= bins
        index += np.clip(values * np.float32(bins / limit), 0, bins - 1).astype(np.int32)
    return index


class Binner:
    """Histograms of any subset of the cases added, each at the cost of binning the cases left out."""

    def __init__(self, zones: int, bins: int) -> None:
        self._zones, self._bins = zones, bins
        self._cases: Spool[Samples] = Spool()
        self._tops: list[np.ndarray] = []
        self._totals: dict[bytes, np.ndarray] = {}

    def add(self, samples: Samples) -> None:
        self._cases.append(samples)
        self._tops.append(samples.top)
        self._totals.clear()

    def histogram(self, progress: Progress, without: Collection[int] = ()) -> Histogram:
        tops = [top for number, top in enumerate(self._tops) if number not in without]
        if not tops:
            raise PseudoCTError("No case is left to train on.")
        top = np.max(tops, axis=0)
        if top.tobytes() not in self._totals:
            self._totals[top.tobytes()] = self._sum(range(len(self._cases)), top, progress)
        counts, sums = self._totals[top.tobytes()] - self._sum(without, top, progress.quiet())
        return Histogram(counts, sums * _HU_STEP, top)

    def _sum(self, numbers: Collection[int], top: np.ndarray, progress: Progress) -> np.ndarray:
        shape = (self._zones, *[self._bins] * len(top))
        total = np.zeros((2, math.prod(shape)))
        for number, _ in progress.steps(numbers, "Binning"):
            samples = self._cases[number]
            index = bin_index(samples, top, self._bins).astype(np.intp)
            total[0] += np.bincount(index, minlength=total.shape[1])
            total[1] += np.bincount(index, np.rint(samples.hu / _HU_STEP), total.shape[1])
        return total.reshape(2, *shape)


def fill_empty(counts: np.ndarray, sums: np.ndarray, empty_weight: float) -> tuple[np.ndarray, np.ndarray]:
    """Each bin's mean HU and weight. An empty bin averages all the filled bins that are nearest to it.

    Squared distance adds up axis by axis, so the nearest bins are found one axis at a time, as in a
    distance transform; unlike one, this carries the totals of every tie along.
    """
    filled = counts > 0
    distance = np.where(filled, 0, _FAR).astype(np.int32)
    totals = np.stack([filled, sums / np.maximum(counts, 1), counts])
    for _ in range(counts.ndim):
        distance, totals = _nearest_along_rows(distance, totals)
        distance, totals = np.moveaxis(distance, -1, 0), np.moveaxis(totals, -1, 1)
    ties, hu, weight = totals
    return hu / ties, np.where(filled, 1, empty_weight) * weight / ties


def _nearest_along_rows(distance: np.ndarray, totals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    size = distance.shape[-1]
    rows, carried = distance.reshape(-1, size), totals.reshape(len(totals), -1)
    steps = np.arange(size, dtype=np.int32)
    squares = (steps[:, None] - steps) ** 2
    nearest, pairs = np.empty_like(rows), []
    block = max(1, 2**17 // size**2)  # rows that fit the cache
    for start in range(0, len(rows), block):
        cost = rows[start : start + block, :, None] + squares  # [row, from, to]
        nearest[start : start + block] = best = cost.min(axis=1)
        pairs.append(np.flatnonzero(cost == best[:, None]) + start * size**2)
    source, to = np.divmod(np.concatenate(pairs), size)
    to += source - source % size
    summed = np.stack([np.bincount(to, total[source], rows.size) for total in carried])
    return nearest.reshape(distance.shape), summed.reshape(totals.shape)
