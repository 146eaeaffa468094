import click

from PseudoCTLib.cli.console import print_flags, progress_bar


@click.command()
@click.argument("model")
@click.option("--mr", multiple=True, required=True, metavar="IMAGE", help="Once for each contrast, in order.")
@click.option("--bone", metavar="MASK", help="Bone, marrow included.")
@click.option("--body", metavar="MASK", help="The body; by default it is found on the MR.")
@click.option("-o", "--output", required=True, metavar="PCT", help="The pseudo-CT to write.")
@click.option("--save-bone", metavar="MASK", help="Write the bone that was used or found.")
def generate(model: str, mr: tuple[str, ...], output: str, save_bone: str | None, **masks: str | None) -> None:
    """Make a patient's pseudo-CT."""
    from PseudoCTLib.workflows.generation import generate_files

    images = {"ct": output} | ({"bone": save_bone} if save_bone else {})
    with progress_bar() as progress:
        prediction = generate_files(model, mr, {k: v for k, v in masks.items() if v}, images, progress=progress)
    print_flags(prediction.flags)
    click.echo(f"Wrote {output}")
