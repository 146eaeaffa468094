"""The ONNX graph: a valid model, the function that PyTorch trained, and nothing else."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from PseudoCTLib.core.progress import SILENT
from PseudoCTLib.core.recipe import Recipe
from PseudoCTLib.methods.network.architecture import FOLD, NEIGHBOURS, layers, unet
from PseudoCTLib.methods.network.graph import INPUT, is_our_graph, write_graph
from PseudoCTLib.methods.network.inference import Runner, centred
from PseudoCTLib.methods.network.slices import resize, with_neighbours
from PseudoCTLib.model import train
from PseudoCTLib.phantom.cohort import phantom_cohort


@pytest.fixture(scope="module")
def weights():
    random = np.random.default_rng(0)
    shapes = [shape for kernel, _ in layers(2) for shape in (kernel, kernel[:1])]
    return [random.normal(0, 0.05, shape).astype(np.float32) for shape in shapes]


def test_onnx_runtime_gives_what_pytorch_gives(weights):
    torch, runtime = pytest.importorskip("torch"), pytest.importorskip("onnxruntime")
    from PseudoCTLib.methods.network.learner import TorchOperations

    mr = np.random.default_rng(1).normal(size=(1, 2 * len(NEIGHBOURS), 48, 72)).astype(np.float32)
    expected = unet(TorchOperations(map(torch.tensor, weights)), torch.tensor(mr)).numpy()
    (outputs,) = runtime.InferenceSession(write_graph(weights).tobytes()).run(None, {INPUT: mr})
    np.testing.assert_allclose(outputs, expected, atol=1e-4)


def test_a_trained_network_answers_a_mirrored_slice_with_the_mirrored_answer():
    runtime = pytest.importorskip("onnxruntime")
    pytest.importorskip("torch")
    model = train(phantom_cohort(1, shape=(6, 40, 40)), Recipe(method="network", steps=3))
    session = runtime.InferenceSession(model.parameters["onnx"].tobytes())
    mr = np.random.default_rng(1).normal(size=(1, 2 * len(NEIGHBOURS), 48, 72)).astype(np.float32)
    (outputs,) = session.run(None, {INPUT: mr})
    for axis in (2, 3):
        (mirrored,) = session.run(None, {INPUT: np.flip(mr, axis).copy()})
        np.testing.assert_allclose(np.flip(mirrored, axis), outputs, atol=1e-4)
        assert not np.allclose(mirrored, outputs, atol=1e-2)


def test_the_views_that_are_averaged_lie_on_one_another():
    pytest.importorskip("onnxruntime")
    # Weights that copy each voxel of the middle slice to the first output, through the finest level alone.
    weights = [np.zeros(shape) for kernel, _ in layers(1) for shape in (kernel, kernel[:1])]
    for n, (j, i) in enumerate(np.ndindex(FOLD, FOLD)):
        weights[0][n, NEIGHBOURS.index(0), j + 1, i + 1] = weights[2][n, n, 1, 1] = weights[-2][n, n] = 1
    mr = np.random.default_rng(0).uniform(0.5, 1, (3, 1, 31, 50)).astype(np.float32)
    outputs = Runner(write_graph(weights), np.ones(3)).run(mr.__getitem__, (3, 31, 50), (1, 1, 1), range(3), SILENT)
    np.testing.assert_allclose(outputs[0], centred(mr[:, 0]), atol=1e-5)


def test_it_is_valid_onnx(weights):
    onnx = pytest.importorskip("onnx")
    onnx.checker.check_model(write_graph(weights).tobytes(), full_check=True)


@pytest.mark.parametrize("change", ["external data", "custom operator", "other operator"])
def test_a_graph_that_does_anything_else_is_not_ours(weights, change):
    onnx = pytest.importorskip("onnx")
    model = onnx.load_from_string(write_graph(weights).tobytes())
    assert is_our_graph(np.frombuffer(model.SerializeToString(), np.uint8), 2)
    if change == "external data":
        onnx.external_data_helper.set_external_data(model.graph.initializer[0], "weights.bin")
    elif change == "custom operator":
        model.graph.node[1].domain = "elsewhere"
    else:
        model.graph.node[1].op_type = "Tanh"
    assert not is_our_graph(np.frombuffer(model.SerializeToString(), np.uint8), 2)


def test_other_contrasts_or_a_weight_that_is_no_number_are_not_ours(weights):
    assert not is_our_graph(write_graph(weights), 1)
    assert not is_our_graph(write_graph([*weights[:-1], weights[-1] * np.nan]), 2)


@given(st.integers(20, 90), st.integers(20, 90))
def test_resizing_moves_nothing(old, new):
    def ramp(n):
        return np.tile((np.arange(n, dtype=np.float32) + 0.5) / n, (3, 1))

    np.testing.assert_allclose(resize(ramp(old), (5, new))[0, 3:-3], ramp(new)[0, 3:-3], atol=0.1 / old)


def test_neighbours_are_interpolated_and_the_end_slices_repeat():
    planes = with_neighbours(lambda k: np.full((1, 1, 1), k), 9, 1, 1.5)
    assert planes.ravel().tolist() == np.clip(1 + 1.5 * np.array(NEIGHBOURS), 0, 8).tolist()
