"""From the network's outputs to HU and their interval, corrected on patients that it had not seen.

A network is surer of its training patients than it has reason to be of new ones. And where it cannot tell
whether a voxel is cortex it answers with the median, which leaves bone too light on average.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from PseudoCTLib.methods.network.architecture import HU_UNIT, Output

COVERAGE = 0.9
_MOST_LIFT = 0.5
_WIDENINGS = (0.5, 4.0)


@dataclass(frozen=True)
class Calibration:
    """`lift` is the share of its interval that is added to a bone voxel. The others widen the intervals."""

    lift: float = 0.0
    soft_widening: float = 1.0
    bone_widening: float = 1.0

    @classmethod
    def fit(cls, outputs: np.ndarray, hu: np.ndarray, bone: np.ndarray) -> "Calibration":
        """From `outputs[Output, voxel]` and those voxels' true HU and bone."""
        lift = 0.0
        if bone.any():
            missing = (hu[bone] - HU_UNIT * outputs[Output.HU, bone]).mean()
            lift = np.clip(missing / max(_doubtful_bone(outputs[:, bone]).mean(), 1), 0, _MOST_LIFT)
        error = np.abs(cls(lift).hu(outputs) - hu)
        widenings = np.ones(2)
        # Each factor acts mostly on its own tissue, so correcting them in turn soon settles.
        for _ in range(4):
            for number, tissue in enumerate((~bone, bone)):
                if tissue.any():
                    ratio = error[tissue] / cls(lift, *widenings).uncertainty(outputs[:, tissue])
                    widenings[number] = np.clip(widenings[number] * np.quantile(ratio, COVERAGE), *_WIDENINGS)
        return cls(float(lift), *widenings.tolist())

    def hu(self, outputs: np.ndarray) -> np.ndarray:
        return HU_UNIT * outputs[Output.HU] + np.float32(self.lift) * _doubtful_bone(outputs)

    def uncertainty(self, outputs: np.ndarray) -> np.ndarray:
        """Half the 90% interval, in HU."""
        soft, bone = np.float32(self.soft_widening), np.float32(self.bone_widening)
        return _spread(outputs) * (soft + (bone - soft) * expit(outputs[Output.BONE_LOGIT]))


def _spread(outputs: np.ndarray) -> np.ndarray:
    return HU_UNIT * np.exp(np.clip(outputs[Output.LOG_SPREAD], -6, 2))


def _doubtful_bone(outputs: np.ndarray) -> np.ndarray:
    return _spread(outputs) * expit(outputs[Output.BONE_LOGIT])
