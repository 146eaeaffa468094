"""A study held against tolerances. They are local defaults, to be edited, and claim to meet no guideline."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from PseudoCTLib.evaluation.assessment import Assessment
from PseudoCTLib.evaluation.statistics import least_pass_percent
from PseudoCTLib.evaluation.study import Study

GAMMA = "2%/2 mm global"


@dataclass(frozen=True)
class Test:
    """A case passes if its value is at least the limit, or else if it is within it either way."""

    title: str
    limit: float
    value: Callable[[Any], float | None]
    at_least: bool = False


def _target_change(point: str) -> Callable[[Mapping[str, Any]], float | None]:
    return lambda dose: dose["structures"].get("target", {}).get("change_percent", {}).get(point)


# Their values are read from a dose comparison's summary.
DOSE_TESTS = {
    **{
        f"target_{point}": Test(f"Target {title} change (%)", 2, _target_change(point))
        for point, title in (("d98", "D98"), ("d50", "D50"), ("d2", "D2"), ("mean", "mean dose"))
    },
    "gamma": Test(f"Gamma {GAMMA} (%)", 95, lambda dose: dose["gamma"][GAMMA], at_least=True),
}
# Theirs from a `Quality`.
IMAGE_TESTS = {
    "soft_tissue_error": Test("Mean error in soft tissue (HU)", 20, lambda q: q.tissue_me["soft tissue"]),
    "bone_error": Test("Mean error in bone (HU)", 50, lambda q: q.tissue_me["bone"]),
    "outline_mean": Test("Outline distance, mean (mm)", 1, lambda q: q.outline_mean_mm),
    "outline_95": Test("Outline distance, 95th percentile (mm)", 3, lambda q: q.outline_95_mm),
    "bone_dice": Test("Bone Dice", 0.8, lambda q: q.bone_dice, at_least=True),
    "bone_distance": Test("Bone surface distance, mean (mm)", 2, lambda q: q.bone_distance_mm),
}
TESTS = DOSE_TESTS | IMAGE_TESTS


@dataclass(frozen=True)
class Outcome:
    """One test on all the cases that could take it. `values` are by case."""

    title: str
    limit: float
    at_least: bool
    values: Mapping[str, float]

    @property
    def failed(self) -> list[str]:
        return [
            label
            for label, v in self.values.items()
            if not (v >= self.limit if self.at_least else abs(v) <= self.limit)
        ]

    @property
    def worst(self) -> float | None:
        return (
            min(self.values.values(), default=None)
            if self.at_least
            else max(self.values.values(), key=abs, default=None)
        )

    @property
    def least_pass_percent(self) -> float | None:
        return least_pass_percent(len(self.values) - len(self.failed), len(self.values)) if self.values else None

    @property
    def result(self) -> str:
        return "not tested" if not self.values else "fail" if self.failed else "pass"


@dataclass(frozen=True)
class Verdict:
    """On one kind of pseudo-CT. A test fails if any case does."""

    name: str
    outcomes: Sequence[Outcome]

    @property
    def result(self) -> str:
        results = {outcome.result for outcome in self.outcomes}
        return "fail" if "fail" in results else "incomplete" if "not tested" in results else "pass"

    @property
    def sentence(self) -> str:
        results = [outcome.result for outcome in self.outcomes]
        untested = results.count("not tested")
        ran = len(results) - untested
        start = f"fails {results.count('fail')} of {ran} tests" if "fail" in results else f"passes all {ran} tests"
        return f"{self.name} {start}" + (f"; {untested} more could not be run." if untested else ".")


def judge(study: Study, tolerances: Mapping[str, float] | None = None) -> list[Verdict]:
    """A verdict on the model, then on each other tool. `tolerances` replace limits, by the keys of `TESTS`."""

    def outcomes(tests: Mapping[str, Test], measured: Mapping[str, Any], suffix: str = "") -> list[Outcome]:
        return [
            Outcome(
                test.title + suffix,
                (tolerances or {}).get(key, test.limit),
                test.at_least,
                {label: v for label, each in measured.items() if each and (v := test.value(each)) is not None},
            )
            for key, test in tests.items()
        ]

    planned = {case.label: case.planned_dose for case in study.cases if case.planned_dose}
    verdicts = []
    for name in study.judged:
        cases: Mapping[str, Assessment] = study.of(name)
        found = outcomes(DOSE_TESTS, {label: each.dose for label, each in cases.items()})
        if planned and name == study.judged[0]:
            found += outcomes(DOSE_TESTS, planned, ", planning system")
        verdicts.append(
            Verdict(name, found + outcomes(IMAGE_TESTS, {label: each.quality for label, each in cases.items()}))
        )
    return verdicts
