"""Bulk density, the baseline: each region takes its mean CT number."""

from dataclasses import replace

import numpy as np

from PseudoCTLib.core.recipe import Recipe
from PseudoCTLib.methods.binned import BinnedMethod


class Bulk(BinnedMethod):
    def __init__(self, recipe: Recipe, contrasts: int) -> None:
        super().__init__(replace(recipe, bins=2, regions="none" if recipe.regions == "none" else "paper"), contrasts)

    @property
    def table_shape(self) -> tuple[int, ...]:
        return ()

    def fit_zone(self, counts: np.ndarray, sums: np.ndarray) -> np.ndarray:
        return sums.sum() / counts.sum()

    def evaluate(self, table: np.ndarray, x: np.ndarray) -> np.ndarray:
        return np.full(x.shape[1], table)
