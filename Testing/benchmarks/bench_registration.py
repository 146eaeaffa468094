"""Registration beside elastix (`pip install itk-elastix`) on real pairs, and against the phantom's known answer.

python Testing/benchmarks/bench_registration.py [--cases N]
"""

import argparse
import importlib.util
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from timing import best_of, row

from PseudoCTLib.core.cohort import Cohort
from PseudoCTLib.core.recipe import Recipe
from PseudoCTLib.core.resampling import resample
from PseudoCTLib.core.volume import AIR_HU
from PseudoCTLib.evaluation.cross_validation import cross_validate, hold_out
from PseudoCTLib.evaluation.scores import score
from PseudoCTLib.io.cohorts import load_cohort
from PseudoCTLib.model import train
from PseudoCTLib.phantom.cohort import phantom_case, phantom_cohort, true_displacement
from PseudoCTLib.preprocessing.alignment import align
from PseudoCTLib.preprocessing.bias import correct_bias
from PseudoCTLib.preprocessing.normalisation import normalise
from PseudoCTLib.preprocessing.preparation import prepare_case
from PseudoCTLib.preprocessing.registration.warping import displacements
from PseudoCTLib.preprocessing.review import review_case

STS = Path(__file__).resolve().parents[3] / "shared" / "data" / "sts"
RECIPE = Recipe(bias_correction=False)
MEASURES = ("information", "information where both reach", "least Jacobian", "mean bone strain %", "95th percentile %")


def ours(case):
    """The time to a CT on the MR's grid, with its score, and the transform."""
    start = time.perf_counter()
    transform = align(case).transforms["ct"]
    return time.perf_counter() - start, transform


def elastix(case):
    """The same for elastix, with the settings that made the data set's registered CTs."""
    import itk

    def image(volume, array):
        result = itk.image_from_array(array.astype(np.float32))
        result.SetSpacing(volume.grid.spacing)
        result.SetOrigin(volume.grid.origin)
        result.SetDirection(itk.matrix_from_array(volume.grid.axes))
        return result

    settings = itk.ParameterObject.New()
    settings.AddParameterMap(settings.GetDefaultParameterMap("rigid", 3))
    settings.AddParameterMap(settings.GetDefaultParameterMap("bspline", 3, 15.0))
    settings.SetParameter("NumberOfHistogramBins", "60")
    settings.SetParameter("MaximumNumberOfIterations", "300")
    settings.SetParameter(1, "Metric1Weight", "50")
    mr = case.mr[0]
    fixed, moving = image(mr, mr.array), image(case.ct, np.clip(case.ct.array, -300, 500))
    register, field_of = itk.elastix_registration_method, itk.transformix_deformation_field  # loads them, untimed
    start = time.perf_counter()
    _, found = register(fixed, moving, parameter_object=settings, log_to_console=False)
    seconds = time.perf_counter() - start
    with tempfile.TemporaryDirectory() as folder:
        array = itk.array_from_image(field_of(moving, found, output_directory=folder))
    field = sitk.GetImageFromArray(array.astype(np.float64), isVector=True)
    field.SetSpacing(mr.grid.spacing)
    field.SetOrigin(mr.grid.origin)
    field.SetDirection(mr.grid.direction)
    return seconds, sitk.DisplacementFieldTransform(field)


def information(mr, ct):
    """In nats, with 64 bins each: the MR to its 99.5th percentile, the CT from -300 to 500 HU."""
    top = np.percentile(mr, 99.5)
    joint = np.histogram2d(np.minimum(mr, top), np.clip(ct, -300, 500), 64, [(0, top), (-300, 500)])[0] / mr.size
    joint += 1e-15
    return (joint * np.log(joint / joint.sum(0) / joint.sum(1)[:, None])).sum()


def measure(case, body, transforms):
    """`MEASURES` for each transform. Every CT is resampled linearly, as smoothing alone would raise the information."""
    mr = case.mr[0]
    cts = [resample(case.ct, mr.grid, np.nan, transform).array for transform in transforms]
    shared = body & np.isfinite(sum(cts))
    for transform, ct in zip(transforms, cts, strict=True):
        field = displacements(transform, mr.grid) @ mr.grid.axes
        jacobian = np.stack(np.gradient(field, *mr.grid.sampling, axis=(0, 1, 2))[::-1], -1) + np.eye(3)
        strain = 100 * np.abs(np.linalg.svd(jacobian[body & (ct > 200)], compute_uv=False) - 1).max(axis=1)
        yield (
            information(mr.array[body], np.nan_to_num(ct[body], nan=AIR_HU)),
            information(mr.array[shared], ct[shared]),
            (jacobian[..., 0] * np.cross(jacobian[..., 1], jacobian[..., 2])).sum(axis=-1).min(),
            strain.mean(),
            np.percentile(strain, 95),
        )


def training(cases, held_out):
    """MAE in HU on patients kept out of training, and by leave-one-out among `cases`."""
    cohort = Cohort.of(cases)
    model = train(cohort, RECIPE)
    errors = [score(model.predict(case).ct.array, case.ct, case.included, case.regions).mae for case in held_out]
    return np.mean(errors), np.mean([each.scores.mae for each in cross_validate(cohort, RECIPE)])


