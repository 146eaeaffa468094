"""The network as an ONNX graph.

The bytes are written here, field by field, rather than by an exporter. So they hold nothing but the layers and
their weights, and a graph from a file is checked by comparing it with ours, before any parser sees it.
"""

from collections.abc import Sequence

import numpy as np

from PseudoCTLib.methods.network.architecture import FOLD, Output, layers, padding, unet

INPUT = "mr"
_IR_VERSION, _OPSET = 8, 17
_FLOAT = 1
_ATTRIBUTE_INT, _ATTRIBUTE_STRING, _ATTRIBUTE_INTS = 2, 3, 7


def write_graph(weights: Sequence[np.ndarray]) -> np.ndarray:
    """An ONNX model's bytes, as uint8. The numbers of the fields are those of onnx.proto."""
    writer = _Writer(weights)
    output = unet(writer, INPUT)
    graph = b"".join(
        [
            *(_field(1, node) for node in writer.nodes),
            _field(2, "PseudoCT"),
            *(_field(5, tensor) for tensor in writer.tensors),
            _field(11, _image(INPUT, weights[0].shape[1])),
            _field(12, _image(output, len(Output))),
        ]
    )
    return np.frombuffer(_field(1, _IR_VERSION) + _field(7, graph) + _field(8, _field(2, _OPSET)), np.uint8)


def is_our_graph(graph: np.ndarray, contrasts: int) -> bool:
    """Whether `write_graph` gives these very bytes for some finite weights."""
    shapes = [shape for kernel, _ in layers(contrasts) for shape in (kernel, kernel[:1])]
    # The weights lie where a graph of weights with no bit set differs from one with every bit set.
    clear, full = (write_graph([np.full(s, bits, np.int32).view(np.float32) for s in shapes]) for bits in (0, -1))
    fixed = clear == full
    return (
        graph.dtype == np.uint8
        and graph.shape == clear.shape
        and np.array_equal(graph[fixed], clear[fixed])
        and bool(np.isfinite(graph[~fixed].view("<f4")).all())
    )


class _Writer:
    """Runs the network on the names of its values, and keeps the nodes and tensors that it passes."""

    def __init__(self, weights: Sequence[np.ndarray]) -> None:
        self._weights = iter(weights)
        self.nodes: list[bytes] = []
        self.tensors: list[bytes] = []

    def conv(self, x: str, channels: int, size: int = 3, stride: int = 1, gain: float = 1.0) -> str:
        kernel, bias = self._tensor(next(self._weights)), self._tensor(next(self._weights))
        return self._node("Conv", x, kernel, bias, strides=[stride] * 2, pads=[padding(size, stride)] * 4)

    def relu(self, x: str) -> str:
        return self._node("Relu", x)

    def add(self, x: str, y: str) -> str:
        return self._node("Add", x, y)

    def thin(self, x: str) -> str:
        return x

    def enlarge(self, x: str) -> str:
        scales = self._tensor(np.array([1, 1, 2, 2]))
        return self._node("Resize", x, "", scales, coordinate_transformation_mode="asymmetric", nearest_mode="floor")

    def unfold(self, x: str) -> str:
        return self._node("DepthToSpace", x, blocksize=FOLD, mode="CRD")

    def _tensor(self, array: np.ndarray) -> str:
        name = f"weight{len(self.tensors)}"
        data = array.astype("<f4").tobytes()
        self.tensors.append(_field(1, *array.shape) + _field(2, _FLOAT) + _field(8, name) + _field(9, data))
        return name

    def _node(self, operator: str, *inputs: str, **attributes: int | str | list[int]) -> str:
        name = f"value{len(self.nodes)}"
        settings = (_field(1, key) + _attribute(value) for key, value in attributes.items())
        self.nodes.append(_field(1, *inputs) + _field(2, name) + _field(4, operator) + _field(5, *settings))
        return name


def _attribute(value: int | str | list[int]) -> bytes:
    if isinstance(value, list):
        return _field(8, *value) + _field(20, _ATTRIBUTE_INTS)
    if isinstance(value, str):
        return _field(4, value) + _field(20, _ATTRIBUTE_STRING)
    return _field(3, value) + _field(20, _ATTRIBUTE_INT)


def _image(name: str, channels: int) -> bytes:
    shape = _field(1, _field(2, "batch"), _field(1, channels), _field(2, "rows"), _field(2, "columns"))
    return _field(1, name) + _field(2, _field(1, _field(1, _FLOAT) + _field(2, shape)))


def _field(number: int, *values: int | str | bytes) -> bytes:
    """A protocol buffer's field, repeated for each value."""
    parts = []
    for value in values:
        if isinstance(value, int):
            parts += [_varint(number << 3), _varint(value)]
        else:
            data = value.encode() if isinstance(value, str) else value
            parts += [_varint(number << 3 | 2), _varint(len(data)), data]
    return b"".join(parts)


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)
