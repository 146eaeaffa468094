"""`pseudoct compare`."""

from typing import Any

import click

from PseudoCTLib.cli.console import json_option, print_flags, print_json, print_table, progress_bar
from PseudoCTLib.cli.dose_options import given, plan_options, plan_settings


@click.command()
@click.argument("reference")
@click.argument("evaluated")
@click.option("--structures", metavar="FILE[::NAME]", multiple=True, help="For DVHs: all of a file's, or one.")
@click.option("--body", metavar="MASK", help="The voxels to score.")
@plan_options
@click.option("-o", "--output", metavar="DIR", help="Write the doses, their difference, gamma, tables and DRRs.")
@json_option
def compare(
    reference: str, evaluated: str, structures: tuple[str, ...], output: str | None, as_json: bool, **options: Any
) -> None:
    """Test whether a pseudo-CT gives the same treatment as a CT.

    REFERENCE and EVALUATED are the CT and the pseudo-CT, with --target or --isocenter: a plan is made on the
    first and copied to the second. Or they are two doses, such as a planning system's RTDOSE files.
    """
    from PseudoCTLib.dose.settings import NOTICE
    from PseudoCTLib.workflows.dose import compare_files

    masks = {role: options.pop(role) for role in ("target", "bladder", "bowel", "body")}
    isocentre, prescription_gy = options.pop("isocentre"), options.pop("prescription_gy")
    settings = plan_settings(options) if given(options) else None
    with progress_bar() as progress:
        result = compare_files(
            reference, evaluated, output, isocentre, masks, structures, settings, prescription_gy, progress
        )
    print_flags(result.flags)
    summary = result.summary()
    if as_json:
        print_json(summary)
        return
    print_table(result.shown_rates())
    if rows := result.shown_points():
        click.echo()
        print_table(rows)
    if depth := summary["depth_change_mm"]:
        click.echo(f"\nWater-equivalent depth changes by {depth['mean']:+.1f} mm, at most {depth['largest']:+.1f} mm.")
        click.echo(NOTICE)
