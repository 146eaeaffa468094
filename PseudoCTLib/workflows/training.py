"""A cohort's files in, a model file out."""

from collections.abc import Sequence
from concurrent.futures import Executor
from pathlib import Path

from PseudoCTLib.core.progress import SILENT, Progress
from PseudoCTLib.core.recipe import Recipe
from PseudoCTLib.io.cohorts import input_paths, load_cohort, table_of
from PseudoCTLib.io.model_file import save_model
from PseudoCTLib.io.output import PathLike, outputs
from PseudoCTLib.model import Model, train


def train_files(
    cohort_path: PathLike,
    model_path: PathLike,
    recipe: Recipe | None = None,
    contrasts: Sequence[str] = (),
    progress: Progress = SILENT,
    executor: Executor | None = None,
) -> Model:
    """A network that is stopped leaves `MODEL.checkpoint`, from which the same call resumes."""
    cohort = load_cohort(cohort_path, contrasts)
    checkpoint = Path(f"{model_path}.checkpoint")
    with outputs(model_path, inputs=[table_of(cohort_path), *input_paths(cohort)]) as (staged,):
        model = train(cohort, recipe, progress, executor, checkpoint)
        save_model(model, staged)
    return model
