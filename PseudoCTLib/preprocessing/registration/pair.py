"""Registering one image to MR1. A transform takes points of MR1 to points of that image, as in ITK."""

import numpy as np
import SimpleITK as sitk

from PseudoCTLib.core.errors import PseudoCTError
from PseudoCTLib.core.progress import SILENT, Progress
from PseudoCTLib.core.resampling import resample
from PseudoCTLib.core.volume import Volume
from PseudoCTLib.preprocessing.registration.deformable import Stage, deform
from PseudoCTLib.preprocessing.registration.levels import Reference, blurred, shades
from PseudoCTLib.preprocessing.registration.rigid import FEWEST_SAMPLES, RigidLevel, mapped, shifting
from PseudoCTLib.preprocessing.registration.search import likely_shifts
from PseudoCTLib.preprocessing.registration.similarity import information
from PseudoCTLib.preprocessing.registration.warping import around

_FINE_MM = 1.5
_COARSE_MM = 4.0
_CT_KNOTS_MM = 12.0
_CT_STAGES = (Stage(8, 3, 1000, 40, 25), Stage(5, 1.8, 300, 25, 25), Stage(3, 0, 100, 15, 25))
_CONTRAST_MM = 2.5
_CONTRAST_KNOTS_MM = 30.0
_CONTRAST_STAGES = (Stage(8, 2, 1000, 40, 15),)
# A contrast is moved only for this much more information; less can come from interpolation and overfitting.
_WORTHWHILE = 1.03
# How far from its rigid place a point may still be looked for.
_MARGIN_MM = 40.0


def register_ct(mr: Volume, ct: Volume, progress: Progress = SILENT) -> sitk.Transform:
    """Rigid, then deformable, from wherever the headers put the two."""
    progress.report(0, "Finding the MR in the CT")
    reference = Reference.of(mr, _FINE_MM, progress)
    pose = _find_pose(Reference.of(mr, _COARSE_MM, progress), shades(ct, True, _COARSE_MM, progress), progress)
    progress.report(0.3, "Deforming the CT")
    near = around(ct, mapped(pose, mr.grid.corners().T).T, _MARGIN_MM)
    moving = shades(near, True, _FINE_MM, progress)
    return _transform(pose, deform(reference, moving, pose, _CT_KNOTS_MM, _CT_STAGES, True, progress))


def register_contrast(mr1: Volume, other: Volume, progress: Progress = SILENT) -> sitk.Transform | None:
    """Rigid, then gently deformable, each only if it is clearly better. None where the headers are right."""
    progress.report(0, "Registering the contrasts")
    reference = Reference.of(mr1, _CONTRAST_MM, progress)
    moving = shades(other, False, _CONTRAST_MM, progress)
    frame = mr1.source.frame_of_reference
    pose = np.eye(4)
    if not frame or frame != other.source.frame_of_reference:
        pose = _find_pose(Reference.of(mr1, _COARSE_MM, progress), shades(other, False, _COARSE_MM, progress), progress)
    pose, evidence = RigidLevel(reference, moving, 5, 2).refine(pose, 15, progress)
    if evidence <= 0:
        raise PseudoCTError("It shows another part of the patient than mr1. Give contrasts of the same part.")
    field = deform(reference, moving, pose, _CONTRAST_KNOTS_MM, _CONTRAST_STAGES, False, progress)

    fixed, region = reference.level(5, 2)
    moving = blurred(moving, 2)
    candidates = [None, _transform(pose), _transform(pose, field)]
    placed = [resample(moving, fixed.grid, -1, each).array for each in candidates]
    best = 0
    for number in (1, 2):
        both = region & (placed[best] >= 0) & (placed[number] >= 0)
        before, after = (information(fixed.array[both], placed[each][both]) for each in (best, number))
        if np.count_nonzero(both) < FEWEST_SAMPLES or after > _WORTHWHILE * before:
            best = number
    return candidates[best]


def _find_pose(reference: Reference, moving: Volume, progress: Progress) -> np.ndarray:
    starts = [np.eye(4), *map(shifting, likely_shifts(reference, moving, 4, progress))]
    coarse = RigidLevel(reference, moving, 8, 3)
    pose, evidence = max((coarse.refine(start, 20, progress) for start in starts), key=lambda found: found[1])
    if evidence <= 0:
        raise PseudoCTError("It has too little in common with mr1 to be registered. Is it a whole 3D image?")
    return pose


def _transform(pose: np.ndarray, field: sitk.Image | None = None) -> sitk.Transform:
    rigid = sitk.AffineTransform(pose[:3, :3].ravel().tolist(), pose[:3, 3].tolist())
    return rigid if field is None else sitk.CompositeTransform([rigid, sitk.DisplacementFieldTransform(field)])
