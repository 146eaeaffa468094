"""The outline of the patient, on MR or on CT. Arrays are axial: `[k]` is a transverse slice."""

from collections.abc import Sequence

import numpy as np

from PseudoCTLib.core import morphology
from PseudoCTLib.core.errors import PseudoCTError

BODY_HU = -400
# A dark run this short where the image's edge cuts the body is bone or gas, not the air around the body.
_SEAL_MM = 40.0
_LARGEST_POCKET_CM3 = 200.0
# Of bright tissue.
_FAT = 0.5


def body_from_mr(contrasts: Sequence[np.ndarray], sampling: Sequence[float]) -> np.ndarray:
    """What has signal in any contrast, and the dark bone and gas that it encloses."""
    sharp = np.maximum.reduce([mr * np.float32(1 / _bright_level(mr)) for mr in contrasts])
    signal = _smooth(np.minimum(sharp, 1, out=sharp))  # held to bright tissue, so that a hot voxel adds nothing
    threshold = _threshold(signal)
    # Filling comes first, since the fat over a bone may be thinner than what is then cleared away.
    tissue = _filled(morphology.close(signal > threshold, (np.inf, *sampling[1:]), 1.0), sampling)
    body = _cleared(tissue, sampling, 3.0, "MR")
    _require_skin(body, signal, sampling)
    if body[:, [0, -1]].any() or body[:, :, [0, -1]].any():
        body |= _cut_open(body, signal, sampling)
    # Smoothing spreads a sharp edge over one more voxel, which is air.
    return body & ((sharp > threshold / 2) | morphology.shrink(body, (np.inf, 1, 1), 1.5))


def body_from_ct(ct: np.ndarray, sampling: Sequence[float]) -> np.ndarray:
    """The patient without the couch, whose shell is too thin to pass."""
    return _filled(_cleared(ct > BODY_HU, sampling, 4.0, "CT"), sampling)


def _threshold(signal: np.ndarray) -> float:
    """Above ghosts, which stay below 15% of bright tissue, and above the noise; but below dark muscle."""
    sample = _sample(signal)
    bright = sample[sample > 0.15]
    threshold = min(0.15, 0.45 * np.percentile(bright, 25)) if bright.size else 0.15
    rim = np.concatenate([signal[:, [0, -1]].ravel(), signal[:, :, [0, -1]].ravel()])
    if np.percentile(rim, 90) < 0.3:  # the body lies within the image, so the rim is air
        noise = rim
    elif (noise := sample[(sample > 0) & (sample < threshold)]).size < 0.2 * sample.size:
        return threshold
    low, middle = np.percentile(noise, [16, 50])
    return np.clip(middle + 4 * (middle - low), threshold, 0.3)


def _require_skin(body: np.ndarray, signal: np.ndarray, sampling: Sequence[float]) -> None:
    """An outline with so weak an edge runs through dark tissue, as when fat is suppressed."""
    step = max(1, round(1.5 / sampling[2]))
    part = np.s_[:: max(1, len(signal) // 6), ::step, ::step]
    body, signal, in_plane = body[part], signal[part], (np.inf, step * sampling[1], step * sampling[2])
    air = ~morphology.grow(body, in_plane, 3.0) & (signal > 0)
    inner, outer = body & ~morphology.shrink(body, in_plane, 6.0), air & morphology.grow(body, in_plane, 9.0)
    if inner.any() and outer.any() and np.median(signal[inner]) < 3 * np.median(signal[outer]):
        raise PseudoCTError("The skin does not show on the MR. Give a body mask, or use a contrast with bright fat.")


def _cut_open(body: np.ndarray, signal: np.ndarray, sampling: Sequence[float]) -> np.ndarray:
    """Gas and bone that the image's edge has laid open. They are small, and air is lined by fat as they are not."""
    labels = morphology.label(~body)
    sizes_cm3 = np.bincount(labels[~body], minlength=1) * np.prod(sampling) / 1000
    small = np.nonzero(((sizes_cm3 > 0) & (sizes_cm3 < _LARGEST_POCKET_CM3))[labels])
    in_plane, margin = (np.inf, *sampling[1:]), int(6 / min(sampling)) + 1
    found, numbers = np.zeros_like(body), labels[small]
    for number in np.unique(numbers):
        places = [axis[numbers == number] for axis in small]
        box = tuple(slice(max(at.min() - margin, 0), at.max() + 1 + margin) for at in places)
        pocket = labels[box] == number
        lining = signal[box][morphology.grow(pocket, in_plane, 6.0) & ~morphology.grow(pocket, in_plane, 3.0)]
        imaged = np.median(signal[box][pocket]) > 0  # exact zeros are where an image has no data
        if imaged and lining.size and np.median(lining) < _FAT and pocket.any(axis=(1, 2)).sum() < len(body):
            found[box] |= pocket
    return found


def _bright_level(mr: np.ndarray) -> float:
    sample = _sample(mr)
    top = np.percentile(sample[sample > 0], 99.5) if sample.max() > 0 else 0
    if top <= 0:
        raise PseudoCTError("An MR image has no signal.")
    return float(np.percentile(sample[sample > 0.15 * top], 97))


def _sample(image: np.ndarray) -> np.ndarray:
    step = max(1, round((image.size / 200_000) ** 0.5))
    return image[:, ::step, ::step]


def _smooth(image: np.ndarray) -> np.ndarray:
    """The mean of 3 x 3 voxels in plane."""
    padded = np.pad(image, ((0, 0), (1, 1), (1, 1)), mode="edge")
    rows = padded[:, :-2] + padded[:, 1:-1] + padded[:, 2:]
    return (rows[..., :-2] + rows[..., 1:-1] + rows[..., 2:]) / 9


def _cleared(tissue: np.ndarray, sampling: Sequence[float], thinnest_mm: float, kind: str) -> np.ndarray:
    """Without what is thin or lies apart."""
    in_plane = (np.inf, *sampling[1:])
    core = morphology.large_parts(morphology.shrink(tissue, in_plane, thinnest_mm), min_share=0.05)
    if not core.any():
        raise PseudoCTError(f"No body was found on the {kind}. Check the image, or give a body mask.")
    return tissue & morphology.grow(core, in_plane, thinnest_mm + max(sampling[1:]))


def _filled(body: np.ndarray, sampling: Sequence[float]) -> np.ndarray:
    sealed = body.copy()
    for axis in (1, 2):
        for end in (0, -1):
            edge = np.moveaxis(sealed, axis, 0)[end]  # a view, `[k, along the edge]`
            along = np.arange(edge.shape[1])
            before = np.maximum.accumulate(np.where(edge, along, -np.inf), axis=1)
            after = np.minimum.accumulate(np.where(edge, along, np.inf)[:, ::-1], axis=1)[:, ::-1]
            edge |= (after - before) * sampling[3 - axis] <= _SEAL_MM
    return morphology.fill_slices(sealed)
