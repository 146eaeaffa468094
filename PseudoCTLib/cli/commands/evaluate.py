"""`pseudoct evaluate`."""

from dataclasses import asdict

import click

from PseudoCTLib.cli.console import json_option, print_flags, print_json, print_table


@click.command()
@click.argument("pct")
@click.argument("rct")
@click.option("--body", metavar="MASK", help="Where to score. The default is the reference CT's body.")
@click.option("--bone", metavar="MASK", help="Adds the scores of the bony, soft and mixed regions.")
@click.option("--excluded", metavar="MASK", help="Where not to score.")
@json_option
def evaluate(pct: str, rct: str, as_json: bool, **masks: str | None) -> None:
    """Score a pseudo-CT against a reference CT."""
    from PseudoCTLib.evaluation import scores
    from PseudoCTLib.io.images import read_image, read_mask

    images = read_image(rct), read_image(pct)
    given = {role: read_mask(path, role, images) for role, path in masks.items() if path}
    result = scores.evaluate(images[1], images[0], **given)
    print_flags(result.flags)
    if as_json:
        print_json(asdict(result))
    else:
        print_table(result.rows())
