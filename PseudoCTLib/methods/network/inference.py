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
from PseudoCTLib.methods.network.slices import resize, with_neighbours

# Of a normalised contrast. Nothing brighter tells of another tissue.
BRIGHTEST = 3.0
# The directions of k, j and i in the mirror images whose answers are averaged.
_MIRRORS = ((1, 1, 1), (-1, 1, -1), (-1, -1, 1), (1, -1, -1))
# As many of them are used as fit in so many working voxels. One alone has about 1% more error than four.
_VOXELS_IN_MIRRORS = 8_000_000
# Training varies the scale by more than this, so such pixels are better left as they are than blurred.
_SAME_SIZE = 0.08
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
        zoom = np.divide(sampling, self._trained_mm).tolist()
        working = tuple(
            n if abs(z - 1) < _SAME_SIZE else max(round(n * z), 1) for n, z in zip(shape[1:], zoom[1:], strict=True)
        )
        if max(working) > _LONGEST_SIDE or math.prod(shape) > _MOST_VOXELS:
            raise PseudoCTError(
                f"The body spans {math.prod(shape):,} voxels and {max(np.multiply(shape, sampling)[1:]):.0f} mm; this"
                f" network takes {_MOST_VOXELS:,} and {_LONGEST_SIDE * self._trained_mm[1]:.0f} mm at most."
                " Check the image's spacing, or crop it."
            )
        mirrors = _MIRRORS[: max(_VOXELS_IN_MIRRORS // (shape[0] * math.prod(working)), 1)]
        result = np.empty((len(Output), len(slices), *shape[1:]), np.float32)

        def answer(index: int) -> None:
            progress.check()
            planes = np.clip(with_neighbours(read, shape[0], slices[index], 1 / zoom[0]), 0, BRIGHTEST)
            result[:, index] = resize(self._mean_of_mirrors(centred(resize(planes, working)), mirrors), shape[1:])

        for start in range(0, len(slices), 8 * CORES):
            progress.report(start / len(slices), "Generating")
            map_threads(answer, range(start, min(start + 8 * CORES, len(slices))))
        return result

    def _mean_of_mirrors(self, planes: np.ndarray, mirrors: Sequence[tuple[int, int, int]]) -> np.ndarray:
        rows, columns = planes.shape[2:]
        # At least 4 pixels on each side, so that a body cut by the image's edge does not seem to end there.
        margins = [(extra // 2, extra - extra // 2) for extra in (-(n + 8) % STRIDE + 8 for n in (rows, columns))]
        padded = np.pad(planes, [(0, 0), (0, 0), *margins], mode="edge")
        total = np.zeros((len(Output), *padded.shape[2:]), np.float32)
        for k, j, i in mirrors:
            mirrored = np.ascontiguousarray(padded[::k, :, ::j, ::i]).reshape(1, -1, *padded.shape[2:])
            total += self._session.run(None, {INPUT: mirrored})[0][0, :, ::j, ::i]
        return total[:, margins[0][0] :, margins[1][0] :][:, :rows, :columns] / len(mirrors)
