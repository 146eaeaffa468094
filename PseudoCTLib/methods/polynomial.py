"""The paper's method: for each region, a polynomial of high degree in the intensities."""

from dataclasses import replace

import numpy as np

from PseudoCTLib.core.errors import PseudoCTError
from PseudoCTLib.core.recipe import Recipe
from PseudoCTLib.methods import chebyshev
from PseudoCTLib.methods.binned import BinnedMethod

_DEFAULT_DEGREES = {1: 30, 2: 30, 3: 10, 4: 5, 5: 3, 6: 2, 7: 2}
# Coefficients, counting those past the total degree. The normal equations hold the square of this.
_MOST_COEFFICIENTS = 7000


class Polynomial(BinnedMethod):
    def __init__(self, recipe: Recipe, contrasts: int) -> None:
        super().__init__(recipe, contrasts)
        # Between the centres of too few bins a polynomial swings without bound.
        default = min(_DEFAULT_DEGREES.get(contrasts, 1), int(2.2 * self.bins**0.5))
        self.degree = default if recipe.degree is None else recipe.degree
        self.recipe = replace(self.recipe, degree=self.degree)
        if self.table_shape[0] ** contrasts > _MOST_COEFFICIENTS:
            raise PseudoCTError(f"Degree {self.degree} is too high for {contrasts} contrasts. Try {default}.")

    @property
    def table_shape(self) -> tuple[int, ...]:
        return (min(self.degree + 1, self.bins),) * self.contrasts

    def fit_zone(self, counts: np.ndarray, sums: np.ndarray) -> np.ndarray:
        return chebyshev.fit(*self.filled(counts, sums), self.degree)

    def evaluate(self, table: np.ndarray, x: np.ndarray) -> np.ndarray:
        return chebyshev.evaluate(table, x)
