"""The tolerances of a commissioning, as a table that a physicist edits."""

from collections.abc import Mapping
from pathlib import Path

from PseudoCTLib.core.errors import PseudoCTError, naming
from PseudoCTLib.evaluation.verdict import TESTS
from PseudoCTLib.io.tables import column_key, number_in, read_table, write_table

_KEYS = {column_key(key): key for key in TESTS}


def read_tolerances(path: Path) -> dict[str, float]:
    """Columns `test` and `limit`. A test that is not listed keeps its default."""
    limits: dict[str, float] = {}
    with naming(str(path)):
        for line, row in read_table(path, "test"):
            with naming(f"Line {line}"):
                key = _KEYS.get(column_key(row["test"]))
                if key is None or key in limits:
                    raise PseudoCTError(f"{row['test']!r} is unknown or repeated. The tests are {', '.join(TESTS)}.")
                limits[key] = number_in(row, "limit")
                if limits[key] < 0:
                    raise PseudoCTError("A limit holds on both sides of 0, so give it without a sign.")
    return limits


def write_tolerances(limits: Mapping[str, float], path: Path) -> None:
    write_table(
        ({"test": key, "limit": limits.get(key, test.limit), "meaning": test.title} for key, test in TESTS.items()),
        path,
    )
