"""A phantom cohort as files."""

from pathlib import Path

from PseudoCTLib.core.progress import SILENT, Progress
from PseudoCTLib.io.cohorts import TABLE_NAME, write_case, write_cohort_table
from PseudoCTLib.io.output import PathLike, outputs
from PseudoCTLib.phantom.cohort import DEFAULT_SHAPE, phantom_cohort


def write_phantoms(
    folder: PathLike,
    cases: int = 6,
    seed: int = 0,
    shape: tuple[int, int, int] = DEFAULT_SHAPE,
    contrasts: int = 2,
    deformed: bool = False,
    progress: Progress = SILENT,
) -> Path:
    """Write a folder for each patient and a cohort table, and give the table's path."""
    cohort = phantom_cohort(cases, seed, shape, contrasts, deformed)
    with outputs(folder) as (staged,):
        rows = []
        for entry, _ in progress.steps(cohort.entries, "Drawing phantoms"):
            row = write_case(entry.load(), staged / entry.label)
            # A table takes its contrasts' names from those of the files.
            for number, name in enumerate(cohort.contrasts, 1):
                path = Path(row[f"mr{number}"])
                row[f"mr{number}"] = str(path.rename(path.with_name(f"{name}.nii.gz")))
            rows.append(row)
        write_cohort_table(rows, staged / TABLE_NAME)
    return Path(folder, TABLE_NAME)
