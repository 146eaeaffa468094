"""The network's accuracy on patients kept out of training, and its time and memory in generating.

python Testing/benchmarks/bench_network.py [--model MODEL] [--minutes M | --steps N] [PART ...]

The parts are accuracy, robustness and speed, which use MODEL or train one, and few, unusual and contrasts, which train
their own.
"""

import argparse
import pickle
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from timing import best_of, row

from PseudoCTLib.core.case import Case
from PseudoCTLib.core.recipe import Recipe
from PseudoCTLib.core.resampling import resample
from PseudoCTLib.core.volume import Grid, Volume
from PseudoCTLib.evaluation.scores import evaluate
from PseudoCTLib.io.cohorts import load_cohort
from PseudoCTLib.io.model_file import load_model, save_model
from PseudoCTLib.model import train
from PseudoCTLib.phantom.cohort import phantom_case, phantom_cohort

STS = Path(__file__).resolve().parents[3] / "shared" / "data" / "sts"
PARTS = ("accuracy", "robustness", "speed", "few", "unusual", "contrasts")
# Of train.csv: a rectum full of gas, a sacrum, and a fatty tumour around the femur.
UNUSUAL = ("STS_003", "STS_007", "STS_013")
# A process of its own, so that the peak is that of generating. Linux alone tells a child's peak from its parent's.
PEAK_MEMORY = """
import pickle, sys
from PseudoCTLib.io.model_file import load_model
load_model(sys.argv[1]).generate(pickle.load(sys.stdin.buffer))
print(next(line for line in open("/proc/self/status") if line.startswith("VmHWM")).split()[1])
"""


def mae(ct, case):
    return evaluate(ct, case.ct, case.body, excluded=case.excluded).mae


def measures(model, case):
    found = model.generate(Case(case.label, case.mr))
    scores = evaluate(found.ct, case.ct, case.body, case.bone, case.excluded)
    included = case.body.array if case.excluded is None else case.body.array & ~case.excluded.array
    bone, error = case.bone.array, found.ct.array - case.ct.array.astype(np.float32)
    held = np.abs(error) <= found.uncertainty.array

    def dice(one, other):
        return 2 * (one & other).sum() / (one.sum() + other.sum())

    return {
        "MAE": scores.mae,
        "ME": scores.me,
        "ME in bone": error[bone & included].mean(),
        "ME in the bony region": scores.regions["bony"].me,
        "bone Dice": dice(found.bone.array & included, bone & included),
        "bone Dice, excluded too": dice(found.bone.array, bone),
        "body Dice": dice(found.body.array, case.body.array),
        "held in soft tissue": held[included & ~bone].mean(),
        "held in bone": held[included & bone].mean(),
        "median half-width in soft tissue": np.median(found.uncertainty.array[included & ~bone]),
        "median half-width in bone": np.median(found.uncertainty.array[included & bone]),
    }


def show(title, results):
    print(title)
    for name in results[0]:
        values = [result[name] for result in results]
        print(f"  {name}: {np.mean(values):.3f} ({', '.join(f'{value:.2f}' for value in values)})", flush=True)


def moved(bone):
    """The given bone 2 mm from its place, as a perfect outline on the MR is where the CT is misregistered so."""
    return resample(Volume(bone.array, replace(bone.grid, origin=np.add(bone.grid.origin, (2, 0, 0)))), bone.grid)


def accuracy(model, training, test):
    show("The network, given the MR alone", [measures(model, case) for case in test])
    proposals = [model.generate(Case(case.label, case.mr)).bone for case in test]
    for name in ("paper", "default"):
        polynomial = train(training, Recipe.named(name))
        results = [
            {
                f"MAE on {source} bone": mae(polynomial.generate(Case(case.label, case.mr, bone=bone)).ct, case)
                for source, bone in (("given", case.bone), ("proposed", proposed), ("moved", moved(case.bone)))
            }
            for case, proposed in zip(test, proposals, strict=True)
        ]
        show(f"The polynomial, {name} recipe", results)


