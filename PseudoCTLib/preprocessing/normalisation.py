"""Putting every patient's intensities on one scale."""

import numpy as np

from PseudoCTLib.core.errors import PseudoCTError
from PseudoCTLib.core.recipe import Recipe


def normalise(mr: np.ndarray, body: np.ndarray, recipe: Recipe) -> np.ndarray:
    """`mr` over its reference level in the body.

    The paper scales to the cohort's mean rather than to 1. Bins span the range whatever its unit, so the
    pseudo-CT is the same, and a prepared case does not depend on who else is in the cohort.
    """
    inside = mr[body]
    level = inside.mean(dtype=np.float64) if recipe.normalisation == "mean" else _percentile(inside, 97)
    if level <= 0 or inside.min() == inside.max():
        raise PseudoCTError("It has no contrast inside the body. Check the image and the body mask.")
    return mr / np.float32(level)


def _percentile(values: np.ndarray, percent: float) -> float:
    rank = int(values.size * percent / 100)
    return float(np.partition(values, rank)[rank])
