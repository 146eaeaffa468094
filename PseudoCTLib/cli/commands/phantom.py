"""`pseudoct phantom`."""

import click

from PseudoCTLib.cli.console import progress_bar


@click.command()
@click.option("-o", "--output", metavar="DIR", required=True, help="The folder for the cases and cohort.csv.")
@click.option("--cases", default=6, show_default=True, help="The number of patients.")
@click.option("--seed", default=0, show_default=True, help="Another seed gives other patients.")
@click.option(
    "--size", type=int, nargs=3, metavar="X Y Z", help="Voxels over 400 x 400 x 175 mm; 192 192 35 if not given."
)
@click.option("--contrasts", default=2, show_default=True, help="How many of T1, T2, PD and STIR.")
@click.option("--deformed", is_flag=True, help="Put each CT on its own grid, moved and bent, with a couch.")
def phantom(
    output: str, cases: int, seed: int, size: tuple[int, int, int] | None, contrasts: int, deformed: bool
) -> None:
    """Write synthetic pelvis patients with MR, CT and masks."""
    from PseudoCTLib.phantom.cohort import DEFAULT_SHAPE
    from PseudoCTLib.workflows.phantom import write_phantoms

    with progress_bar() as progress:
        table = write_phantoms(
            output, cases, seed, size[::-1] if size else DEFAULT_SHAPE, contrasts, deformed, progress
        )
    click.echo(f"Wrote {table}")
