"""The state of a training run in a file of plain arrays, so that it can be stopped and resumed."""

import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from PseudoCTLib.core.errors import PseudoCTError


@dataclass(frozen=True)
class StateFile:
    """`identity` is a digest of all that decides the run. With no `path`, nothing is kept."""

    path: Path | None
    identity: str

    def load(self, like: Mapping[str, np.ndarray]) -> Mapping[str, np.ndarray]:
        """The arrays that were saved, or `like` itself where there is no file yet."""
        if self.path is None or not self.path.exists():
            return like
        try:
            with self.path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as saved:
                if str(saved["identity"]) != self.identity:
                    raise PseudoCTError(
                        f"{self.path} is the checkpoint of other cases, settings or another version."
                        " Resume it with those, or delete it to start afresh."
                    )
                state = {name: saved[name] for name in like}
            if any((state[name].shape, state[name].dtype) != (a.shape, a.dtype) for name, a in like.items()):
                raise ValueError
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise PseudoCTError(f"{self.path} is damaged or is no checkpoint. Delete it, or name another.") from error
        return state

    def save(self, state: Mapping[str, np.ndarray]) -> None:
        if self.path is None:
            return
        partial = self.path.with_name(f".partial-{self.path.name}")
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            try:
                with partial.open("wb") as file:
                    np.savez(file, allow_pickle=False, identity=self.identity, **state)
                partial.replace(self.path)
            finally:
                partial.unlink(missing_ok=True)
        except OSError as error:
            raise PseudoCTError(f"Cannot write the checkpoint {self.path}: {error.strerror or error}.") from error
