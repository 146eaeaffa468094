"""`pseudoct demo`."""

from pathlib import Path

import click

from PseudoCTLib.cli.console import print_table, progress_bar


@click.command()
@click.option("-o", "--output", default="pseudoct-demo", show_default=True, metavar="DIR", help="For the report.")
def demo(output: str) -> None:
    """Do the whole job on six phantom patients."""
    from PseudoCTLib.phantom.cohort import phantom_cohort
    from PseudoCTLib.workflows.validation import validate

    with progress_bar() as progress:
        report = validate(phantom_cohort(), output, progress=progress)
    table = report.tables["table1"]
    click.echo(f"{report.notice}\n\n{table.title}, leave-one-out")
    print_table(table.texts())
    click.echo(
        f"\n{report.verdicts[0].sentence}\nOpen {Path(output, 'report.html')} for the images and the full report."
    )
