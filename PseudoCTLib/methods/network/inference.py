"""Running the graph with ONNX Runtime."""

import math
from collections.abc import Callable, Sequence
from types import ModuleType

import numpy as np

from PseudoCTLib.core.errors import PseudoCTError, require
from PseudoCTLib.core.parallel import CORES, map_threads
from PseudoCTLib.core.progress import Progress
from PseudoCTLib.methods.network.architecture import STRIDE, Output
from PseudoCTLib.methods.network.graph import INPUT
from PseudoCTLib.methods.network.slices import resize, with_neighbours, zooms

# Of a normalised contrast. Nothing brighter tells of another tissue.
BRIGHTEST = 3.0
# The views whose answers are averaged: the direction of k, whether j and i are swapped, and the pixels added before
# each. There are at least 4 on every side, so that a body cut by the image's edge does not seem to end there.
_VIEWS = ((1, False, 4), (-1, True, 11), (-1, False, 18), (1, True, 23))
# As many of them are used as fit in so many working voxels. One alone has about 1% more error than four.
_VOXELS_IN_VIEWS = 8_000_000
_LONGEST_SIDE = 1536
_MOST_VOXELS = 100_000_000


def require_runtime() -> ModuleType:
    return require("onnxruntime", "The network", "network")


def centred(mr: np.ndarray) -> np.ndarray:
    return 3 * mr - 1.5


class Runner:
    """A graph, and the spacing (k, j, i) in mm that it was trained at."""

    def __init__(self, graph: np.ndarray, trained_mm: np.ndarray) -> None:
        runtime = require_runtime()
        options = runtime.SessionOptions()
        # A slice for each core is faster than cores that share a slice, and the result is the same on any number.
        options.intra_op_num_threads = 1
        self._session = runtime.InferenceSession(graph.tobytes(), options, providers=["CPUExecutionProvider"])
        self._trained_mm = trained_mm

    def run(
        self,
        read: Callable[[int], np.ndarray],
        shape: tuple[int, ...],
        sampling: Sequence[float],
        slices: Sequence[int],
        progress: Progress,
    ) -> np.ndarray:
        """`[Output, slice, j, i]` for some `slices` of a volume whose slice `[contrast, j, i]` is `read(k)`."""
        zoom = zooms(sampling, self._trained_mm).tolist()
        working = tuple(max(round(n * z), 1) for n, z in zip(shape[1:], zoom[1:], strict=True))
        if max(working) > _LONGEST_SIDE or math.prod(shape) > _MOST_VOXELS:
            raise PseudoCTError(
                f"The body spans {math.prod(shape):,} voxels and {max(np.multiply(shape, sampling)[1:]):.0f} mm; this"
                f" network takes {_MOST_VOXELS:,} and {_LONGEST_SIDE * self._trained_mm[1]:.0f} mm at most."
                " Check the image's spacing, or crop it."
            )
        views = _VIEWS[: max(_VOXELS_IN_VIEWS // (shape[0] * math.prod(working)), 1)]
        result = np.empty((len(Output), len(slices), *shape[1:]), np.float32)

        def answer(index: int) -> None:
            progress.check()
            planes = np.clip(with_neighbours(read, shape[0], slices[index], 1 / zoom[0]), 0, BRIGHTEST)
            planes = centred(resize(planes, working))
            result[:, index] = resize(
                np.sum([self._answer(planes, *view) for view in views], 0) / len(views), shape[1:]
            )

        for start in range(0, len(slices), 8 * CORES):
            progress.report(start / len(slices), "Generating")
            map_threads(answer, range(start, min(start + 8 * CORES, len(slices))))
        return result

    def _answer(self, planes: np.ndarray, direction: int, swapped: bool, before: int) -> np.ndarray:
        planes = planes[::direction].swapaxes(2, 2 + swapped)
        rows, columns = planes.shape[2:]
        margins = [(before, -(before + n + 4) % STRIDE + 4) for n in (rows, columns)]
        padded = np.pad(planes.reshape(1, -1, rows, columns), [(0, 0), (0, 0), *margins], mode="edge")
        outputs = self._session.run(None, {INPUT: padded})[0][0]
        return outputs[:, before : before + rows, before : before + columns].swapaxes(1, 1 + swapped)
