"""`pseudoct validate`."""

from pathlib import Path
from typing import Any

import click

from PseudoCTLib.cli.console import print_flags, print_table, progress_bar
from PseudoCTLib.cli.dose_options import plan_settings
from PseudoCTLib.cli.recipe_options import contrast_option, recipe_options
from PseudoCTLib.cli.scanner_options import scanner_options


@click.command()
@click.argument("cohort")
@click.option("-o", "--output", required=True, metavar="DIR", help="For the report, its numbers and the model.")
@recipe_options
@contrast_option
@click.option("--folds", type=int, help="By default one for each case, or 3 for a network.")
@click.option("--tolerances", metavar="CSV", help="By default DIR/tolerances.csv, which the first run writes.")
@click.option("--beams", "arrangement", metavar="three-field|box", help="The plan for the dose test.")
@click.option("--density-curve", "curve", metavar="CSV", help="A table with the columns hu and density.")
@click.option("--export", is_flag=True, help="Write each held-out pseudo-CT, as DICOM where its MR was.")
@scanner_options
def validate(cohort: str, output: str, contrasts: tuple[str, ...], **options: Any) -> None:
    """Cross-validate a cohort, and write the commissioning report."""
    from PseudoCTLib.io.cohorts import load_cohort, table_of
    from PseudoCTLib.workflows import validation

    plan = plan_settings({name: options.pop(name) for name in ("arrangement", "curve")})
    with progress_bar() as progress:
        report = validation.validate(
            load_cohort(cohort, contrasts), output, plan=plan, inputs=[table_of(cohort)], progress=progress, **options
        )
    print_flags(report.study.flags)
    print_table(report.tables["methods"].texts())
    click.echo(
        "\n".join(["", *(verdict.sentence for verdict in report.verdicts), f"Wrote {Path(output, 'report.html')}"])
    )
