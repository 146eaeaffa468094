"""The weights in PyTorch, and one step of learning."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import torch
from torch.nn import functional

from PseudoCTLib.methods.network.architecture import FOLD, HU_UNIT, Output, layers, padding, unet
from PseudoCTLib.methods.network.calibration import COVERAGE
from PseudoCTLib.methods.network.examples import Example, Target
from PseudoCTLib.methods.network.optimiser import Optimiser
from PseudoCTLib.methods.network.patches import draw_patches
from PseudoCTLib.methods.network.symmetry import mirror_orders

_SHARDS = 2
_PATCHES_IN_SHARD = 6
_WARM_UP_STEPS = 30
_COOLING_SHARE = 0.7
# The run ends on fewer and larger patches, most of them unwarped, as generating will show them.
_FINISHING_SHARE = 0.2
_DROPOUT = 0.15
_BONE_WEIGHT = 0.15
_DICE_WEIGHT = 0.05
# Errors below this are mostly the CT's noise, and pull less than in proportion until the finish.
_NOISE_HU, _FINISHING_NOISE_HU = 25, 8
_OUTPUT_UNITS = {Output.LOG_SPREAD: 2, Output.BONE_LOGIT: 4, Output.BODY_LOGIT: 4}


@contextmanager
def workers() -> Iterator[Executor]:
    """A thread for each shard of a batch, among which PyTorch's cores are divided for the while.

    Two cores gain little by sharing one small convolution, and lose much on a busy machine.
    """
    threads = torch.get_num_threads()
    each = max(threads // _SHARDS, 1)
    torch.set_num_threads(each)
    try:
        with (
            torch.backends.cudnn.flags(enabled=True, deterministic=True),
            ThreadPoolExecutor(min(threads, _SHARDS), initializer=torch.set_num_threads, initargs=(each,)) as pool,
        ):
            yield pool
    finally:
        torch.set_num_threads(threads)


class Learner:
    """All chance comes from the seed and the step's number, so a resumed run is the same run."""

    def __init__(self, contrasts: int, seed: int, pool: Executor) -> None:
        self._seed, self._pool = seed, pool
        self._device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        random = np.random.default_rng(seed)
        self._weights = []
        for shape, gain in layers(contrasts):
            kernel = random.normal(0, gain * np.sqrt(2 / np.prod(shape[1:])), shape)
            self._weights += [
                self._tensor(kernel).contiguous(memory_format=torch.channels_last).requires_grad_(),
                self._tensor(np.zeros(shape[0])).requires_grad_(),
            ]
        self._units = self._tensor(np.repeat([_OUTPUT_UNITS.get(output, 1) for output in Output], FOLD**2))
        self._optimisers = list(map(Optimiser, self._weights, mirror_orders(contrasts)))
        self._averages = [weight.detach().clone() for weight in self._weights]

    def learn(self, examples: Sequence[Example], trained_mm: np.ndarray, step: int, done: float) -> float:
        """One step, `done` of the way through training. Gives the patches' mean absolute error in HU."""
        finishing = done > 1 - _FINISHING_SHARE

        def differentiate(shard: int) -> tuple[Sequence[torch.Tensor], float]:
            random = np.random.default_rng([self._seed, 1 + step, shard])
            mr, targets = draw_patches(examples, trained_mm, _PATCHES_IN_SHARD, finishing, random)
            outputs = unet(TorchOperations(self._scaled(self._weights), random), mr.to(self._device))
            loss, error = _loss(outputs, targets.to(self._device), _FINISHING_NOISE_HU if finishing else _NOISE_HU)
            return torch.autograd.grad(loss, self._weights), HU_UNIT * error.item()

        gradients, errors = zip(*self._pool.map(differentiate, range(_SHARDS)), strict=True)
        rate = min((1 + step) / _WARM_UP_STEPS, 1) * min((1 - done) / _COOLING_SHARE, 1)

        def update(n: int) -> None:
            self._optimisers[n].step(sum(shard[n] for shard in gradients), step, rate)
            # The average reaches back over about a twentieth of the steps so far.
            self._averages[n].lerp_(self._weights[n].detach(), 20 / (20 + step))

        list(self._pool.map(update, range(len(self._weights))))
        return sum(errors) / _SHARDS

    def weights(self) -> list[np.ndarray]:
        return [average.cpu().numpy() for average in self._scaled(self._averages)]

    def state(self) -> dict[str, np.ndarray]:
        return {name: tensor.detach().cpu().numpy() for name, tensor in self._named().items()}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        for name, tensor in self._named().items():
            tensor.detach().copy_(self._tensor(state[name]))

    def _scaled(self, weights: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        """Logits must grow far larger than the other outputs, so their layer is learnt in larger units."""
        *others, kernel, bias = weights
        return [*others, kernel * self._units[:, None, None, None], bias * self._units]

    def _named(self) -> dict[str, torch.Tensor]:
        moments = [tensor for optimiser in self._optimisers for tensor in optimiser.state()]
        return {f"tensor{n}": tensor for n, tensor in enumerate([*self._weights, *self._averages, *moments])}

    def _tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.tensor(array, dtype=torch.float32, device=self._device)


def _loss(outputs: torch.Tensor, targets: torch.Tensor, noise_hu: float) -> tuple[torch.Tensor, torch.Tensor]:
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
    voxelwise = (
        (error**2 + (noise_hu / HU_UNIT) ** 2).sqrt() + 0.1 * if_known + 0.05 * spread + _BONE_WEIGHT * bone_entropy
    )
    return (voxelwise * weight).sum() + _DICE_WEIGHT * (1 - dice) + 0.1 * body_entropy, (error.detach() * weight).sum()


class TorchOperations:
    """With no `random`, nothing is dropped."""

    def __init__(self, weights: Iterable[torch.Tensor], random: np.random.Generator | None = None) -> None:
        self._weights, self._random = iter(weights), random

    def conv(self, x: torch.Tensor, channels: int, size: int = 3, stride: int = 1, gain: float = 1.0) -> torch.Tensor:
        return functional.conv2d(x, next(self._weights), next(self._weights), stride, padding(size, stride))

    def relu(self, x: torch.Tensor) -> torch.Tensor:
        return x.relu_()

    def add(self, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        return x + y

    def thin(self, x: torch.Tensor) -> torch.Tensor:
        if self._random is None:
            return x
        return x * x.new_tensor((self._random.random((*x.shape[:2], 1, 1)) > _DROPOUT) / (1 - _DROPOUT))

    def enlarge(self, x: torch.Tensor) -> torch.Tensor:
        return functional.interpolate(x, scale_factor=2.0)

    def unfold(self, x: torch.Tensor) -> torch.Tensor:
        return functional.pixel_shuffle(x, FOLD)
