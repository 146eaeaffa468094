"""`pseudoct gamma`."""

from dataclasses import asdict

import click

from PseudoCTLib.cli.console import json_option, print_flags, print_json, progress_bar


@click.command()
@click.argument("reference")
@click.argument("evaluated")
@click.option("--dose", default=2.0, show_default=True, help="In % of the reference's maximum.")
@click.option("--dta", default=2.0, show_default=True, help="The distance to agreement, in mm.")
@click.option("--cutoff", default=10.0, show_default=True, help="Lower doses are not tested; in % of the maximum.")
@click.option("--local", is_flag=True, help="Take --dose as a % of each point's own dose.")
@click.option("-o", "--output", metavar="MAP", help="Write the gamma map, on the reference's grid.")
@json_option
def gamma(
    reference: str, evaluated: str, dose: float, dta: float, cutoff: float, local: bool, output: str, as_json: bool
) -> None:
    """Compare two doses by the 3D gamma index."""
    from PseudoCTLib.dose.gamma import Criteria
    from PseudoCTLib.workflows.dose import gamma_of_files

    criteria = Criteria(dose, dta, cutoff, local)
    with progress_bar() as progress:
        result = gamma_of_files(reference, evaluated, criteria, output, progress)
    points = int(result.tested.sum())
    print_flags(result.flags)
    if as_json:
        flags = [asdict(flag) for flag in result.flags]
        print_json({"pass_rate": result.pass_rate, "points": points, **asdict(criteria), "flags": flags})
    else:
        click.echo(f"Gamma {criteria}: {result.pass_rate:.2f}% of {points:,} points pass, at a {cutoff:g}% cut-off.")
