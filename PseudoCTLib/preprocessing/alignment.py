"""Bringing a case onto MR1's grid."""

from PseudoCTLib.core.aligned import Aligned
from PseudoCTLib.core.case import Case
from PseudoCTLib.core.progress import SILENT, Progress
from PseudoCTLib.core.resampling import resample


def align(case: Case, progress: Progress = SILENT) -> Aligned:
    """Register every image that is not on MR1's grid, and score the CT. A mask goes with the image it was drawn on."""
    grid = case.mr[0].grid
    if case.ct is None and all(mr.grid.matches(grid) for mr in case.mr):
        masks = {role: resample(mask, grid) for role, mask in case.masks.items()}
        return Aligned(Case(case.label, case.mr, uncovered={}, **masks), case.uncovered)
    # The usual new patient, above, is done in less time than this takes to import.
    from PseudoCTLib.preprocessing.case_registration import register_case

    return register_case(case, progress)
