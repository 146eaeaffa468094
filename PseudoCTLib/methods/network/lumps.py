"""Lumps of fat and pockets of gas, painted into training patches.

On MR, fat deep in muscle looks like marrow and gas looks like cortex. A small cohort has too little of either to
teach that they are not bone.
"""

import numpy as np
import torch
from scipy import ndimage
from torch.nn import functional

from PseudoCTLib.methods.network.architecture import NEIGHBOURS
from PseudoCTLib.methods.network.examples import Target

# The share of the patches that get one, and its least and greatest radius in pixels.
_FAT = 0.15, (8, 40)
_GAS = 0.1, (4, 25)
_FAT_BELOW_HU = -60
_LEAST_FAT_PIXELS = 50
_PIXELS_PER_SLICE = 3.3


def add_lumps(mr: np.ndarray, targets: np.ndarray, gas_hu: float, random: np.random.Generator) -> None:
    """Changes `mr[neighbour, contrast, j, i]` and `targets[Target, j, i]` in place, clear of bone and skin."""
    hu, middle = targets[Target.HU], NEIGHBOURS.index(0)

    def paint(radii: tuple[int, int], signal: np.ndarray, lump_hu: float) -> None:
        taken = ndimage.uniform_filter(targets[Target.BONE] + 1 - targets[Target.BODY], 7)
        share = _blob(len(hu), radii, random) * np.clip(1 - 8 * taken, 0, 1)
        mr[:] += share[:, None] * (np.abs(signal) - mr)
        hu[:] += share[middle] * (lump_hu - hu)

    if random.random() < _FAT[0]:
        fat = (hu < _FAT_BELOW_HU) & (targets[Target.INCLUDED] > 0.99) & (targets[Target.BONE] == 0)
        if np.count_nonzero(fat) >= _LEAST_FAT_PIXELS:
            level = np.median(mr[middle][:, fat], axis=1)[:, None, None] * random.uniform(0.8, 1.1)
            # The patch's own fine detail, turned so that it does not line up, serves as the lump's strands.
            detail = np.rot90(mr - ndimage.uniform_filter(mr[middle], (1, 7, 7)), axes=(2, 3))
            strands = np.clip(detail, -0.5, 0.05) * random.random()
            paint(_FAT[1], level + strands, float(np.median(hu[fat])) * random.uniform(0.75, 1))
    if random.random() < _GAS[0]:
        paint(_GAS[1], random.normal(random.uniform(0.02, 0.1), 0.015, mr.shape), gas_hu)


def _blob(side: int, radii: tuple[int, int], random: np.random.Generator) -> np.ndarray:
    """`[neighbour, j, i]`: 1 inside an uneven ellipsoid and 0 outside, with a soft edge."""
    radius, squash = np.exp(random.uniform(*np.log(radii))), np.exp(random.uniform(-0.4, 0.4))
    j, i = np.arange(side) - random.uniform(0.15, 0.85, (2, 1)) * side
    k = (np.multiply(NEIGHBOURS, _PIXELS_PER_SLICE) - random.uniform(-0.6, 0.6) * radius) / random.uniform(1, 2)
    distance = np.sqrt(k[:, None, None] ** 2 + (j[:, None] * squash) ** 2 + (i / squash) ** 2)
    bumps = functional.interpolate(torch.from_numpy(random.normal(1, 0.2, (1, 1, 7, 7))), side, mode="bicubic")
    return np.clip((radius * bumps[0].numpy() - distance) / random.uniform(1, 3) + 0.5, 0, 1)
