"""Where to start: the mutual information of every shift at once, by Fourier transforms."""

import itertools

import numpy as np
from scipy import fft, ndimage

from PseudoCTLib.core.progress import Progress
from PseudoCTLib.core.resampling import resample
from PseudoCTLib.core.volume import Grid, Volume
from PseudoCTLib.preprocessing.registration.levels import Reference, blurred
from PseudoCTLib.preprocessing.registration.rigid import shifting

_CLASSES = 4
_FINEST_MM = 7.0
_MOST_SHIFTS = 1_000_000


def likely_poses(
    reference: Reference, moving: Volume, rotation: np.ndarray, count: int, progress: Progress
) -> list[np.ndarray]:
    """The `count` best poses with that rotation, wherever the two headers put the images."""
    turn = np.eye(4)
    turn[:3, :3] = rotation
    fixed = Volume(reference.image.array, Grid.from_affine(reference.region.shape, turn @ reference.image.grid.affine))
    extents = [np.ptp(image.grid.corners(), axis=0) for image in (fixed, moving)]
    spacing_mm = max(_FINEST_MM, float(np.prod(sum(extents)) / _MOST_SHIFTS) ** (1 / 3))
    fixed_grid, moving_grid = (_upright(image.grid, spacing_mm) for image in (fixed, moving))
    shape = [fft.next_fast_len(a + b, real=True) for a, b in zip(fixed_grid.shape, moving_grid.shape, strict=True)]
    region = resample(fixed.with_array(reference.region), fixed_grid).array
    fixed_spectra = [fft.rfftn(each * region, shape).conj() for each in _classes(fixed, fixed_grid)]
    progress.check()
    moving_spectra = [fft.rfftn(each, shape) for each in _classes(moving, moving_grid)]

    # Information times overlap, so that a sliver that happens to match does not win.
    evidence = np.zeros(shape, np.float32)
    rows, columns = np.zeros((2, _CLASSES, *shape), np.float32)
    for a, b in itertools.product(range(_CLASSES), repeat=2):
        progress.check()
        counts = np.maximum(fft.irfftn(fixed_spectra[a] * moving_spectra[b], shape), 1e-3)
        evidence += _n_log_n(counts)
        rows[a] += counts
        columns[b] += counts
    evidence += _n_log_n(rows.sum(0)) - _n_log_n(rows).sum(0) - _n_log_n(columns).sum(0)

    peaks = np.argwhere(evidence == ndimage.maximum_filter(evidence, 5, mode="wrap"))
    best = peaks[np.argsort(-evidence[tuple(peaks.T)], kind="stable")[:count]]
    best = np.where(best < moving_grid.shape, best, best - shape)
    return [shifting(shift) @ turn for shift in moving_grid.to_lps(best[:, ::-1]) - fixed_grid.origin]


def _upright(grid: Grid, spacing_mm: float) -> Grid:
    corners = grid.corners()
    size = np.ptp(corners, axis=0) // spacing_mm + 1
    origin = corners.mean(axis=0) - (size - 1) * spacing_mm / 2
    return Grid(tuple(size[::-1]), (spacing_mm,) * 3, tuple(origin))


def _classes(image: Volume, grid: Grid) -> list[np.ndarray]:
    """Each voxel's share in evenly spaced classes of shade; none where the image does not reach."""
    scaled = resample(blurred(image, 0.35 * grid.spacing[0]), grid, outside=-1).array * (_CLASSES - 1)
    return [np.maximum(1 - np.abs(scaled - centre), 0) for centre in range(_CLASSES)]


def _n_log_n(counts: np.ndarray) -> np.ndarray:
    return counts * np.log(counts)
