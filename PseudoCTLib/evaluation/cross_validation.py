"""Each patient predicted by a model that was fitted without them."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean, stdev

from PseudoCTLib.core.checkpoints import Checkpoints
from PseudoCTLib.core.cohort import Cohort
from PseudoCTLib.core.errors import PseudoCTError
from PseudoCTLib.core.parallel import map_cases
from PseudoCTLib.core.prediction import Prediction
from PseudoCTLib.core.prepared import PreparedCase
from PseudoCTLib.core.progress import SILENT, Progress
from PseudoCTLib.core.recipe import Recipe
from PseudoCTLib.core.spool import Spool
from PseudoCTLib.evaluation.scores import Scores, score
from PseudoCTLib.methods.binned import BinnedMethod
from PseudoCTLib.methods.seam import Method, method_for
from PseudoCTLib.model import Model
from PseudoCTLib.preprocessing.preparation import prepare_entry

# A method that is not fitted to bins trains anew in every fold, so by default it gets no more than these.
SLOW_FOLDS = 3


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
    checkpoint: Path | None = None,
) -> Iterator[HeldOut]:
    """Leave-one-out, or `folds` folds. Results come one at a time, so keep only what you need of each.

    A network keeps each fold's state in a file named after `checkpoint`, and resumes.
    """
    recipe = recipe or Recipe()
    folds = len(split(len(cohort.accepted()), folds, method_for(recipe, len(cohort.contrasts))))
    cases = prepare_cohort(cohort, recipe, progress.part(0, 0.4), executor)

    def results() -> Iterator[HeldOut]:
        with Checkpoints(checkpoint) as checkpoints:
            yield from hold_out(cases, cohort.contrasts, recipe, folds, progress.part(0.4, 1), checkpoints)

    return results()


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
    cases: Sequence[PreparedCase],
    contrasts: Sequence[str],
    recipe: Recipe,
    folds: int | None = None,
    progress: Progress = SILENT,
    checkpoints: Checkpoints | None = None,
) -> Iterator[HeldOut]:
    """Cross-validate on cases that are prepared already."""
    method = method_for(recipe, len(contrasts))
    trainer = method.trainer(checkpoints)
    for case in cases:
        progress.check()
        trainer.add(method.reduce(case))
    for fold, step in progress.steps(split(len(cases), folds, method), "Cross-validating"):
        model = Model(method.recipe, tuple(contrasts), trainer.fit(step.part(0, 0.8), without=fold))
        for number in fold:
            case = cases[number]
            assert case.ct is not None
            # A method that finds bone is scored on what it finds, not on the bone that it is to learn.
            prediction = model.predict(case if method.needs_bone else case.without_bone(), step.quiet())
            yield HeldOut(case, model, prediction, score(prediction.ct.array, case.ct, case.included, case.regions))


def split(count: int, folds: int | None, method: Method) -> list[range]:
    """Runs of neighbouring cases, as equal as can be."""
    if folds is None:
        folds = count if isinstance(method, BinnedMethod) else min(count, SLOW_FOLDS)
    if not 2 <= folds <= count:
        raise PseudoCTError(f"Cross-validation needs 2 or more folds and a case for each; {count} are accepted.")
    return [range(count * fold // folds, count * (fold + 1) // folds) for fold in range(folds)]


def summarise(scores: Sequence[Scores], folds: int) -> dict[str, float]:
    """What a model keeps of its cross-validation: means over the cases, and no case's own figure."""
    means = {name: fmean(getattr(each, name) for each in scores) for name in ("mae", "me", "rms")}
    return {"cases": len(scores), "folds": folds, **means, "mae_sd": stdev(each.mae for each in scores)}
