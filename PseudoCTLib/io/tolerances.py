"""The tolerances of a commissioning, as a table that a physicist edits."""

import re
from collections.abc import Mapping
from pathlib import Path

from PseudoCTLib.core.errors import PseudoCTError, naming
from PseudoCTLib.evaluation.verdict import TESTS
from PseudoCTLib.io.tables import column_key, read_table, write_table

_KEYS = {column_key(key): key for key in TESTS}


def read_tolerances(path: Path) -> dict[str, float]:
    """Columns `test` and `limit`. A test that is not listed keeps its default."""
    limits: dict[str, float] = {}
    with naming(str(path)):
        for line, row in read_table(path, "test"):
            key, limit = _KEYS.get(column_key(row["test"])), row.get("limit", "")
            if key is None or key in limits:
                raise PseudoCTError(
                    f"Line {line}: {row['test']!r} is unknown or repeated. The tests are {', '.join(TESTS)}."
                )
            # No limit is in the thousands, so a comma can only be a decimal one.
            if not re.fullmatch(r"\d{0,3}[.,]?\d{1,6}", limit):
                raise PseudoCTError(f"Line {line}: the limit is {limit!r}; give a plain positive number.")
            limits[key] = float(limit.replace(",", "."))
    return limits


def write_tolerances(limits: Mapping[str, float], path: Path) -> None:
    write_table(
        ({"test": key, "limit": limits.get(key, test.limit), "meaning": test.title} for key, test in TESTS.items()),
        path,
    )
