"""A small U-Net that gives HU, bone, body and an uncertainty from the MR alone. See docs/network.md."""

from pathlib import Path

import numpy as np

from PseudoCTLib.core.errors import PseudoCTError
from PseudoCTLib.core.prepared import PreparedCase
from PseudoCTLib.core.progress import Progress
from PseudoCTLib.core.recipe import Recipe
from PseudoCTLib.methods.network.calibration import Calibration
from PseudoCTLib.methods.network.examples import Reduced
from PseudoCTLib.methods.network.graph import is_our_graph
from PseudoCTLib.methods.network.inference import Runner
from PseudoCTLib.methods.network.masks import find_body, find_bone, follow_corrections
from PseudoCTLib.methods.network.training import NetworkTrainer
from PseudoCTLib.methods.seam import Estimate, Parameters

# The length and range of each parameter beside the graph.
_NUMBERS = {
    "spacing_mm": (3, 0.9, 1000),
    "calibration": (4, 0, 10),
    "steps": (1, 1, 1e12),
    "validation_mae": (1, 0, 1e12),
}


class Network:
    needs_bone = False

    def __init__(self, recipe: Recipe, contrasts: int) -> None:
        self.recipe, self.contrasts = recipe, contrasts

    def reduce(self, case: PreparedCase) -> Reduced:
        return Reduced.of(case, self.recipe)

    def trainer(self, checkpoint: Path | None = None) -> NetworkTrainer:
        return NetworkTrainer(self.recipe, self.contrasts, checkpoint)

    def check(self, parameters: Parameters) -> None:
        if parameters.keys() != {"onnx", *_NUMBERS} or not is_our_graph(parameters["onnx"], self.contrasts):
            raise PseudoCTError("Its network is not one that this version trains. Train the model again.")
        for name, (length, low, high) in _NUMBERS.items():
            array = parameters[name]
            if array.shape != (length,) or not ((low <= array) & (array <= high)).all():
                raise PseudoCTError(f"Its network's {name} is damaged. Train the model again.")

    def predict(self, parameters: Parameters, case: PreparedCase, progress: Progress) -> Estimate:
        self.check(parameters)
        grid = case.grid
        outputs = Runner(parameters["onnx"], parameters["spacing_mm"]).run(
            lambda k: np.stack([contrast[k] for contrast in case.mr]),
            grid.shape,
            grid.sampling,
            range(grid.shape[0]),
            progress.part(0, 0.9),
        )
        progress.report(0.9, "Outlining body and bone")
        calibration = Calibration(*parameters["calibration"].tolist())
        hu, body = calibration.hu(outputs), find_body(outputs, case)
        bone = find_bone(outputs, body, grid.voxel_mm3)
        progress.check()
        if case.bone is not None:
            hu, bone = follow_corrections(hu, outputs, bone, case.bone, grid.sampling), case.bone
            body = body if case.body_given else body | bone
        return Estimate(hu, body, bone, calibration.uncertainty(outputs) * body)
