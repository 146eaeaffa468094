"""The U-Net, written once for both PyTorch and ONNX.

All its work is at a third of the in-plane resolution or less, where a CPU's convolutions are efficient; the last
layer gives 3 x 3 voxels for each of its own. It has no normalisation layer, so it is the same function in
training on patches and in use on whole slices.
"""

from enum import IntEnum
from typing import Protocol, TypeVar

T = TypeVar("T")

# The slices that it sees, in steps of the training cohort's slice spacing.
NEIGHBOURS = (-4, -2, -1, 0, 1, 2, 4)
WIDTHS = (48, 64, 80, 96)
# Voxels along a side of one pixel of the finest level.
FOLD = 3
# An image's sides must be multiples of this.
STRIDE = FOLD * 2 ** (len(WIDTHS) - 1)
HU_UNIT = 250.0


class Output(IntEnum):
    """The output channels. CT numbers are in units of `HU_UNIT`."""

    HU = 0
    HU_IF_SOFT = 1
    HU_IF_BONE = 2
    LOG_SPREAD = 3
    BONE_LOGIT = 4
    BODY_LOGIT = 5


class Operations(Protocol[T]):
    """On images `[batch, channel, j, i]`. Each call of `conv` uses the next layer's weights."""

    def conv(self, x: T, channels: int, size: int = 3, stride: int = 1, gain: float = 1.0) -> T:
        """`gain` scales the layer's first weights."""

    def relu(self, x: T) -> T: ...

    def add(self, x: T, y: T) -> T: ...

    def thin(self, x: T) -> T:
        """Dropout of whole channels, in training alone."""

    def enlarge(self, x: T) -> T:
        """Each pixel repeated 2 x 2 times."""

    def unfold(self, x: T) -> T:
        """Each `FOLD` x `FOLD` channels as so many pixels of one."""


def unet(ops: Operations[T], x: T) -> T:
    """From `[batch, neighbour x contrast, j, i]` to `[batch, Output, j, i]`."""
    x = ops.relu(ops.conv(x, WIDTHS[0], size=FOLD + 2, stride=FOLD))
    skips = [x := ops.relu(ops.conv(x, WIDTHS[0]))]
    for width in WIDTHS[1:]:
        x = ops.relu(ops.conv(x, width, size=2, stride=2))
        x = ops.relu(ops.add(x, ops.conv(ops.thin(ops.relu(ops.conv(x, width))), width, gain=0.3)))
        skips.append(x)
    for skip, width in zip(skips[-2::-1], WIDTHS[-2::-1], strict=True):
        x = ops.add(skip, ops.enlarge(ops.conv(x, width, size=1, gain=0.5)))
        x = ops.relu(ops.add(x, ops.conv(x, width, gain=0.5)))
    return ops.unfold(ops.conv(x, FOLD**2 * len(Output), size=1, gain=0.05))


def padding(size: int, stride: int) -> int:
    return (size - stride) // 2


class _Shapes:
    """Runs the network on channel counts alone."""

    def __init__(self) -> None:
        self.layers: list[tuple[tuple[int, ...], float]] = []

    def conv(self, x: int, channels: int, size: int = 3, stride: int = 1, gain: float = 1.0) -> int:
        self.layers.append(((channels, x, size, size), gain))
        return channels

    def relu(self, x: int) -> int:
        return x

    def add(self, x: int, y: int) -> int:
        return x

    thin = enlarge = unfold = relu


def layers(contrasts: int) -> list[tuple[tuple[int, ...], float]]:
    """Each convolution's kernel shape and gain. Weights are listed kernel, bias, kernel, bias, and so on."""
    shapes = _Shapes()
    unet(shapes, len(NEIGHBOURS) * contrasts)
    return shapes.layers
