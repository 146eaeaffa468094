"""A cohort's files in, a model file out."""

from collections.abc import Sequence
from concurrent.futures import Executor

from PseudoCTLib.core.checkpoints import Checkpoints
from PseudoCTLib.core.progress import SILENT, Progress
from PseudoCTLib.core.recipe import Recipe
from PseudoCTLib.io.cohorts import input_paths, load_cohort, table_of
from PseudoCTLib.io.model_file import save_model
from PseudoCTLib.io.output import PathLike, outputs
from PseudoCTLib.model import Model, train_cohort


def train_files(
    cohort_path: PathLike,
    model_path: PathLike,
    recipe: Recipe | None = None,
    contrasts: Sequence[str] = (),
    progress: Progress = SILENT,
    executor: Executor | None = None,
) -> Model:
    """A network that is stopped, or cannot be saved, leaves `MODEL.checkpoint`, from which the same call resumes."""
    cohort = load_cohort(cohort_path, contrasts)
    with (
        Checkpoints(f"{model_path}.checkpoint") as checkpoints,
        outputs(model_path, inputs=[table_of(cohort_path), *input_paths(cohort)]) as (staged,),
    ):
        model = train_cohort(cohort, recipe, progress, executor, checkpoints)
        save_model(model, staged)
    return model
