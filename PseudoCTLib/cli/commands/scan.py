"""`pseudoct scan`."""

import click

from PseudoCTLib.cli.console import json_option, print_flags, print_json, progress_bar


@click.command()
@click.argument("folder")
@click.option("-o", "--output", required=True, metavar="COHORT.csv", help="The cohort table to write.")
@click.option("--mr", "mr_rules", multiple=True, metavar="RULE", help="Picks a contrast; give one for each, in order.")
@click.option("--ct", "ct_rule", default="", metavar="RULE", help="Picks the CT.")
@json_option
def scan(folder: str, output: str, mr_rules: tuple[str, ...], ct_rule: str, as_json: bool) -> None:
    """Turn a folder of DICOM exports into a cohort table.

    Each patient gets a row. Where several series could fill a cell, it ends in ::? and lists them.

    A RULE is terms between commas, which must all hold: text in the series' description, or a field
    and a value. ! negates a term. For example: --mr 'T1,!FS' --mr 'TE>60,ScanningSequence=SE'
    """
    from dataclasses import asdict

    from PseudoCTLib.workflows.scan import scan_folder

    with progress_bar() as progress:
        result = scan_folder(folder, output, mr_rules, ct_rule, progress)
    print_flags(result.flags)
    if as_json:
        print_json(asdict(result))
        return
    contrasts = ", ".join(f"mr{number} is {meaning}" for number, meaning in enumerate(result.contrasts, 1))
    click.echo(f"Wrote {output} from {result.files:,} files; {contrasts}.")
    click.echo(f"Cases that need no edit: {len(result.ready)} of {len(result.cases)}.")
