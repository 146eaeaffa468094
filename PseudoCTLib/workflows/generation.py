"""A model and a patient's MR in, a pseudo-CT out."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from PseudoCTLib.core.errors import PseudoCTError
from PseudoCTLib.core.prediction import Prediction
from PseudoCTLib.core.progress import SILENT, Progress
from PseudoCTLib.io import image_files
from PseudoCTLib.io.cohorts import load_case
from PseudoCTLib.io.images import split_name
from PseudoCTLib.io.model_file import load_model
from PseudoCTLib.io.output import PathLike, outputs


def generate_files(
    model_path: PathLike,
    mr: Sequence[PathLike],
    masks: Mapping[str, PathLike],
    images: Mapping[str, PathLike],
    gas: str | None = None,
    progress: Progress = SILENT,
) -> Prediction:
    """`masks` are inputs by role; `images` are outputs by the prediction's field (`ct`, `bone` and so on)."""
    files = {f"mr{number}": path for number, path in enumerate(mr, 1)} | dict(masks)
    for path in images.values():
        image_files.require_format(Path(path))
    with outputs(*images.values(), inputs=[model_path, *(split_name(spec)[0] for spec in files.values())]) as staged:
        model = load_model(model_path)
        prediction = model.generate(load_case(split_name(mr[0])[0].name, files), progress, gas)
        for name, path in zip(images, staged, strict=True):
            if (volume := getattr(prediction, name)) is None:
                raise PseudoCTError(f"This model gives no {name} to save.")
            image_files.write(volume, path)
    return prediction