def rescanned(mr, spacing, degrees=0):
    """`mr` on a grid of other voxels, turned about its slices' normal, that covers it."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    turn = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
    size = np.ceil(np.abs(turn.T) @ np.multiply(mr.grid.shape[::-1], mr.grid.spacing) / spacing).astype(int)
    axes = mr.grid.axes @ turn
    return resample(mr, Grid(size[::-1], spacing, mr.grid.corners().mean(0) - axes @ ((size - 1) / 2 * spacing), axes))


def robustness(model, test):
    changes = {
        "as acquired": lambda mr: mr,
        "gain x 7": lambda mr: mr.with_array(mr.array * 7.0),
        "shading 0.7 to 1.3": lambda mr: mr.with_array(mr.array * np.linspace(0.7, 1.3, mr.grid.shape[1])[:, None]),
        "0.7 x 0.7 x 2 mm": lambda mr: rescanned(mr, (0.7, 0.7, 2.0)),
        "1.5 x 1.5 x 5 mm": lambda mr: rescanned(mr, (1.5, 1.5, 5.0)),
        "turned by 20 degrees": lambda mr: rescanned(mr, mr.grid.spacing, 20),
        "lying on the side": lambda mr: Volume(mr.array, replace(mr.grid, direction=(0, -1, 0, 1, 0, 0, 0, 0, 1))),
    }
    results = []
    for case in test:
        results.append({})
        for name, change in changes.items():
            ct = model.generate(Case(case.label, [change(mr) for mr in case.mr])).ct
            results[-1][name] = mae(Volume(ct.array, case.ct.grid) if "side" in name else ct, case)
    show("MAE on a changed MR", results)


def speed(model):
    mr = phantom_case(shape=(35, 320, 320), contrasts=len(model.contrasts)).mr
    for spacing in (tuple(model.parameters["spacing_mm"][::-1]), mr[0].grid.spacing):
        case = Case("timed", [Volume(image.array, replace(image.grid, spacing=spacing)) for image in mr])
        seconds = best_of(lambda case=case: model.generate(case))
        row(f"Generate 320 x 320 x 35 at {spacing[0]:.2f} mm", seconds, note=peak_memory(model, case))


def peak_memory(model, case):
    if sys.platform != "linux":
        return ""
    with tempfile.TemporaryDirectory() as folder:
        save_model(model, path := Path(folder) / "model.pct")
        kilobytes = subprocess.check_output([sys.executable, "-c", PEAK_MEMORY, path], input=pickle.dumps(case))
    return f"peak memory {int(kilobytes) / 1024:.0f} MB"


def few(recipe, training, test):
    model = train(replace(training, entries=training.entries[:5]), recipe)
    show("Trained on the first five patients", [measures(model, case) for case in test])


def unusual(recipe, training):
    model = train(replace(training, entries=[e for e in training.entries if e.label not in UNUSUAL]), recipe)
    show(f"Trained without {', '.join(UNUSUAL)}", [measures(model, case) for case in training if case.label in UNUSUAL])


def contrasts(recipe):
    for count in (1, 2):
        model = train(phantom_cohort(6, contrasts=count), recipe)
        show(f"Phantom, contrasts: {count}", [measures(model, case) for case in phantom_cohort(3, 1, contrasts=count)])


def main(arguments=()):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=PARTS)
    parser.add_argument("--model")
    parser.add_argument("--minutes", type=float)
    parser.add_argument("--steps", type=int)
    options = parser.parse_args(arguments)
    recipe = Recipe.named(method="network", minutes=options.minutes, steps=options.steps)
    if "contrasts" in options.parts:
        contrasts(recipe)
    if not STS.is_dir():
        print("Skipped on real patients: the data are not in ../shared/data")
        return
    training, test = load_cohort(STS / "train.csv"), load_cohort(STS / "test.csv")
    if "few" in options.parts:
        few(recipe, training, test)
    if "unusual" in options.parts:
        unusual(recipe, training)
    if {"accuracy", "robustness", "speed"} & set(options.parts):
        model = load_model(options.model) if options.model else train(training, recipe)
        if "accuracy" in options.parts:
            accuracy(model, training, test)
        if "robustness" in options.parts:
            robustness(model, test)
        if "speed" in options.parts:
            speed(model)


if __name__ == "__main__":
    main(sys.argv[1:])
