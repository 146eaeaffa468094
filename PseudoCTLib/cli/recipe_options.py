"""The options that make a recipe, for every command that trains."""

import functools
from collections.abc import Callable
from typing import Any

import click

from PseudoCTLib.core.recipe import CHOICES, RECIPE_NAMES, Recipe

_OPTIONS: dict[str, tuple[Any, str]] = {
    "method": (click.Choice(CHOICES["method"]), "The default is polynomial."),
    "degree": (int, "Total degree of the polynomial; 30 for one or two contrasts."),
    "bins": (int, "Bins for each contrast; 200 for one or two contrasts."),
    "regions": (click.Choice(CHOICES["regions"]), "The paper's three, those with layers (default), or none."),
    "bony_margin_mm": (float, "How far inside the bone the bony region starts."),
    "soft_margin_mm": (float, "How far outside the bone the soft region starts."),
    "bias_correction": (bool, "Correct the MR's coil shading (yes or no)."),
    "minutes": (float, "Network: the time budget for training."),
    "steps": (int, "Network: train this many steps instead, which repeats exactly."),
    "seed": (int, "Network: the random seed."),
}


def recipe_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options, and pass the command one `recipe`."""

    @functools.wraps(command)
    def with_recipe(recipe: str, **arguments: Any) -> None:
        changes = {name: arguments.pop(name) for name in _OPTIONS}
        command(recipe=Recipe.named(recipe, **changes), **arguments)

    decorated: Any = with_recipe
    for name, (kind, text) in reversed(_OPTIONS.items()):
        decorated = click.option(f"--{name.replace('_', '-')}", type=kind, help=text)(decorated)
    presets = click.Choice(RECIPE_NAMES)
    return click.option("--recipe", type=presets, default="default", help="paper follows the paper exactly.")(decorated)


contrast_option = click.option(
    "--contrast", "contrasts", multiple=True, metavar="NAME", help="A name for each contrast, in order."
)
