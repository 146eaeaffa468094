"""`pseudoct dose`."""

from typing import Any

import click

from PseudoCTLib.cli.console import print_flags, progress_bar
from PseudoCTLib.cli.dose_options import plan_options, plan_settings


@click.command()
@click.argument("ct")
@click.option("-o", "--output", metavar="DOSE", required=True, help="The dose in Gy, as NIfTI, NRRD or MetaImage.")
@click.option("--plan-on", metavar="RCT", help="Plan on this CT instead, and copy its beams with their weights.")
@plan_options
def dose(ct: str, output: str, plan_on: str | None, isocentre: tuple[float, ...] | None, **options: Any) -> None:
    """Calculate a plan's dose on a CT, for screening only.

    By default it is the paper's plan: anterior, left and right fields that give 56 Gy at the isocentre.
    """
    from PseudoCTLib.dose.settings import NOTICE
    from PseudoCTLib.workflows.dose import write_dose

    masks = {role: options.pop(role) for role in ("target", "bladder", "bowel")}
    with progress_bar() as progress:
        flags = write_dose(ct, output, isocentre, masks, plan_settings(options), plan_on, progress)
    print_flags(flags)
    click.echo(f"Wrote {output}. {NOTICE}")