def real_pairs(count, tools):
    masks = {entry.label: entry for entry in load_cohort(STS / "train.csv").entries}
    seconds, measured, registered = [], [], []
    for entry in load_cohort(STS / "unregistered.csv").entries[:count]:
        case, body = entry.load(), masks[entry.label].load().body
        times, transforms = zip(*(tool(case) for tool in tools), strict=True)
        seconds.append(times)
        measured.append(list(measure(case, body.array, transforms)))
        registered.append([review_case(replace(case, body=body, ct_transform=each)).case for each in transforms])
        report(f"Register {case.label}", times, measured[-1])
    means = np.mean(measured, axis=0)
    means[:, 2] = np.min(measured, axis=0)[:, 2]
    report(f"Register, mean of {len(seconds)} real pairs", np.mean(seconds, axis=0), means)
    if len(registered) > 1:
        held_out = [prepare_case(case, RECIPE) for case in load_cohort(STS / "test.csv")]
        for tool, cases in zip(tools, zip(*registered, strict=True), strict=True):
            print(
                "Trained on {}: MAE {:.2f} HU on test.csv, {:.2f} by leave-one-out".format(
                    tool.__name__, *training(cases, held_out)
                )
            )


def report(job, seconds, measured):
    pairs = zip(MEASURES, np.transpose(measured), strict=True)
    note = "; ".join(f"{name} {' against '.join(f'{value:.3g}' for value in values)}" for name, values in pairs)
    row(job, seconds[0], "elastix" if len(seconds) > 1 else "elastix skipped: not installed", *seconds[1:], note=note)


def phantoms(count):
    seconds, errors = [], []
    # Patients 0 to 2 were looked at while the settings were chosen.
    for number in range(3, 3 + count):
        case = phantom_case(number, contrasts=1, deformed=True)
        taken, transform = ours(case)
        seconds.append(taken)
        error = np.linalg.norm(displacements(transform, case.mr[0].grid) - true_displacement(number), axis=3)
        errors.append(error[case.body.array].mean())
    note = f"mean error in the body {np.mean(errors):.2f} mm, in the worst case {max(errors):.2f} mm"
    row(f"Register, mean of {count} phantom pelvises", np.mean(seconds), note=note)


def scores(count):
    pairs = [entry.load() for entry in load_cohort(STS / "unregistered.csv").entries[:count]]
    groups = {
        "train.csv as given": load_cohort(STS / "train.csv"),
        "unregistered.csv, registered": pairs,
        "unregistered.csv, placed by the headers": [replace(c, ct=resample(c.ct, c.mr[0].grid, AIR_HU)) for c in pairs],
        "registered to another patient's CT": [
            replace(c, ct=pairs[n - 1].ct) for n, c in enumerate(pairs) if count > 1
        ],
        "hard.csv, registered": load_cohort(STS / "hard.csv"),
    }
    for name, cases in groups.items():
        print(f"Alignment scores, {name}:", *(f"{align(case).score:.2f}" for case in cases))


def shaded(case, number):
    """The case as if a surface coil lay 150 mm from its centre, doubling the signal there."""
    coil = np.random.default_rng(number).normal(size=3) * (0.5, 1, 1)
    axes = np.ix_(*((np.arange(n) - n / 2) * mm for n, mm in zip(case.grid.shape, case.grid.sampling, strict=True)))
    distance_mm2 = sum((axis - at) ** 2 for axis, at in zip(axes, 150 * coil / np.linalg.norm(coil), strict=True))
    return replace(case, mr=tuple(mr * (1 + np.exp(-distance_mm2 / 2 / 110**2)).astype(np.float32) for mr in case.mr))


def bias_fields():
    def mae(cases, correct):
        recipe = Recipe(bias_correction=correct)
        cases = [
            replace(c, mr=tuple(normalise("MR", mr, c.body, c.grid.sampling, recipe) for mr in c.mr)) for c in cases
        ]
        return np.mean([each.scores.mae for each in hold_out(cases, "12"[: len(cases[0].mr)], RECIPE, 6)])

    real = [prepare_case(case, RECIPE) for case in load_cohort(STS / "train.csv")]
    groups = {
        "train.csv, corrected at its source": real,
        "train.csv with a coil's shading added": [shaded(case, number) for number, case in enumerate(real)],
        "6 phantoms": [prepare_case(case, RECIPE) for case in phantom_cohort(6, shape=(20, 128, 128))],
    }
    for name, cases in groups.items():
        print(f"6-fold MAE, {name}: {mae(cases, False):.2f} HU, {mae(cases, True):.2f} corrected")
    case = phantom_case(shape=(35, 320, 320), contrasts=1)
    seconds = best_of(lambda: correct_bias(case.mr[0].array, case.body.array, case.body.grid.sampling))
    row("Correct the bias field, 320 x 320 x 35", seconds)


def main(cases=8):
    phantoms(min(cases, 4))
    if STS.is_dir():
        real_pairs(cases, [ours, elastix] if importlib.util.find_spec("itk") else [ours])
        scores(cases)
        bias_fields()
    else:
        print("Real pairs skipped: the data are not in ../shared/data")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=8, choices=range(1, 9))
    main(parser.parse_args().cases)
