"""A list kept on disk, so that memory does not grow with a cohort."""

import pickle
import tempfile
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from PseudoCTLib.core.errors import PseudoCTError

T = TypeVar("T")


class Spool(Sequence[T]):
    """Its file has no name: nobody else can open it, and the system removes it even after a crash."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 - it lives as long as the spool
        weakref.finalize(self, self._file.close)
        self._offsets: list[int] = []
        self._lock = threading.Lock()

    def append(self, item: T) -> None:
        with self._lock:
            offset = self._file.seek(0, 2)
            try:
                pickle.dump(item, self._file, protocol=5)
                self._file.flush()
            except OSError as error:
                raise PseudoCTError(f"Cannot write to {tempfile.gettempdir()}: {error.strerror}.") from error
            self._offsets.append(offset)

    def __len__(self) -> int:
        return len(self._offsets)

    def __getitem__(self, index: Any) -> Any:
        with self._lock:
            self._file.seek(self._offsets[index])
            return pickle.load(self._file)


class View(Sequence[T]):
    """Some of a sequence's items, each changed as it is handed out."""

    def __init__(self, items: Sequence[T], numbers: Sequence[int], change: Callable[[T], T] = lambda item: item):
        self._items, self._numbers, self._change = items, numbers, change

    def __len__(self) -> int:
        return len(self._numbers)

    def __getitem__(self, index: Any) -> Any:
        return self._change(self._items[self._numbers[index]])
