"""The body and bone that the network proposes, and the pseudo-CT under a clinician's corrections."""

from collections.abc import Sequence

import numpy as np

from PseudoCTLib.core import morphology
from PseudoCTLib.core.volume import bounding_box
from PseudoCTLib.methods.network.architecture import HU_UNIT, Output

# The network overrules the threshold outline only where it is 98% sure.
_SURE_LOGIT = 4.0
_SMALLEST_BONE_MM3 = 200.0
# How far a bone's blur reaches into the tissue around it.
_RIM_MM = 4.0
_SOFT_TISSUE_HU = (-120, 70)
_LIGHTEST_ADDED_BONE_HU = 200


def find_body(outputs: np.ndarray, outline: np.ndarray) -> np.ndarray:
    logit = outputs[Output.BODY_LOGIT]
    body = (logit > _SURE_LOGIT) | (outline & (logit > -_SURE_LOGIT))
    return morphology.fill_slices(morphology.parts_touching(body, outline))


def find_bone(outputs: np.ndarray, body: np.ndarray, voxel_mm3: float) -> np.ndarray:
    bone = (outputs[Output.BONE_LOGIT] > 0) & body
    box = bounding_box(bone)
    if bone[box].size:
        bone[box] = morphology.large_parts(bone[box], min_voxels=_SMALLEST_BONE_MM3 / voxel_mm3)
    return bone


def follow_corrections(
    hu: np.ndarray, outputs: np.ndarray, proposed: np.ndarray, given: np.ndarray, sampling: Sequence[float]
) -> np.ndarray:
    """`hu` with erased bone and its rim as soft tissue, and added bone as bone. No other voxel changes."""
    hu = hu.copy()
    if (erased := proposed & ~given).any():
        erased |= morphology.grow(erased, sampling, _RIM_MM) & ~morphology.grow(given, sampling, _RIM_MM)
        erased &= proposed | (hu > _SOFT_TISSUE_HU[1])
        hu[erased] = np.clip(HU_UNIT * outputs[Output.HU_IF_SOFT][erased], *_SOFT_TISSUE_HU)
    added = given & ~proposed
    hu[added] = np.maximum(HU_UNIT * outputs[Output.HU_IF_BONE][added], _LIGHTEST_ADDED_BONE_HU)
    return hu
