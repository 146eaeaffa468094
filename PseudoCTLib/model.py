"""Training a model on a cohort, and generating a pseudo-CT with it."""

import hashlib
import json
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from PseudoCTLib.core.case import Case
from PseudoCTLib.core.cohort import Cohort, Entry
from PseudoCTLib.core.errors import Flag, PseudoCTError, naming
from PseudoCTLib.core.parallel import map_cases
from PseudoCTLib.core.prediction import Prediction
from PseudoCTLib.core.prepared import PreparedCase
from PseudoCTLib.core.progress import SILENT, Progress
from PseudoCTLib.core.recipe import Recipe
from PseudoCTLib.core.resampling import Reordering
from PseudoCTLib.core.volume import AIR_HU, Volume
from PseudoCTLib.methods.seam import Method, Parameters, method_for
from PseudoCTLib.preprocessing.preparation import prepare_case


@dataclass(frozen=True, eq=False)
class Model:
    """A fitted method. `flags` are those raised in training; they name cases, so no file stores them."""

    recipe: Recipe
    contrasts: Sequence[str]
    parameters: Parameters
    flags: tuple[Flag, ...] = ()

    @cached_property
    def method(self) -> Method:
        return method_for(self.recipe, len(self.contrasts))

    @cached_property
    def hash(self) -> str:
        """SHA-256 of all that decides a voxel: the recipe and the parameters."""
        digest = hashlib.sha256(json.dumps(asdict(self.recipe), sort_keys=True).encode())
        for name, array in sorted(self.parameters.items()):
            digest.update(f"{name}{array.dtype.str}{array.shape}".encode() + array.tobytes())
        return digest.hexdigest()

    def generate(self, case: Case, progress: Progress = SILENT) -> Prediction:
        """The pseudo-CT of a patient, on the grid of their MR1. A CT in the case is not looked at."""
        with naming(f"Case {case.label}"):
            _require_contrasts(case, self.contrasts)
            prepared = prepare_case(replace(case, ct=None), self.recipe, progress.part(0, 0.5))
            prediction = self.predict(prepared, progress.part(0.5, 1))
        grid = case.mr[0].grid
        axial = Reordering.to_axial(grid)
        volumes: dict[str, Any] = {
            name: Volume(axial.undo(volume.array), grid)
            for name, volume in vars(prediction).items()
            if isinstance(volume, Volume)
        }
        return replace(prediction, **volumes)

    def predict(self, case: PreparedCase, progress: Progress = SILENT) -> Prediction:
        """The pseudo-CT of a prepared case, on its grid."""
        estimate = self.method.predict(self.parameters, case, progress)
        body = case.body if estimate.body is None else estimate.body
        bone = case.bone if estimate.bone is None else estimate.bone
        hu = np.rint(np.clip(estimate.hu, self.recipe.min_hu, self.recipe.max_hu)).astype(np.int16)
        hu[~body] = AIR_HU

        def volume(array: np.ndarray | None) -> Volume | None:
            return None if array is None else Volume(array, case.grid)

        return Prediction(
            Volume(hu, case.grid),
            Volume(body, case.grid),
            volume(bone),
            volume(case.regions),
            volume(estimate.uncertainty),
            case.flags,
        )


def train(
    cohort: Cohort,
    recipe: Recipe | None = None,
    progress: Progress = SILENT,
    executor: Executor | None = None,
    checkpoint: Path | None = None,
) -> Model:
    """Fit a model to the cohort's accepted cases. A network keeps its state in `checkpoint`, and resumes."""
    recipe = recipe or Recipe()
    method = method_for(recipe, len(cohort.contrasts))
    trainer = method.trainer(checkpoint)
    entries, flags = accepted_entries(cohort)
    work = partial(_reduce, cohort.contrasts, recipe, method)
    for reduced, found in map_cases(work, entries, progress.part(0, 0.5), "Preparing", executor):
        trainer.add(reduced)
        flags += found
    return Model(recipe, tuple(cohort.contrasts), trainer.fit(progress.part(0.5, 1)), tuple(flags))


def accepted_entries(cohort: Cohort) -> tuple[Sequence[Entry], list[Flag]]:
    """The cases to train on, and a flag for each that is left out."""
    if not cohort.accepted():
        raise PseudoCTError("The cohort has no accepted case to train on.")
    left_out = [entry.label for entry in cohort.entries if not entry.accepted]
    return cohort.accepted().entries, [
        Flag("not-accepted", f"Case {label}: Left out, as it is not accepted.") for label in left_out
    ]


def prepare_entry(contrasts: Sequence[str], recipe: Recipe, entry: Entry, progress: Progress) -> PreparedCase:
    """Load and prepare one training case. Its flags name it."""
    case = entry.load()
    with naming(f"Case {case.label}"):
        _require_contrasts(case, contrasts)
        if case.ct is None:
            raise PseudoCTError("It has no CT to learn from.")
    prepared = prepare_case(case, recipe, progress)
    return replace(prepared, flags=tuple(Flag(f.code, f"Case {case.label}: {f.message}") for f in prepared.flags))


def _reduce(
    contrasts: Sequence[str], recipe: Recipe, method: Method, entry: Entry, progress: Progress
) -> tuple[Any, tuple[Flag, ...]]:
    prepared = prepare_entry(contrasts, recipe, entry, progress)
    return method.reduce(prepared), prepared.flags


def _require_contrasts(case: Case, contrasts: Sequence[str]) -> None:
    if len(case.mr) != len(contrasts):
        raise PseudoCTError(
            f"The model takes {len(contrasts)} MR contrast{'s' * (len(contrasts) > 1)} ({', '.join(contrasts)}),"
            f" but the case has {len(case.mr)}."
        )
