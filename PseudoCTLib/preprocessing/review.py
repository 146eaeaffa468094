"""A training case made ready for a person to look at: registered, with proposed masks, a score and a verdict."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import SimpleITK as sitk

from PseudoCTLib.core.case import Case
from PseudoCTLib.core.errors import Flag, PseudoCTError, naming
from PseudoCTLib.core.progress import SILENT, Progress
from PseudoCTLib.core.resampling import Reordering
from PseudoCTLib.core.volume import Volume
from PseudoCTLib.preprocessing import inspection
from PseudoCTLib.preprocessing.alignment import align
from PseudoCTLib.preprocessing.body import body_from_mr
from PseudoCTLib.preprocessing.ct_tissues import bone_from_ct
from PseudoCTLib.preprocessing.exclusion import propose_excluded

_MOST_EXCLUDED = 0.5


@dataclass(frozen=True, eq=False)
class Review:
    """`case` is wholly on MR1's grid. Its masks in `proposed` were not given; `excluded_share` is of the body."""

    case: Case
    proposed: tuple[str, ...]
    score: float
    excluded_share: float
    flags: tuple[Flag, ...]

    @property
    def accepted(self) -> bool:
        """Whether it may go into training without a look."""
        return not any(flag.code in ("misaligned", "mostly-excluded") for flag in self.flags)


def review_case(case: Case, progress: Progress = SILENT, ct_transform: sitk.Transform | None = None) -> Review:
    """Register the case, and propose whichever of body, bone and excluded it lacks."""
    with naming(f"Case {case.label}"):
        if case.ct is None:
            raise PseudoCTError("It has no CT to register.")
        inspection.inspect_images(case)
        aligned = align(case, progress.part(0, 0.8), ct_transform)
        inspection.inspect_masks(case, aligned.case)
        assert aligned.score is not None

        progress.report(0.8, f"Comparing the MR and CT of {case.label}")
        grid = case.mr[0].grid
        axial = Reordering.to_axial(grid)
        sampling = axial.grid(grid).sampling
        *mr, ct = (axial.apply(image.array).astype(np.float32, copy=False) for _, image in aligned.case.images())
        masks = {role: axial.apply(mask.array) for role, mask in aligned.case.masks.items()}
        uncovered = axial.apply(np.logical_or.reduce([np.zeros(grid.shape, bool), *aligned.uncovered.values()]))
        flags = list(aligned.flags)
        progress.check()
        if "body" not in masks:
            masks["body"] = body_from_mr(mr, sampling)
            for role in {"bone", "bony"} & masks.keys():
                masks["body"] = inspection.with_bone(masks["body"], masks[role], role)
        body = masks["body"]
        progress.check()
        if not {"bone", "bony"} & masks.keys() and (bone := bone_from_ct(ct, body, sampling)).any():
            masks["bone"] = bone
        if "excluded" not in masks:
            masks["excluded"] = propose_excluded(mr, ct, body, uncovered, sampling, progress)
        elif (added := body & uncovered & ~masks["excluded"]).any():
            # Once the images are saved, nothing else tells these voxels from air. Training leaves them out too.
            masks["excluded"] = masks["excluded"] | added
            flags.append(
                Flag("uncovered", f"{added.sum():,} voxels that an image does not reach were added to excluded.")
            )

        share = np.count_nonzero(masks["excluded"] & body) / np.count_nonzero(body)
        if share > _MOST_EXCLUDED:
            flags.append(
                Flag("mostly-excluded", f"{share:.0%} of the body is excluded. Do the images show the same part?")
            )
        volumes: dict[str, Any] = {role: Volume(axial.undo(mask), grid) for role, mask in masks.items()}
        proposed = tuple(role for role in masks if role not in case.masks)
        return Review(replace(aligned.case, **volumes), proposed, aligned.score, float(share), tuple(flags))
