"""What the network is shown of a volume: a slice with its neighbours, at the voxel size it was trained on."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from PseudoCTLib.methods.network.architecture import NEIGHBOURS

# Training varies the scale by more than this, so such pixels are better left as they are than blurred.
_SAME_SIZE = 0.08


def zooms(sampling: Sequence[float], trained_mm: np.ndarray) -> np.ndarray:
    """How many working voxels a voxel spans along k, j and i."""
    zoom = np.divide(sampling, trained_mm)
    zoom[1:][np.abs(zoom[1:] - 1) < _SAME_SIZE] = 1
    return zoom


def with_neighbours(read: Callable[[int], np.ndarray], count: int, k: int, step: float) -> np.ndarray:
    """`[neighbour, contrast, j, i]` around slice `k` of `count`, `step` slices apart. The end slices repeat."""
    planes = []
    for offset in NEIGHBOURS:
        position = float(min(max(round(k + offset * step, 2), 0), count - 1))
        below = math.floor(position)
        plane = read(below).astype(np.float32, copy=False)
        planes.append(plane if position == below else plane + (position - below) * (read(below + 1) - plane))
    return np.stack(planes)


def resize(planes: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """`[..., j, i]` over the same field of view with other pixels: interpolated if finer, averaged if coarser."""
    if planes.shape[-2:] == shape:
        return planes
    return _weights(planes.shape[-2], shape[0]) @ planes @ _weights(planes.shape[-1], shape[1]).T


def _weights(old: int, new: int) -> np.ndarray:
    centres = (np.arange(new, dtype=np.float32) + 0.5) * (old / new) - 0.5
    weights = np.maximum(1 - np.abs(np.arange(old, dtype=np.float32) - centres[:, None]) / max(old / new, 1), 0)
    return weights / weights.sum(axis=1, keepdims=True)
