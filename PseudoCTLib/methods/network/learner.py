"""The weights in PyTorch, and one step of learning."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import torch
from torch.nn import functional

from PseudoCTLib.methods.network.architecture import HU_UNIT, Output, layers, padding, unet
from PseudoCTLib.methods.network.calibration import COVERAGE
from PseudoCTLib.methods.network.examples import Example, Target
from PseudoCTLib.methods.network.optimiser import Optimiser
from PseudoCTLib.methods.network.patches import draw_patches

_BATCH = 8
_WARM_UP_STEPS = 30
_BONE_WEIGHT = 0.3
_DICE_WEIGHT = 0.1
_HU_IN_BONE = 1.0


class Learner:
    """All chance comes from the seed and the step's number, so a resumed run is the same run."""

    def __init__(self, contrasts: int, seed: int) -> None:
        self._seed = seed
        self._device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        random = np.random.default_rng(seed)
        self._weights = []
        for shape, gain in layers(contrasts):
            kernel = random.normal(0, gain * np.sqrt(2 / np.prod(shape[1:])), shape)
            self._weights += [
                self._tensor(kernel).contiguous(memory_format=torch.channels_last).requires_grad_(),
                self._tensor(np.zeros(shape[0])).requires_grad_(),
            ]
        self._optimiser = Optimiser(self._weights)
        self._averages = [weight.detach().clone() for weight in self._weights]

    def learn(self, examples: Sequence[Example], trained_mm: np.ndarray, step: int, done: float) -> float:
        """One step, `done` of the way through training. Gives the patches' mean absolute error in HU."""
        random = np.random.default_rng([self._seed, 1 + step])
        mr, targets = (part.to(self._device) for part in draw_patches(examples, trained_mm, _BATCH, random))
        with torch.backends.cudnn.flags(enabled=True, deterministic=True):
            loss, error = _loss(unet(_Torch(self._weights), mr), targets)
            gradients = torch.autograd.grad(loss, self._weights)
        with torch.no_grad():
            self._optimiser.step(gradients, step, min((1 + step) / _WARM_UP_STEPS, 1) * min(1, (1 - done) / 0.7))
            # The average reaches back over about a twentieth of the steps so far.
            for average, weight in zip(self._averages, self._weights, strict=True):
                average.lerp_(weight, 20 / (20 + step))
        return HU_UNIT * error.item()

    def weights(self) -> list[np.ndarray]:
        return [average.cpu().numpy() for average in self._averages]

    def state(self) -> dict[str, np.ndarray]:
        return {name: tensor.detach().cpu().numpy() for name, tensor in self._named().items()}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        for name, tensor in self._named().items():
            tensor.detach().copy_(self._tensor(state[name]))

    def _named(self) -> dict[str, torch.Tensor]:
        return {f"tensor{n}": t for n, t in enumerate([*self._weights, *self._averages, *self._optimiser.state()])}

    def _tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.tensor(array, dtype=torch.float32, device=self._device)


def _loss(outputs: torch.Tensor, targets: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The loss, and the mean absolute error within it."""
    out = outputs.contiguous().unbind(1)
    hu, bone = targets[:, Target.HU] / HU_UNIT, targets[:, Target.BONE]
    weight = targets[:, Target.INCLUDED] / targets[:, Target.INCLUDED].sum().clamp(min=1)
    error = (out[Output.HU] - hu).abs()
    if_known = (torch.where(bone > 0.5, out[Output.HU_IF_BONE], out[Output.HU_IF_SOFT]) - hu).abs()
    # The pinball loss, whose minimum is at a quantile.
    beyond = (error.detach() + 0.004).log() - out[Output.LOG_SPREAD]
    spread = functional.leaky_relu(beyond, 1 - 1 / COVERAGE)
    bone_entropy = functional.binary_cross_entropy_with_logits(out[Output.BONE_LOGIT], bone, reduction="none")
    found = out[Output.BONE_LOGIT].sigmoid() * weight
    dice = (2 * (found * bone).sum() + 0.002) / (found.sum() + (bone * weight).sum() + 0.002)
    body_entropy = functional.binary_cross_entropy_with_logits(out[Output.BODY_LOGIT], targets[:, Target.BODY])
    voxelwise = error * (1 + (_HU_IN_BONE - 1) * bone) + 0.1 * if_known + 0.05 * spread + _BONE_WEIGHT * bone_entropy
    return (voxelwise * weight).sum() + _DICE_WEIGHT * (1 - dice) + 0.1 * body_entropy, (error.detach() * weight).sum()


class _Torch:
    def __init__(self, weights: Iterable[torch.Tensor]) -> None:
        self._weights = iter(weights)

    def conv(self, x: torch.Tensor, channels: int, size: int = 3, stride: int = 1, gain: float = 1.0) -> torch.Tensor:
        return functional.conv2d(x, next(self._weights), next(self._weights), stride, padding(size, stride))

    def relu(self, x: torch.Tensor) -> torch.Tensor:
        return x.relu_()

    def add(self, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        return x + y

    def enlarge(self, x: torch.Tensor) -> torch.Tensor:
        return functional.interpolate(x, scale_factor=2.0)

    def unfold(self, x: torch.Tensor) -> torch.Tensor:
        return functional.pixel_shuffle(x, 2)
