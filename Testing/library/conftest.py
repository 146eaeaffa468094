import pytest

from PseudoCTLib import Cohort, phantom_cohort, save_model, train
from PseudoCTLib.io.cohorts import write_case, write_cohort_table

SMALL = (12, 80, 96)


@pytest.fixture(scope="session")
def patients():
    """Six small phantom patients. The models below never see the last."""
    return list(phantom_cohort(6, shape=SMALL))


@pytest.fixture(scope="session")
def model(patients):
    return train(Cohort.of(patients[:5], ["T1", "T2"]))


@pytest.fixture(scope="session")
def on_disk(patients, model, tmp_path_factory):
    """A folder with `cohort.csv` of the first three patients, `model.pct`, and the last patient in `new`."""
    folder = tmp_path_factory.mktemp("on disk é")
    write_cohort_table([write_case(case, folder / case.label) for case in patients[:3]], folder / "cohort.csv")
    write_case(patients[-1], folder / "new")
    save_model(model, folder / "model.pct")
    return folder
