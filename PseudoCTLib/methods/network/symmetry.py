"""Weights that answer a mirrored slice with the mirrored answer.

Such a network learns from each patch what another would from its four mirror images, at no further cost. Of every
twelve hidden channels, four are their own mirror image, and the others swap places within two groups of four.
"""

import numpy as np

from PseudoCTLib.methods.network.architecture import FOLD, layers


def mirror_orders(contrasts: int) -> list[np.ndarray]:
    """For each weight, `[axis, entry]`: which entry each must equal, for mirrors along j and along i.

    A kernel's entries are counted with its input channels last.
    """
    shapes, orders = [shape for shape, _ in layers(contrasts)], []
    for number, (outputs, inputs, rows, columns) in enumerate(shapes):
        entries = np.arange(outputs * rows * columns * inputs).reshape(outputs, rows, columns, inputs)
        kernel, bias = [], []
        for axis in (1, 2):
            given = _folded(outputs, axis) if number == len(shapes) - 1 else _hidden(outputs, axis)
            taken = _hidden(inputs, axis) if number else np.arange(inputs)
            kernel.append(np.flip(entries[given][..., taken], axis).ravel())
            bias.append(given)
        orders += [np.stack(kernel), np.stack(bias)]
    return orders


def _hidden(channels: int, axis: int) -> np.ndarray:
    each = np.arange(channels)
    return np.where(each % 12 < 4, each, each ^ axis)


def _folded(channels: int, axis: int) -> np.ndarray:
    return np.flip(np.arange(channels).reshape(-1, FOLD, FOLD), axis).ravel()
