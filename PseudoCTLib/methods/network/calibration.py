"""From the network's outputs to HU and their interval, corrected on patients that it had not seen.

A network is surer of its training patients than it has reason to be of new ones. And where it cannot tell
whether a voxel is cortex it answers with the median, which leaves bone too light on average. Moving each voxel
in proportion to its interval mends a mean at the least cost in absolute error.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from PseudoCTLib.methods.network.architecture import HU_UNIT, Output

COVERAGE = 0.9
# Mean errors this small are left: a few patients cannot measure them, and further training lessens them.
_BONE_ALLOWANCE_HU = 30.0
_BODY_ALLOWANCE_HU = 2.0
_MOST_LIFT = 0.3
_MOST_DROP = 0.1
_WIDENINGS = (0.5, 4.0)


@dataclass(frozen=True)
class Calibration:
    """Bone is raised by the share `lift` of its interval, and soft tissue lowered by the share `drop`."""

    lift: float = 0.0
    drop: float = 0.0
    soft_widening: float = 1.0
    bone_widening: float = 1.0

    @classmethod
    def fit(cls, outputs: np.ndarray, hu: np.ndarray, bone: np.ndarray) -> "Calibration":
        """From `outputs[Output, voxel]` and those voxels' true HU and bone."""
        fitted = cls()
        if bone.any():
            missing = (hu - fitted.hu(outputs))[bone].mean() - _BONE_ALLOWANCE_HU
            effect = (cls(lift=1).hu(outputs) - fitted.hu(outputs))[bone].mean()
            fitted = cls(lift=float(np.clip(missing / max(effect, 1), 0, _MOST_LIFT)))
        excess = (fitted.hu(outputs) - hu).mean() - _BODY_ALLOWANCE_HU
        effect = (cls().hu(outputs) - cls(drop=1).hu(outputs)).mean()
        fitted = replace(fitted, drop=float(np.clip(excess / max(effect, 1), 0, _MOST_DROP)))
        error = np.abs(fitted.hu(outputs) - hu)
        # Each widening acts mostly on its own tissue, so correcting them in turn soon settles.
        for name, tissue in 4 * [("soft_widening", ~bone), ("bone_widening", bone)]:
            if tissue.any():
                ratio = np.quantile(error[tissue] / fitted.uncertainty(outputs[:, tissue]), COVERAGE)
                fitted = replace(fitted, **{name: float(np.clip(getattr(fitted, name) * ratio, *_WIDENINGS))})
        return fitted

    def hu(self, outputs: np.ndarray) -> np.ndarray:
        bone = expit(outputs[Output.BONE_LOGIT])
        return HU_UNIT * outputs[Output.HU] + _spread(outputs) * (self.lift * bone**2 - self.drop * (1 - bone))

    def uncertainty(self, outputs: np.ndarray) -> np.ndarray:
        """Half the 90% interval, in HU."""
        # The root reaches the voxels of bone that the network only suspects, whose errors are the largest.
        bone = np.sqrt(expit(outputs[Output.BONE_LOGIT]))
        return _spread(outputs) * (self.soft_widening * (1 - bone) + self.bone_widening * bone)


def _spread(outputs: np.ndarray) -> np.ndarray:
    return HU_UNIT * np.exp(np.clip(outputs[Output.LOG_SPREAD], -6, 2))
