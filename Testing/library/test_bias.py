import numpy as np
import pytest

from PseudoCTLib.phantom.cohort import phantom_case
from PseudoCTLib.preprocessing.bias import correct_bias


@pytest.fixture(scope="module")
def scan():
    case = phantom_case(3, shape=(12, 96, 96), contrasts=1)
    return case.mr[0].array.astype(np.float32), case.body.array, case.body.grid.sampling


def test_most_of_an_added_shading_is_removed(scan):
    mr, body, sampling = scan
    k, j, i = np.ix_(*(np.linspace(-1, 1, n) for n in mr.shape))
    shading = np.exp(0.5 * j + 0.25 * i**2 - 0.1 * k)
    left = np.log(correct_bias(mr * shading, body, sampling)[body] / correct_bias(mr, body, sampling)[body])
    assert left.std() < 0.25 * np.log(shading)[body].std()


def test_the_gain_passes_through(scan):
    mr, body, sampling = scan
    assert np.allclose(correct_bias(mr * 1234.5, body, sampling) / 1234.5, correct_bias(mr, body, sampling), rtol=1e-5)


def test_tissues_without_shading_keep_their_contrast():
    mr = np.full((10, 60, 60), 100, np.float32)
    mr[:, :20] = 300
    assert np.allclose(correct_bias(mr, np.ones(mr.shape, bool), (5, 5, 5)), mr, rtol=0.02)


@pytest.mark.parametrize("body", [np.zeros((9, 20, 20), bool), np.ones((9, 20, 20), bool)])
def test_too_little_to_go_on_changes_nothing(body):
    mr = np.random.default_rng(0).uniform(1, 2, body.shape).astype(np.float32)
    assert np.array_equal(correct_bias(mr, body, (1, 1, 1)), mr)
