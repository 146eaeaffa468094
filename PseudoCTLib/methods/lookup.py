"""The paper's alternative to its polynomial: the bins' mean CT numbers, interpolated linearly."""

import numpy as np
from scipy import ndimage

from PseudoCTLib.methods.binned import BinnedMethod


class Lookup(BinnedMethod):
    @property
    def table_shape(self) -> tuple[int, ...]:
        return (self.bins,) * self.contrasts

    def fit_zone(self, counts: np.ndarray, sums: np.ndarray) -> np.ndarray:
        return self.filled(counts, sums)[0]

    def evaluate(self, table: np.ndarray, x: np.ndarray) -> np.ndarray:
        return ndimage.map_coordinates(table, (x + 1) * (self.bins / 2) - 0.5, order=1, mode="nearest")
