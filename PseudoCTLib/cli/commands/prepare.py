import click

from PseudoCTLib.cli.console import print_flags, print_table, progress_bar


@click.command()
@click.argument("cohort")
@click.option("-o", "--output", required=True, metavar="DIR", help="The folder for the cases and cohort.csv.")
@click.option("--workers", type=click.IntRange(1, 256), help="Cases at a time.  [default: the cores, up to 4]")
@click.option("--scheduler", metavar="ADDRESS", help="A Dask scheduler whose workers see the same files.")
def prepare(cohort: str, output: str, workers: int | None, scheduler: str | None) -> None:
    """Register a cohort, propose its masks, and score each case for review.

    Run it again to resume: only new and changed cases are done, and edits to the others are kept.
    A column named transform in the table gives a case's own registration of its CT.
    """
    from PseudoCTLib.core.errors import Flag
    from PseudoCTLib.io.cohorts import load_cohort, table_of
    from PseudoCTLib.workflows.prepare import case_executor, prepare_files

    with progress_bar() as progress, case_executor(workers, scheduler, progress) as executor:
        outcomes = prepare_files(cohort, output, progress, executor)
    accepted = [entry.accepted for entry in load_cohort(output, complete=False).entries]
    print_table(
        [
            {
                "case": each.label,
                "status": each.status,
                "score": f"{each.record.score:.2f}" if each.record else "",
                "excluded": f"{each.record.excluded_share:.1%}" if each.record else "",
                "accepted": "yes" if verdict else "no",
            }
            for each, verdict in zip(outcomes, accepted, strict=True)
        ]
    )
    print_flags(Flag(flag.code, f"Case {each.label}: {flag.message}") for each in outcomes for flag in each.flags)
    click.echo(f"Wrote {table_of(output)}: {sum(accepted)} of {len(accepted)} cases are accepted.")
