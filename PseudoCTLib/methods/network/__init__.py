"""A small U-Net that gives HU, bone, body and an uncertainty from the MR alone. See docs/network.md."""

import numpy as np

from PseudoCTLib.core.checkpoints import Checkpoints
from PseudoCTLib.core.errors import PseudoCTError
from PseudoCTLib.core.prepared import PreparedCase
from PseudoCTLib.core.progress import Progress
from PseudoCTLib.core.recipe import Recipe
from PseudoCTLib.core.volume import bounding_box
from PseudoCTLib.methods.network.calibration import Calibration
from PseudoCTLib.methods.network.examples import Reduced
from PseudoCTLib.methods.network.graph import is_our_graph
from PseudoCTLib.methods.network.inference import Runner
from PseudoCTLib.methods.network.masks import find_body, find_bone, follow_corrections
from PseudoCTLib.methods.network.training import NetworkTrainer
from PseudoCTLib.methods.seam import Estimate, Parameters

# Air further than this from the body's bounding box is not worth the network's time.
_MARGIN_MM = 10.0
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

    def trainer(self, checkpoints: Checkpoints | None = None) -> NetworkTrainer:
        return NetworkTrainer(self.recipe, self.contrasts, checkpoints or Checkpoints(None))

    def check(self, parameters: Parameters) -> None:
        if parameters.keys() != {"onnx", *_NUMBERS} or not is_our_graph(parameters["onnx"], self.contrasts):
            raise PseudoCTError("Its network is not one that this version trains. Train the model again.")
        for name, (length, low, high) in _NUMBERS.items():
            array = parameters[name]
            if array.shape != (length,) or not ((low <= array) & (array <= high)).all():
                raise PseudoCTError(f"Its network's {name} is damaged. Train the model again.")

    def predict(self, parameters: Parameters, case: PreparedCase, progress: Progress) -> Estimate:
        self.check(parameters)
        sampling = case.grid.sampling
        box = bounding_box(case.body, np.ceil(np.divide(_MARGIN_MM, sampling)))
        body, mr = case.body[box], [contrast[box] for contrast in case.mr]
        outputs = Runner(parameters["onnx"], parameters["spacing_mm"]).run(
            lambda k: np.stack([contrast[k] for contrast in mr]),
            body.shape,
            sampling,
            range(len(body)),
            progress.part(0, 0.9),
        )
        progress.report(0.9, "Outlining body and bone")
        body = body if case.body_given else find_body(outputs, body)
        bone = find_bone(outputs, body, case.grid.voxel_mm3)
        progress.check()
        calibration = Calibration(*parameters["calibration"].tolist())
        hu, uncertainty = calibration.hu(outputs), calibration.uncertainty(outputs)
        if case.bone is not None:
            corrected = follow_corrections(hu, outputs, bone, case.bone[box], sampling)
            # Where the network was overruled its own interval says too little.
            hu, uncertainty, bone = corrected, np.maximum(uncertainty, np.abs(corrected - hu)), case.bone[box]
            body = body if case.body_given else body | bone

        def whole(part: np.ndarray) -> np.ndarray:
            array = np.zeros(case.grid.shape, part.dtype)
            array[box] = part
            return array

        progress.check()
        return Estimate(whole(hu), whole(body), whole(bone), whole(uncertainty * body))
