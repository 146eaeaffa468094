"""Places inside the body with no signal in any contrast: cortex, gas or metal."""

import numpy as np

from PseudoCTLib.core import morphology
from PseudoCTLib.core.prepared import PreparedCase

# Of bright tissue.
DARK = 0.1


def gas_on_mr(case: PreparedCase, body: np.ndarray, bone: np.ndarray) -> np.ndarray:
    """Voids thicker than a tendon that lie clear of bone and skin."""
    sampling = case.grid.sampling
    dark = body.copy()
    for mr in case.mr:
        dark &= mr < DARK * np.percentile(mr[:, ::4, ::4][body[:, ::4, ::4]], 97)
    core = morphology.shrink(dark & ~bone, (np.inf, *sampling[1:]), 2.5)
    if not core.any():
        return core
    core &= ~morphology.grow(bone | ~body, sampling, 5.0)
    return dark & ~bone & morphology.grow(core, sampling, 4.0)
