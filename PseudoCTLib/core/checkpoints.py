"""Where the long fits of one job keep their state, so that the job can be stopped and resumed."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import Self


class Checkpoints:
    """A file for each fit that asks. They stay until the whole job has succeeded, so no finished fold is lost."""

    def __init__(self, path: str | os.PathLike[str] | None) -> None:
        self._path = path
        self._claimed: list[Path] = []

    def claim(self, without: Collection[int]) -> Path | None:
        """The file of the fit that leaves out these cases: the path itself, with a fold's first case appended."""
        if self._path is None:
            return None
        self._claimed.append(Path(f"{self._path}-{min(without) + 1}" if without else self._path))
        return self._claimed[-1]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_details: object) -> None:
        if failure is None:
            for path in self._claimed:
                path.unlink(missing_ok=True)
