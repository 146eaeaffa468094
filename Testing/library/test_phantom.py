import pickle
from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from PseudoCTLib.core import morphology
from PseudoCTLib.core.cohort import Cohort
from PseudoCTLib.core.errors import Cancelled, PseudoCTError
from PseudoCTLib.core.progress import Progress
from PseudoCTLib.core.recipe import Recipe
from PseudoCTLib.evaluation.cross_validation import cross_validate
from PseudoCTLib.io.cohorts import load_cohort
from PseudoCTLib.phantom.cohort import phantom_case, phantom_cohort, true_displacement
from PseudoCTLib.phantom.deformation import points_of

TINY = (12, 64, 64)


@pytest.fixture(scope="module")
def case():
    return phantom_case(contrasts=4)


def volume_cm3(mask):
    return mask.array.sum() * mask.grid.voxel_mm3 / 1000


def test_a_number_and_a_seed_fix_the_patient():
    one, again, other = (phantom_case(1, seed, TINY) for seed in (5, 5, 6))
    assert np.array_equal(one.mr[1].array, again.mr[1].array)
    assert np.array_equal(one.ct.array, again.ct.array)
    assert not np.array_equal(one.bone.array, other.bone.array)


def test_the_patient_is_the_same_on_any_grid_and_with_any_contrasts(case):
    assert volume_cm3(phantom_case(shape=TINY).body) == pytest.approx(volume_cm3(case.body), rel=0.01)
    single = phantom_case(contrasts=1)
    assert np.array_equal(single.mr[0].array, case.mr[0].array)
    assert np.array_equal(single.ct.array, case.ct.array)


def test_patients_differ_in_size_and_all_fit_the_field_of_view():
    cases = list(phantom_cohort(20, shape=TINY))
    sizes = [volume_cm3(each.body) for each in cases]
    assert max(sizes) > 1.2 * min(sizes)
    for each in cases:
        assert not each.body.array[:, [0, -1]].any()
        assert not each.body.array[:, :, [0, -1]].any()
        assert all(mask.array.any() and not (mask.array & ~each.body.array).any() for mask in each.masks.values())


def test_left_is_unlike_right(case):
    bone, target = case.bone.array, case.target.array
    assert (bone & bone[..., ::-1]).sum() < 0.85 * bone.sum()
    assert points_of(case.ct.grid)[target][:, 0].mean() > 2  # the uterus leans to the left


def test_tissues_look_as_they_do_on_a_scanner(case):
    t1, t2, _, stir = (mr.array for mr in case.mr)
    ct, sampling = case.ct.array, case.ct.grid.sampling
    soft = case.body.array & ~case.bone.array & ~case.excluded.array & ~case.target.array
    fat, muscle = (morphology.shrink(soft & (np.abs(ct - hu) < 60), sampling, 3) for hu in (-105, 50))
    urine = morphology.shrink(case.bladder.array & ~case.excluded.array, sampling, 6)
    assert t1[fat].mean() > 2 * t1[muscle].mean() > 3 * t1[urine].mean()
    assert t2[urine].mean() > t2[fat].mean() > 3 * t2[muscle].mean()
    assert stir[fat].mean() < 0.5 * stir[muscle].mean()
    marrow = morphology.shrink(case.bone.array, sampling, 5)
    assert 100 < ct[marrow].mean() < 350 < 700 < np.percentile(ct[case.bone.array], 95)
    assert (ct[case.bowel.array] < -800).any()


def test_noise_in_air_is_rayleigh(case):
    air = case.mr[0].array[~morphology.grow(case.body.array, case.ct.grid.sampling, 10)]
    assert air.mean() / air.std() == pytest.approx(np.sqrt(np.pi / (4 - np.pi)), rel=0.02)


def test_gas_is_elsewhere_on_the_ct_and_is_excluded(case):
    deep = morphology.shrink(case.body.array, case.ct.grid.sampling, 10)
    gas = deep & (case.ct.array < -700)
    assert case.excluded.array[gas].all()
    assert np.mean(case.mr[2].array[gas] > 0.3 * case.mr[2].array[deep].mean()) > 0.3


def test_the_true_displacement_brings_the_deformed_ct_back():
    shape = (20, 96, 96)
    still, moved = phantom_case(2, 1, shape), phantom_case(2, 1, shape, deformed=True)
    assert np.array_equal(still.bone.array[1:-1], moved.bone.array[1:-1])
    assert moved.ct.array[:, -12:].max() > -500  # the couch
    points, field = points_of(still.ct.grid)[still.body.array], true_displacement(2, 1, shape)[still.body.array]
    assert 8 < np.linalg.norm(field, axis=1).mean() < 25

    def error(displacement):
        indices = moved.ct.grid.to_ijk(points + displacement).T[::-1]
        return np.abs(
            ndimage.map_coordinates(moved.ct.array, indices, order=1) - still.ct.array[still.body.array]
        ).mean()

    assert error(field) < 0.5 * error(0)
    assert all(error(field) < error(field + nudge) for nudge in (*np.eye(3), *-np.eye(3)))


def test_two_contrasts_beat_either_and_none_is_exact():
    cases = list(phantom_cohort(3, shape=(20, 160, 160)))

    def mae(*contrasts):
        cohort = Cohort.of(replace(each, mr=[each.mr[n] for n in contrasts]) for each in cases)
        return np.mean([held.scores.mae for held in cross_validate(cohort, Recipe.named("paper"))])

    assert 18 < mae(0, 1) < min(mae(0), mae(1)) - 1 < 45


def test_a_cohort_can_be_sent_to_another_process():
    cohort = pickle.loads(pickle.dumps(phantom_cohort(2, shape=TINY, contrasts=3)))
    assert cohort.contrasts == ("T1", "T2", "PD")
    assert [each.label for each in cohort] == [entry.label for entry in cohort.entries]


def test_drawing_can_be_stopped():
    progress = Progress(lambda *_: progress.cancel())
    with pytest.raises(Cancelled):
        phantom_case(shape=TINY, progress=progress)


def test_the_command_writes_a_cohort_that_loads(pseudoct, tmp_path):
    pseudoct("phantom", "-o", tmp_path / "ö", "--cases", 2, "--seed", 3, "--size", 64, 48, 12, "--deformed")
    cohort = load_cohort(tmp_path / "ö")
    assert tuple(cohort.contrasts) == ("T1", "T2")
    written, drawn = cohort[1], phantom_case(1, 3, (12, 48, 64), deformed=True)
    assert written.ct.grid.matches(drawn.ct.grid)
    assert np.array_equal(written.mr[1].array, drawn.mr[1].array)
    assert written.masks.keys() == drawn.masks.keys()


@pytest.mark.parametrize("options", ["--cases 0", "--seed -1", "--contrasts 5", "--size 8 8 8", "--size 999 999 999"])
def test_impossible_phantoms_are_refused_and_nothing_is_written(pseudoct, tmp_path, options):
    assert "phantom" in pseudoct("phantom", "-o", tmp_path / "out", *options.split(), refused=True).output
    assert not list(tmp_path.iterdir())


def test_a_negative_number_is_refused():
    with pytest.raises(PseudoCTError, match="negative"):
        true_displacement(-1)
