"""How well a CT on MR1's grid lies on it, judged the same way whoever registered it."""

import numpy as np

from PseudoCTLib.core import morphology
from PseudoCTLib.core.errors import Flag
from PseudoCTLib.core.progress import SILENT, Progress
from PseudoCTLib.core.resampling import resample
from PseudoCTLib.core.volume import Volume
from PseudoCTLib.preprocessing.registration.levels import CT_CLASSES, Reference, shades
from PseudoCTLib.preprocessing.registration.similarity import bins_of, pointwise_information

LEAST_SCORE = 0.65
_SPACING_MM = 3.2
_BLOCK_MM = 40.0
# A block that is more than half of this off fits better after the shift than before.
_PROBE_MM = 6.0
# Along a straight limb no shift matters, and noise alone makes one look better by this share of the others' loss.
_TIE = 0.03
# About 200 HU.
_BONE_SHADE = 0.78
_LEAST_BONE_SHARE = 0.01
_MOST_SAMPLES = 60_000


def alignment_score(mr: Volume, ct: Volume, uncovered: np.ndarray | None = None, progress: Progress = SILENT) -> float:
    """The share of the body, from 0 to 1, in blocks where no shift of the CT would make it fit the MR better.

    The bone's share is taken where it is lower: one bone out of place spoils a case that is otherwise good.
    Unlike the mutual information itself, this means the same for every contrast and part of the body.
    """
    reference = Reference.of(mr, _SPACING_MM, progress)
    grid, region = reference.image.grid, reference.region
    if uncovered is not None:
        # Block means at the edge of the CT's data are mixed with the air that pads it.
        region = region & ~morphology.grow(resample(mr.with_array(uncovered), grid).array, grid.sampling, _PROBE_MM)
    voxels = np.argwhere(region)
    if not len(voxels):
        return 0.0
    voxels = voxels[:: len(voxels) // _MOST_SAMPLES + 1].T
    classes = shades(ct, CT_CLASSES, _SPACING_MM, progress).array
    fixed, moving = bins_of(reference.image.array[tuple(voxels)]), bins_of(classes)
    table = pointwise_information(fixed, moving[tuple(voxels)])
    sampling = np.array(grid.sampling)[:, None]
    blocks = np.ravel_multi_index(tuple((voxels * sampling // _BLOCK_MM).astype(np.intp)), grid.shape, mode="clip")
    blocks = np.unique(blocks, return_inverse=True)[1]

    def fit(shift: np.ndarray) -> np.ndarray:
        shifted = np.ravel_multi_index(tuple(voxels + shift[:, None]), grid.shape, mode="clip")
        return np.bincount(blocks, table[fixed, moving.take(shifted)])

    probes = np.eye(3, dtype=np.intp) * np.maximum(np.rint(_PROBE_MM / sampling), 1).astype(np.intp)
    losses = fit(np.zeros(3, np.intp)) - [fit(shift) for shift in (*probes, *-probes)]
    in_place = (losses.min(axis=0) > -_TIE * losses.max(axis=0))[blocks]
    at_bone = morphology.grow(classes > _BONE_SHADE, grid.sampling, _SPACING_MM + 1)[tuple(voxels)]
    if np.count_nonzero(at_bone) < _LEAST_BONE_SHARE * len(at_bone):
        return float(in_place.mean())
    return float(min(in_place.mean(), in_place[at_bone].mean()))


def misalignment(score: float) -> list[Flag]:
    message = (
        f"The CT looks misaligned with mr1: its alignment score is {score:.2f}, and {LEAST_SCORE} is the least"
        " expected. Look at the two together before training on them."
    )
    return [Flag("misaligned", message)] if score < LEAST_SCORE else []
