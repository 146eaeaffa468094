"""The tables that go beyond the paper: verdicts, the cohort, methods side by side, image quality and dose."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from PseudoCTLib.evaluation.assessment import WATER, Assessment
from PseudoCTLib.evaluation.statistics import confidence_half_width, tolerance_half_width
from PseudoCTLib.evaluation.study import NAMES, UNSEGMENTED, Study
from PseudoCTLib.evaluation.verdict import DOSE_TESTS, GAMMA, Verdict
from PseudoCTLib.report.table import Table, by_case


def verdict_table(verdict: Verdict) -> Table:
    rows = [
        {
            "Test": outcome.title,
            "Limit": f"{'≥' if outcome.at_least else 'within'} {outcome.limit:g}",
            "Worst case": outcome.worst,
            "Cases passed": f"{len(outcome.values) - len(outcome.failed)} of {len(outcome.values)}"
            if outcome.values
            else None,
            "Pass rate at least (%)": outcome.least_pass_percent,
            "Result": outcome.result,
            "Failed": ", ".join(outcome.failed),
        }
        for outcome in verdict.outcomes
    ]
    note = "A test passes only if every case does. The pass rate is what so few cases show, at 95% confidence."
    return Table(verdict.sentence, rows, note, digits={"Worst case": 2, "Pass rate at least (%)": 0})


def interval_table(study: Study, verdict: Verdict) -> Table:
    measures = {"Mean absolute error (HU)": [each.scores.mae for each in study.of(verdict.name).values()]}
    measures |= {outcome.title: list(outcome.values.values()) for outcome in verdict.outcomes}
    rows = [
        {
            "Measure": title,
            "Mean": fmean(v),
            "Confidence ±": confidence_half_width(v),
            "Tolerance ±": tolerance_half_width(v),
        }
        for title, v in measures.items()
        if len(v) > 1
    ]
    note = (
        "At 95% confidence, the first interval holds the true mean, and the second holds 95% of patients."
        " Both assume a normal distribution."
    )
    return Table(
        f"Intervals: {verdict.name}", rows, note, digits=dict.fromkeys(("Mean", "Confidence ±", "Tolerance ±"), 2)
    )


def cohort_table(study: Study) -> Table:
    rows = [
        {
            "Case": study.cases[number].label,
            "Fold": fold,
            "Bone": "from the reference CT" if study.cases[number].bone_from_ct else "given",
            "Body": "given" if study.cases[number].body_given else "from the MR",
            "Excluded (% of body)": 100 * study.cases[number].excluded_share,
        }
        for fold, run in enumerate(study.folds, 1)
        for number in run
    ]
    return Table("Cases", rows)


def methods_table(study: Study) -> Table:
    found = dict.fromkeys(name for case in study.cases for name in case.assessments)
    ours = [name for name in found if name.startswith(tuple(NAMES.values()))]
    rows = []
    for name in dict.fromkeys((*study.judged, *ours, UNSEGMENTED, WATER)):
        cases = list(study.of(name).values())
        doses = [each.dose for each in cases if each.dose]
        changes = [abs(v) for dose in doses if (v := DOSE_TESTS["target_mean"].value(dose)) is not None]
        rows.append(
            {
                "Method": name,
                "Bone": _bone_source(study, name),
                "MAE": fmean(each.scores.mae for each in cases),
                "MAE, nothing excluded": fmean(each.with_excluded.mae for each in cases),
                "Mean error": fmean(each.scores.me for each in cases),
                "rms": fmean(each.scores.rms for each in cases),
            }
            | ({"Largest target change (%)": max(changes)} if changes else {})
            | ({"Gamma (%)": fmean(dose["gamma"][GAMMA] for dose in doses)} if doses else {})
        )
    note = f"Means over the cases, in HU. The target's change is that of its mean dose; gamma is at {GAMMA}."
    return Table("Methods side by side", rows, note, digits={"Largest target change (%)": 2})


def _bone_source(study: Study, name: str) -> str:
    if name in study.judged[1:]:
        return "unknown"
    own_without_bone = name == study.judged[0] and not study.model.method.needs_bone
    return "nothing drawn" if own_without_bone or name in (UNSEGMENTED, WATER) or name.endswith("proposed") else "given"


def quality_table(name: str, cases: Mapping[str, Assessment]) -> Table:
    rows = {
        label: {
            "MAE": each.scores.mae,
            **{f"Error in {tissue}": error for tissue, error in quality.tissue_me.items()},
            "Bone Dice": quality.bone_dice,
            "Bone surface (mm)": quality.bone_distance_mm,
            "Outline (mm)": quality.outline_mean_mm,
            "Outline 95% (mm)": quality.outline_95_mm,
            "PSNR (dB)": quality.psnr_db,
            "SSIM": quality.ssim,
        }
        for label, each in cases.items()
        if (quality := each.quality)
    }
    note = (
        "Errors are signed, pCT less rCT, in HU. Tissues, bone and outline are found by the same thresholds on both"
        " images. PSNR and SSIM follow the SynthRAD challenge, over -1024 to 3000 HU."
    )
    digits = {"Bone Dice": 2, "Bone surface (mm)": 2, "Outline (mm)": 2, "SSIM": 3}
    return by_case(f"Image quality: {name}", rows, note, digits=digits)


def dose_table(title: str, doses: Mapping[str, Mapping[str, Any] | None]) -> Table:
    rows = {}
    for label, dose in doses.items():
        if dose:
            rows[label] = {test.title: test.value(dose) for test in DOSE_TESTS.values()}
            rows[label] |= {f"Gamma {criteria} (%)": rate for criteria, rate in dose["gamma"].items()}
            if dose["depth_change_mm"]:
                rows[label]["Largest depth change (mm)"] = dose["depth_change_mm"]["largest"]
    digits = {test.title: 2 for test in DOSE_TESTS.values() if not test.at_least}
    return by_case(
        title, rows, "At fixed beam weights. Gamma has a 10% cut-off; depth is water-equivalent.", digits=digits
    )


def sweep_table(setting: str, maes: Mapping[int, float]) -> Table:
    return Table(
        f"Mean absolute error against {setting.lower()} (HU)", [{setting: n, "MAE": mae} for n, mae in maes.items()]
    )


def not_tested(study: Study) -> Sequence[str]:
    """What a reader might take for shown, and is not."""
    name = study.judged[0]
    no_dose = [label for label, each in study.of(name).items() if not each.dose]
    derived = [case.label for case in study.cases if case.bone_from_ct]

    def listed(labels: Sequence[str]) -> str:
        return "all cases" if len(labels) == len(study.cases) else ", ".join(labels)

    statements = {
        f"Dose went untested for {listed(no_dose)}, as it takes a target and a plan that can be made.": no_dose,
        "No planning system's dose was compared. The dose here is from a simple model, for screening only.": not any(
            case.planned_dose for case in study.cases
        ),
        f"Bone came from the reference CT for {listed(derived)}. That flatters every result with bone given: a new"
        " patient has no CT, and their bone must be drawn on the MR.": derived,
        "Bone masks were given. If they came from the reference CT rather than the MR, they flatter every result with"
        " bone given.": len(derived) < len(study.cases),
        "Body masks were given, so the outline that is found on a new patient's MR was not tested.": any(
            case.body_given for case in study.cases
        ),
        "Other scanners, protocols and body sites, metal implants, the MR's geometric distortion, and proton dose were"
        " not tested.": True,
    }
    return [statement for statement, holds in statements.items() if holds]
