"""What a handful of patients can show. Every interval is at 95% confidence."""

from collections.abc import Sequence

import numpy as np
from scipy import special


def paired_p_value(first: Sequence[float], second: Sequence[float]) -> float | None:
    """Two-sided, of Student's paired t-test; None where the differences have no spread to test against."""
    differences = np.subtract(first, second)
    if len(differences) < 2 or not np.ptp(differences):
        return None
    t = differences.mean() / differences.std(ddof=1) * np.sqrt(len(differences))
    return float(2 * special.stdtr(len(differences) - 1, -abs(t)))


def confidence_half_width(values: Sequence[float]) -> float:
    """Around the mean of two or more values."""
    return float(special.stdtrit(len(values) - 1, 0.975) * np.std(values, ddof=1) / np.sqrt(len(values)))


def tolerance_half_width(values: Sequence[float]) -> float:
    """Around the mean, to hold 95% of a normal population, by Howe's approximation."""
    freedom = len(values) - 1
    factor = special.ndtri(0.975) * np.sqrt(freedom * (1 + 1 / len(values)) / special.chdtri(freedom, 0.95))
    return float(factor * np.std(values, ddof=1))


def least_pass_percent(passed: int, tested: int) -> float:
    """The one-sided Clopper-Pearson bound on the share of future patients that would pass."""
    return float(100 * special.betaincinv(passed, tested - passed + 1, 0.05)) if passed else 0.0
