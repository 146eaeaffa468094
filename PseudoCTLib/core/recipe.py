"""Every choice that shapes a model. The GUI, the command line and the model file hold the same record."""

from dataclasses import dataclass, replace
from typing import Any

from PseudoCTLib.core.errors import PseudoCTError

CHOICES = {
    "method": ("polynomial", "lookup", "bulk", "network"),
    "normalisation": ("robust", "mean"),
    "regions": ("layered", "paper", "none"),
    "gas": ("soft", "air", "fitted"),
}
RANGES = {
    "degree": (0, 60),
    "bins": (2, 1000),
    "bony_margin_mm": (0.0, 20.0),
    "soft_margin_mm": (0.0, 20.0),
    "empty_bin_weight": (0.001, 1.0),
    "min_hu": (-1024.0, 0.0),
    "max_hu": (100.0, 30000.0),
    "minutes": (0.01, 10080.0),
    "steps": (1, 10_000_000),
    "seed": (0, 2**32 - 1),
}
_OPTIONAL = ("degree", "bins", "steps")
_PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "paper": {"normalisation": "mean", "regions": "paper", "gas": "fitted", "bias_correction": False},
}
RECIPE_NAMES = tuple(_PRESETS)


@dataclass(frozen=True)
class Recipe:
    """The defaults are the default recipe; `Recipe.named("paper")` is the paper's. See docs/method.md."""

    method: str = "polynomial"
    normalisation: str = "robust"
    bias_correction: bool = True
    regions: str = "layered"
    bony_margin_mm: float = 1.0
    soft_margin_mm: float = 2.5
    gas: str = "soft"
    min_hu: float = -1000.0
    max_hu: float = 2000.0
    # Polynomial and lookup. None takes what suits the number of contrasts.
    degree: int | None = None
    bins: int | None = None
    empty_bin_weight: float = 0.1
    # Network. A step count, where given, replaces the time budget.
    minutes: float = 15.0
    steps: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        for name, allowed in CHOICES.items():
            if getattr(self, name) not in allowed:
                raise PseudoCTError(f"{name} is {getattr(self, name)!r}; choose from {', '.join(allowed)}.")
        for name, (low, high) in RANGES.items():
            value = getattr(self, name)
            if value is None and name in _OPTIONAL:
                continue
            whole = isinstance(low, int)
            if not (isinstance(value, int if whole else int | float) and low <= value <= high):
                raise PseudoCTError(f"{name} is {value!r}; give a {'whole ' * whole}number from {low} to {high}.")

    @classmethod
    def named(cls, name: str = "default", **changes: Any) -> "Recipe":
        """A preset with some choices changed. A change to None is no change."""
        if name not in _PRESETS:
            raise PseudoCTError(f"There is no recipe {name!r}; choose from {', '.join(_PRESETS)}.")
        return replace(cls(**_PRESETS[name]), **{key: value for key, value in changes.items() if value is not None})
