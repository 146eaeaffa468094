"""Registering a whole case: each image to MR1, and each mask with its image."""

from dataclasses import replace
from typing import Any

import numpy as np
import SimpleITK as sitk

from PseudoCTLib.core.aligned import Aligned
from PseudoCTLib.core.case import Case
from PseudoCTLib.core.errors import Flag, PseudoCTError, naming
from PseudoCTLib.core.progress import Progress
from PseudoCTLib.core.resampling import resample
from PseudoCTLib.core.volume import AIR_HU, Grid, Volume
from PseudoCTLib.preprocessing.alignment_score import alignment_score, misalignment
from PseudoCTLib.preprocessing.inspection import called
from PseudoCTLib.preprocessing.registration.pair import register_contrast, register_ct
from PseudoCTLib.preprocessing.registration.warping import typical_shift_mm, warp

_NOTABLE_MOTION_MM = 2.0


def register_case(case: Case, progress: Progress) -> Aligned:
    mr1 = case.mr[0]
    images, transforms, uncovered, flags = {}, {}, dict(case.uncovered), []
    for (column, image), step in progress.steps(list(case.images())[1:], f"Aligning {case.label}"):
        transform = case.ct_transform if column == "ct" else None
        if transform is None and image.grid.matches(mr1.grid):
            images[column] = resample(image, mr1.grid)
            continue
        with naming(called(column, image)):
            if column != "ct":
                transform = register_contrast(mr1, image, step)
                flags += _motion(column, mr1, image, transform)
            elif transform is None:
                transform = register_ct(mr1, image, step)
            images[column], missing = _placed(image, mr1, transform, AIR_HU if column == "ct" else 0, step)
        if column in uncovered:
            missing |= warp(image.with_array(uncovered.pop(column)), mr1.grid, transform, 0, step).array
        if transform is not None:
            transforms[column] = transform
        if missing.any():
            uncovered[column] = missing

    masks: dict[str, Any] = {}
    for role, mask in case.masks.items():
        progress.check()
        transform = transforms.get(_drawn_on(mask, case)) if transforms else None
        masks[role] = resample(mask, mr1.grid) if transform is None else warp(mask, mr1.grid, transform, 0, progress)
    ct, score = images.pop("ct", None), None
    if ct is not None:
        blank = uncovered.get("ct")
        if blank is None and "excluded" in masks:
            # This is how a prepared case marks where its CT has no data.
            blank = masks["excluded"].array & (ct.array <= AIR_HU)
        score = alignment_score(mr1, ct, blank, progress)
        flags += misalignment(score)
    return Aligned(Case(case.label, [mr1, *images.values()], ct, **masks), uncovered, tuple(flags), score, transforms)


def _placed(
    image: Volume, mr1: Volume, transform: sitk.Transform | None, outside: float, progress: Progress
) -> tuple[Volume, np.ndarray]:
    """The image on MR1's grid and in its frame of reference, and the voxels that it does not reach."""
    array = warp(image, mr1.grid, transform, np.nan, progress).array
    missing = np.isnan(array)
    if missing.all():
        raise PseudoCTError("The transform takes all of mr1 outside it. Give one from points of the MR to the CT's.")
    array[missing] = outside
    return Volume(array, mr1.grid, replace(image.source, frame_of_reference=mr1.source.frame_of_reference)), missing


def _motion(column: str, mr1: Volume, image: Volume, transform: sitk.Transform | None) -> list[Flag]:
    """Between two frames of reference a shift says nothing about the patient."""
    if transform is None or len({mr1.source.frame_of_reference, image.source.frame_of_reference} - {""}) > 1:
        return []
    shift_mm = typical_shift_mm(transform, mr1.grid)
    message = f"{column} lay {shift_mm:.0f} mm off mr1, so the patient may have moved. It was registered; check it."
    return [Flag("motion", message)] if shift_mm >= _NOTABLE_MOTION_MM else []


def _drawn_on(mask: Volume, case: Case) -> str:
    """The column of the image with the mask's grid, else with its voxels, else with its frame. MR1 wins a tie."""
    frame = mask.source.frame_of_reference
    tests = (
        lambda image: mask.grid.matches(image.grid),
        lambda image: _same_voxels(mask.grid, image.grid),
        lambda image: frame and frame == image.source.frame_of_reference,
    )
    return next((column for test in tests for column, image in case.images() if test(image)), "mr1")


def _same_voxels(part: Grid, whole: Grid) -> bool:
    """Whether one is the other cropped or reordered, as Slicer saves a segmentation."""
    steps = np.linalg.inv(whole.affine) @ part.affine
    indices = whole.to_ijk(part.corners())
    return np.allclose(np.abs(steps[:3, :3]).sum(0), 1, atol=1e-3) and np.allclose(indices, np.rint(indices), 0, 0.02)
