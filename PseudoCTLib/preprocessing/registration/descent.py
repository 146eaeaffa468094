"""Limited-memory BFGS. SciPy's takes no preconditioner, and its sums depend on the number of threads."""

from collections import deque
from collections.abc import Callable

import numpy as np

from PseudoCTLib.core.progress import Progress

Cost = Callable[[np.ndarray], tuple[float, np.ndarray]]


def minimise(
    cost: Cost,
    start: np.ndarray,
    longest_step: float,
    iterations: int,
    progress: Progress,
    precondition: Callable[[np.ndarray], np.ndarray] = np.copy,
) -> tuple[np.ndarray, float]:
    """The best point found and its cost. `cost` gives a value and a gradient.

    No coordinate moves by more than `longest_step` at a time, and the search ends at steps of a 200th of that.
    """
    point, (value, gradient) = start, cost(start)
    history: deque[tuple[np.ndarray, np.ndarray, float]] = deque(maxlen=8)
    for _ in range(iterations):
        step = -_newton_step(gradient, history, precondition)
        length = float(np.abs(step).max())
        if length == 0:
            break
        step *= min(1, longest_step / length) if history else longest_step / length / 2
        while np.abs(step).max() > longest_step / 200:
            progress.check()
            new_value, new_gradient = cost(point + step)
            if new_value <= value + 1e-4 * _dot(gradient, step):
                break
            step *= 0.3
        else:
            break
        change = new_gradient - gradient
        if (curvature := _dot(step, change)) > 0:
            history.append((step, change, curvature))
        point, value, gradient = point + step, new_value, new_gradient
    return point, value


def _newton_step(
    gradient: np.ndarray,
    history: deque[tuple[np.ndarray, np.ndarray, float]],
    precondition: Callable[[np.ndarray], np.ndarray],
) -> np.ndarray:
    weights = []
    for step, change, curvature in reversed(history):
        weights.append(_dot(step, gradient) / curvature)
        gradient = gradient - weights[-1] * change
    result = precondition(gradient)
    if history:
        _, change, curvature = history[-1]
        result *= curvature / _dot(change, precondition(change))
    for (step, change, curvature), weight in zip(history, reversed(weights), strict=True):
        result += (weight - _dot(change, result) / curvature) * step
    return result


def _dot(one: np.ndarray, other: np.ndarray) -> float:
    return float((one * other).sum())
