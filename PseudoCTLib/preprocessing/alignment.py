"""Bringing a case onto MR1's grid."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import SimpleITK as sitk

from PseudoCTLib.core.case import Case
from PseudoCTLib.core.errors import Flag, PseudoCTError, naming
from PseudoCTLib.core.progress import SILENT, Progress
from PseudoCTLib.core.resampling import resample
from PseudoCTLib.core.volume import AIR_HU, Grid, Volume
from PseudoCTLib.preprocessing.registration.pair import register_contrast, register_ct
from PseudoCTLib.preprocessing.registration.warping import typical_shift_mm, warp

_NOTABLE_MOTION_MM = 2.0


@dataclass(frozen=True, eq=False)
class Aligned:
    """A case wholly on MR1's grid.

    By column, `uncovered` has the voxels that an image does not reach, and `transforms` takes points of MR1
    to those of each image that was moved.
    """

    case: Case
    uncovered: Mapping[str, np.ndarray] = field(default_factory=dict)
    flags: tuple[Flag, ...] = ()
    transforms: Mapping[str, sitk.Transform] = field(default_factory=dict)


def align(case: Case, progress: Progress = SILENT, ct_transform: sitk.Transform | None = None) -> Aligned:
    """Register every image that is not on MR1's grid. A mask goes with the image that it was drawn on.

    `ct_transform`, from points of MR1 to points of the CT, is used in place of registering the CT.
    """
    mr1 = case.mr[0]
    images = dict(case.images())
    transforms = {} if ct_transform is None else {"ct": ct_transform}
    uncovered, flags = {}, []
    for column, image in case.images():
        if column not in transforms and image.grid.matches(mr1.grid):
            images[column] = resample(image, mr1.grid)
            continue
        number = list(images).index(column)
        step = progress.part((number - 1) / (len(images) - 1), number / (len(images) - 1))
        with naming(f"{column} ({image.source.path})" if image.source.path else column):
            if column != "ct" and (found := register_contrast(mr1, image, step)):
                transforms[column] = found
                flags += _motion(column, mr1, image, found)
            elif column == "ct" and ct_transform is None:
                transforms[column] = register_ct(mr1, image, step)
            placed = warp(image, mr1.grid, transforms.get(column), np.nan, step)
            missing = np.isnan(placed.array)
            if missing.all():
                raise PseudoCTError("The transform takes all of mr1 outside it. Does it run from the MR to the CT?")
        placed.array[missing] = AIR_HU if column == "ct" else 0
        images[column] = placed
        if missing.any():
            uncovered[column] = missing
    masks = {}
    for role, mask in case.masks.items():
        transform = transforms.get(_drawn_on(mask, case))
        masks[role] = resample(mask, mr1.grid) if transform is None else warp(mask, mr1.grid, transform, 0, progress)
    ct = images.pop("ct", None)
    return Aligned(Case(case.label, list(images.values()), ct, **masks), uncovered, tuple(flags), transforms)


def _motion(column: str, mr1: Volume, image: Volume, transform: sitk.Transform) -> list[Flag]:
    """Between two frames of reference a shift says nothing about the patient."""
    shift_mm = typical_shift_mm(transform, mr1.grid)
    if (
        shift_mm < _NOTABLE_MOTION_MM
        or len({mr1.source.frame_of_reference, image.source.frame_of_reference} - {""}) > 1
    ):
        return []
    message = f"{column} lay {shift_mm:.0f} mm off mr1, so the patient may have moved. It was registered; check it."
    return [Flag("motion", message)]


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
