from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import settings

from PseudoCTLib.cli.main import main

settings.register_profile("quick", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data():
    """The real data beside the checkout, which is no part of it."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real data are not in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def pseudoct():
    """Run the command line. `refused=True` expects a refusal; a traceback fails either way."""

    def run(*arguments, refused=False):
        result = CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)
        assert (result.exit_code != 0) == refused, result.output
        return result

    return run
