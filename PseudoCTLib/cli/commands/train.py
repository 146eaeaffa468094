"""`pseudoct train`."""

import click

from PseudoCTLib.cli.console import print_flags, progress_bar
from PseudoCTLib.cli.recipe_options import contrast_option, recipe_options
from PseudoCTLib.core.recipe import Recipe


@click.command()
@click.argument("cohort")
@click.option("-o", "--output", required=True, metavar="MODEL", help="The model file to write.")
@recipe_options
@contrast_option
def train(cohort: str, output: str, recipe: Recipe, contrasts: tuple[str, ...]) -> None:
    """Train a model on a cohort table or folder.

    A network that was stopped resumes when the same command is run again.
    """
    from PseudoCTLib.workflows.training import train_files

    with progress_bar() as progress:
        model = train_files(cohort, output, recipe, contrasts, progress)
    print_flags(model.flags)
    click.echo(f"Wrote {output}: {model.recipe.method} on {', '.join(model.contrasts)}, hash {model.hash[:12]}")
