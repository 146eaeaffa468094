from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.polynomial.chebyshev import chebval2d, chebvander2d

from PseudoCTLib import Case, Cohort, Grid, PseudoCTError, Recipe, Volume, train
from PseudoCTLib.methods import chebyshev
from PseudoCTLib.methods.bins import fill_empty
from PseudoCTLib.preprocessing.preparation import prepare_case


def dense_fit(values, weights, degree):
    """Plain least squares on the whole design matrix."""
    centres = (np.indices(values.shape).reshape(2, -1) + 0.5) * 2 / len(values) - 1
    kept = np.indices((degree + 1,) * 2).sum(axis=0) <= degree
    root = np.sqrt(weights.ravel())
    design = chebvander2d(*centres, [degree, degree])[:, kept.ravel()] * root[:, None]
    coefficients = np.zeros(kept.shape)
    coefficients[kept] = np.linalg.lstsq(design, values.ravel() * root)[0]
    return coefficients


@pytest.mark.parametrize("filled", [3, 40, 5000])
def test_degree_30_is_within_1_hu_of_a_dense_solve(filled):
    random = np.random.default_rng(filled)
    counts = np.zeros((100, 100))
    # Lopsided: one corner, and counts that span six decades.
    counts[tuple(random.integers(0, 60, (2, filled)))] = np.rint(10 ** random.uniform(0, 6, filled))
    values, weights = fill_empty(counts, counts * random.uniform(-200, 1500, counts.shape), 0.1)
    x = random.uniform(-1, 1, (2, 20_000)).astype(np.float32)
    x[:, :4] = [[-1, -1, 1, 1], [-1, 1, -1, 1]]
    ours = chebyshev.evaluate(chebyshev.fit(values, weights, 30), x)
    expected = chebval2d(*x.astype(float), dense_fit(values, weights, 30))
    assert np.abs(np.clip(ours, -1000, 2000) - np.clip(expected, -1000, 2000)).max() < 0.5


@given(st.integers(0, 2**32 - 1), st.integers(1, 4), st.integers(2, 6), st.floats(0.02, 0.6))
def test_an_empty_bin_averages_all_its_nearest_filled_bins(seed, contrasts, bins, density):
    random = np.random.default_rng(seed)
    counts = random.integers(1, 50, [bins] * contrasts) * (random.random([bins] * contrasts) < density)
    counts.flat[0] = 7
    means = random.uniform(-100, 1000, counts.shape)
    values, weights = fill_empty(counts, counts * means, 0.1)
    places = np.indices(counts.shape).reshape(contrasts, -1).T
    squares = ((places[:, None] - np.argwhere(counts)) ** 2).sum(axis=2)
    nearest = squares == squares.min(axis=1, keepdims=True)
    share = nearest / nearest.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(values.ravel(), share @ means[counts > 0])
    np.testing.assert_allclose(weights.ravel(), share @ counts[counts > 0] * np.where(counts.ravel(), 1, 0.1))


def test_the_paper_recipe_is_the_numbered_steps_done_plainly(patients):
    recipe = Recipe.named("paper", bins=60, degree=12, bony_margin_mm=4.5, soft_margin_mm=5.0)
    *training, new = (prepare_case(case, recipe) for case in patients[:3])
    generated = train(Cohort.of(patients[:2]), recipe).predict(new).ct.array

    def intensities(number, mask):
        return np.array([mr.array[mask] / mr.array[patients[number].body.array].mean() for mr in patients[number].mr])

    top = np.max([intensities(n, case.included).max(axis=1) for n, case in enumerate(training)], axis=0)
    for region in (1, 2, 3):
        masks = [case.included & (case.regions == region) for case in training]
        x = np.hstack([intensities(n, mask) for n, mask in enumerate(masks)])
        hu = np.hstack([case.ct[mask] for case, mask in zip(training, masks, strict=True)])
        scaled = np.minimum(x.T / top, 1)
        counts, sums = (np.histogramdd(scaled, 60, [(0, 1)] * 2, weights=w)[0] for w in (None, hu))
        at = np.clip(2 * intensities(2, new.regions == region) / top[:, None] - 1, -1, 1)
        expected = np.clip(chebval2d(*at, dense_fit(*fill_empty(counts, sums, 0.1), 12)), -1000, 2000)
        assert np.abs(generated[new.regions == region] - expected).max() < 1
    assert (generated[~new.body] == -1000).all()


@pytest.mark.parametrize("method", ["polynomial", "lookup"])
def test_a_known_function_is_learnt_and_held_to_the_hu_limits(method):
    grid = Grid((8, 40, 40))
    mr = np.random.default_rng(0).uniform(10, 100, (2, *grid.shape))
    truth = 40 * mr[0] - 20 * mr[1]
    case = Case("a", [Volume(m, grid) for m in mr], Volume(truth, grid), body=Volume(np.ones(grid.shape), grid))
    recipe = Recipe.named("paper", method=method, regions="none", bins=40, empty_bin_weight=0.001)
    hu = train(Cohort.of([case]), recipe).generate(case).ct.array
    assert (hu.min(), hu.max()) == (-1000, 2000)
    assert np.abs(hu - np.clip(truth, -1000, 2000)).mean() < 10


def test_bulk_density_gives_each_region_its_mean(patients):
    case = replace(patients[0], excluded=None)
    prediction = train(Cohort.of([case]), Recipe.named("paper", method="bulk")).generate(case)
    for region in (1, 2):
        inside = prediction.regions.array == region
        assert np.abs(prediction.ct.array[inside] - case.ct.array[inside].mean()).max() <= 0.51


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"degree": -1}, "degree is -1"), ({"bins": 2.5}, "whole number"), ({"method": "atlas"}, "choose from")],
)
def test_a_recipe_refuses_what_it_cannot_be(changes, message):
    with pytest.raises(PseudoCTError, match=message):
        Recipe(**changes)


@pytest.mark.parametrize(("changes", "message"), [({"degree": 30}, "too high"), ({"bins": 200}, "Use fewer")])
def test_a_fit_too_large_is_refused_before_any_case_is_read(changes, message):
    with pytest.raises(PseudoCTError, match=message):
        train(Cohort([], ["a", "b", "c", "d"]), Recipe(**changes))
