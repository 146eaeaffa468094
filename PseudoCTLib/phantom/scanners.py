"""From tissues to images, with the faults of an MR scanner and of a CT scanner."""

from collections.abc import Sequence

import numpy as np

from PseudoCTLib.core.volume import Grid
from PseudoCTLib.phantom.anatomy import Layer, paint
from PseudoCTLib.phantom.tissues import TISSUES, Contrast

_CT_NOISE_HU = 18.0


def coordinates(grid: Grid) -> list[np.ndarray]:
    """x, y and z of an axial grid, shaped to broadcast over `[k, j, i]`."""
    indices = np.indices(grid.shape, np.float32, sparse=True)[::-1]
    return [start + step * index for start, step, index in zip(grid.origin, grid.spacing, indices, strict=True)]


def coil_shading(grid: Grid, random: np.random.Generator) -> np.ndarray:
    """What a scanner's own correction leaves: brighter near the coils in front and behind, dimmer at the ends."""
    x, y, z = coordinates(grid)
    across, down, near = random.uniform((-0.05, -0.06, 0.06), (0.05, 0.06, 0.16)).tolist()
    return (1 + across * x / 170) * (1 + down * y / 110 + near * np.tanh((y / 110) ** 2)) / (1 + 0.06 * (z / 90) ** 2)


def scan_mr(
    layers: Sequence[Layer], contrast: Contrast, shading: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """A magnitude image with an arbitrary gain, whose noise is therefore Rician."""
    signal = paint(layers, shading.shape, contrast.signal) * shading
    sigma = contrast.noise * max(contrast.signal(TISSUES["fat"]), 0.6 * contrast.signal(TISSUES["fluid"]))
    real, imaginary = sigma * random.standard_normal((2, *signal.shape), np.float32)
    return random.uniform(600, 1600) * np.sqrt((signal + real) ** 2 + imaginary**2)


def couch(grid: Grid) -> np.ndarray:
    """The HU that a curved carbon shell, 3 mm thick and filled with foam, adds to air."""
    x, y, _ = coordinates(grid)
    distance = np.maximum(np.abs(y - (166 - x**2 / 1800)) - 16, np.abs(x) - 205)
    outer, inner = ((0.5 - (distance + inset) / grid.spacing[1]).clip(0, 1) for inset in (0, 3))
    return 1100 * outer - 1050 * inner


def scan_ct(hu: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Whole HU, with noise that is stronger in tissue than in air."""
    sigma = _CT_NOISE_HU * (1 + hu / 1300).clip(0, 1.5)
    return np.rint(hu + sigma * random.standard_normal(hu.shape, np.float32)).clip(-1024).astype(np.int16)
