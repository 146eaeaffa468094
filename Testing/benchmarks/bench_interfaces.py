"""Each feature through Python, the command line and Slicer, files included, at three sizes."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))

import dicom_writer
from click.testing import CliRunner
from desktop.launcher import SLICER, launch
from timing import best_of

from PseudoCTLib import Case, Grid, Volume, cross_validate, load_cohort, phantom_case, write_image
from PseudoCTLib.cli.main import main as pseudoct
from PseudoCTLib.core.resampling import resample
from PseudoCTLib.io.cohorts import write_case, write_cohort_table

SIZES = {"small": (12, 96, 96), "paper": (35, 320, 320), "tenfold": (88, 640, 640)}
NETWORK = Path(__file__).parents[1] / "fixtures/format-1/network.pct"
COMMAND = [sys.executable, "-m", "PseudoCTLib.cli"]


def patient(number, shape, deformed=False):
    """A phantom that nothing was tuned on. Past the paper's size it is that one, resampled."""
    case = phantom_case(number, 23, min(shape, SIZES["paper"]), deformed=deformed)
    coarse = case.mr[0].grid
    spacing = [step * old / new for step, old, new in zip(coarse.spacing, coarse.shape[::-1], shape[::-1], strict=True)]
    grid = Grid(
        shape,
        spacing,
        [o + (new - old) / 2 for o, new, old in zip(coarse.origin, spacing, coarse.spacing, strict=True)],
    )

    def whole(image, outside=0):
        return Volume(resample(image, grid, outside).array.round().astype("int16"), grid)

    mr, ct = [whole(each) for each in case.mr], case.ct if deformed else whole(case.ct, -1000)
    return Case(case.label, mr, ct, **{role: resample(getattr(case, role), grid) for role in ("bone", "target")})


def jobs(folder, shape):
    """Write the inputs, and give each feature's arguments. `@` stands for a name that is new in each run."""
    rows = [write_case(patient(number, shape), folder / str(number)) for number in range(3)]
    write_cohort_table(rows, cohort := folder / "cohort.csv")
    new = write_case(case := patient(3, shape), folder / "new")
    series = dicom_writer.write_case(Case(case.label, case.mr), folder / "dicom")
    write_cohort_table([new | {"dicom": series["mr1"]}], folder / "new.csv")
    write_image(patient(3, shape, deformed=True).ct, moved := folder / "moved.nii.gz")
    model, pct = folder / "model.pct", folder / "pct.nii.gz"

    def generate(images):
        return ["generate", model, "--mr", images["mr1"], "--mr", images["mr2"], "--bone", new["bone"], "-o", pct]

    # Its time depends on its size, not on what it has learnt.
    network = ["generate", NETWORK, "--mr", new["mr1"], "--mr", new["mr2"], "-o", folder / "network.nii.gz"]
    return {
        "Scan": ["scan", folder / "dicom", "-o", folder / "scanned.csv"],
        "Generate with a network": network,
        "Train": ["train", cohort, "-o", model],
        "Generate": generate(new),
        "Evaluate": ["evaluate", pct, new["ct"], "--bone", new["bone"]],
        "Dose check": ["compare", new["ct"], pct, "--target", new["target"]],
        "Register": ["register", "--mr", new["mr1"], "--ct", moved, "-o", folder / "registered.nii.gz"],
        "Generate and export DICOM": [*generate(series), "--dicom", folder / "series@"],
        "Report": ["validate", cohort, "-o", folder / "report"],
    }


def measure(size):
    with tempfile.TemporaryDirectory() as name:
        folder, seconds = Path(name), {}
        for job, arguments in jobs(folder, SIZES[size]).items():
            in_process, apart = ([str(each).replace("@", run) for each in arguments] for run in "12")
            seconds[job] = [
                best_of(
                    lambda a=in_process: CliRunner().invoke(pseudoct, a, standalone_mode=False, catch_exceptions=False),
                    1,
                ),
                best_of(lambda a=apart: subprocess.run([*COMMAND, *a], check=True, capture_output=True), 1),
            ]
        seconds["Cross-validate"] = [
            best_of(lambda: [r.scores for r in cross_validate(load_cohort(folder / "cohort.csv"))], 1),
            None,
        ]
        in_slicer = (
            launch("timing", folder, network=NETWORK) and json.loads((folder / "slicer.json").read_text())
            if SLICER
            else {}
        )
    for job in seconds | in_slicer:
        cells = [f"{s:.2f} s" if s else "" for s in (*seconds.get(job, [None, None]), in_slicer.get(job))]
        print(f"| {job} | {size} | {' | '.join(cells)} |", flush=True)


def main(sizes=tuple(SIZES)):
    print(f"| `pseudoct --help` | | | {best_of(lambda: subprocess.check_output([*COMMAND, '--help'])):.2f} s | |")
    for size in sizes:
        measure(size)


if __name__ == "__main__":
    main(sys.argv[1:] or SIZES)
