"""Each patient predicted by a model that was fitted without them."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial

from PseudoCTLib.core.cohort import Cohort
from PseudoCTLib.core.errors import PseudoCTError
from PseudoCTLib.core.parallel import map_cases
from PseudoCTLib.core.prediction import Prediction
from PseudoCTLib.core.prepared import PreparedCase
from PseudoCTLib.core.progress import SILENT, Progress
from PseudoCTLib.core.recipe import Recipe
from PseudoCTLib.core.spool import Spool
from PseudoCTLib.evaluation.scores import Scores, score
from PseudoCTLib.methods.seam import method_for
from PseudoCTLib.model import Model
from PseudoCTLib.preprocessing.preparation import prepare_entry


@dataclass(frozen=True, eq=False)
class HeldOut:
    """One patient's result. `prediction` is on `case.grid`; `model` never saw the patient."""

    case: PreparedCase
    model: Model
    prediction: Prediction
    scores: Scores


def cross_validate(
    cohort: Cohort,
    recipe: Recipe | None = None,
    folds: int | None = None,
    progress: Progress = SILENT,
    executor: Executor | None = None,
) -> Iterator[HeldOut]:
    """Leave-one-out, or `folds` folds. Results come one at a time, so keep only what you need of each."""
    recipe = recipe or Recipe()
    method_for(recipe, len(cohort.contrasts))
    split(len(cohort.accepted()), folds)
    cases = prepare_cohort(cohort, recipe, progress.part(0, 0.4), executor)
    return hold_out(cases, cohort.contrasts, recipe, folds, progress.part(0.4, 1))


def prepare_cohort(
    cohort: Cohort, recipe: Recipe, progress: Progress = SILENT, executor: Executor | None = None
) -> Spool[PreparedCase]:
    """The accepted cases, each prepared on its own, so that none knows of another."""
    cases: Spool[PreparedCase] = Spool()
    work = partial(prepare_entry, cohort.contrasts, recipe)
    for case in map_cases(work, cohort.accepted().entries, progress, "Preparing", executor):
        cases.append(case)
    return cases


def hold_out(
    cases: Spool[PreparedCase] | Sequence[PreparedCase],
    contrasts: Sequence[str],
    recipe: Recipe,
    folds: int | None = None,
    progress: Progress = SILENT,
) -> Iterator[HeldOut]:
    """Cross-validate on cases that are prepared already."""
    method = method_for(recipe, len(contrasts))
    trainer = method.trainer()
    for case in cases:
        progress.check()
        trainer.add(method.reduce(case))
    for fold, step in progress.steps(split(len(cases), folds), "Cross-validating"):
        model = Model(method.recipe, tuple(contrasts), trainer.fit(step.part(0, 0.8), without=fold))
        for number in fold:
            case = cases[number]
            assert case.ct is not None
            # A method that finds bone is scored on what it finds, not on the bone that it is to learn.
            prediction = model.predict(case if method.needs_bone else case.without_bone(), step.quiet())
            yield HeldOut(case, model, prediction, score(prediction.ct.array, case.ct, case.included, case.regions))


def split(count: int, folds: int | None) -> list[range]:
    """Runs of neighbouring cases, as equal as can be."""
    folds = count if folds is None else folds
    if not 2 <= folds <= count:
        raise PseudoCTError(f"Cross-validation needs 2 or more folds and a case for each; {count} are accepted.")
    return [range(count * fold // folds, count * (fold + 1) // folds) for fold in range(folds)]
