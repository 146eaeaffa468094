"""The paper's bony, soft and mixed regions, from one bone mask or as drawn."""

from collections.abc import Mapping, Sequence

import numpy as np

from PseudoCTLib.core import morphology
from PseudoCTLib.core.errors import Flag
from PseudoCTLib.core.prepared import Region
from PseudoCTLib.core.recipe import Recipe


def regions_from_bone(bone: np.ndarray, body: np.ndarray, sampling: Sequence[float], recipe: Recipe) -> np.ndarray:
    bony = morphology.shrink(bone, sampling, recipe.bony_margin_mm)
    return _region_map(body, bony, morphology.grow(bone, sampling, recipe.soft_margin_mm))


def regions_as_drawn(
    drawn: Mapping[str, np.ndarray], body: np.ndarray, sampling: Sequence[float], recipe: Recipe
) -> tuple[np.ndarray, np.ndarray, list[Flag]]:
    """The region map, the bone that it implies, and a flag with the share of the body that was not drawn."""
    bony, mixed, soft = (drawn.get(role, np.zeros_like(body)) for role in ("bony", "mixed", "soft"))
    undrawn = body & ~(bony | mixed | soft)
    regions = _region_map(body, bony, mixed | (undrawn & morphology.grow(bony, sampling, recipe.soft_margin_mm)))
    bone = bony | ((regions == Region.MIXED) & morphology.grow(bony, sampling, recipe.bony_margin_mm))
    share = np.count_nonzero(undrawn) / np.count_nonzero(body)
    message = (
        f"{share:.1%} of the body is in none of the drawn regions; it was taken as soft, or as mixed next to bony."
    )
    return regions, bone, [Flag("undrawn", message)] if share else []


def _region_map(body: np.ndarray, bony: np.ndarray, mixed: np.ndarray) -> np.ndarray:
    """An overlap goes to bony, then mixed; the rest of the body is soft."""
    regions = np.full(body.shape, Region.SOFT, np.uint8)
    regions[mixed] = Region.MIXED
    regions[bony] = Region.BONY
    regions *= body
    return regions
