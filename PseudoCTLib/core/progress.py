"""One object through which long work reports and is cancelled."""

import threading
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
from typing import TypeVar

from PseudoCTLib.core.errors import Cancelled

T = TypeVar("T")


@dataclass(frozen=True)
class Progress:
    """Passes (fraction of the whole job, message) to `listener`, on the thread that does the work.

    `cancel` may be called from any thread; the work then raises `Cancelled` at its next report.
    """

    listener: Callable[[float, str], None] | None = None
    _start: float = 0.0
    _span: float = 1.0
    _stop: threading.Event = field(default_factory=threading.Event)

    def cancel(self) -> None:
        self._stop.set()

    @property
    def cancelled(self) -> bool:
        return self._stop.is_set()

    def check(self) -> None:
        if self.cancelled:
            raise Cancelled("Stopped.")

    def report(self, fraction: float, message: str) -> None:
        self.check()
        if self.listener:
            self.listener(self._start + self._span * fraction, message)

    def part(self, start: float, end: float) -> "Progress":
        """The progress of a step that fills `start`..`end` of this one."""
        return replace(self, _start=self._start + self._span * start, _span=self._span * (end - start))

    def quiet(self) -> "Progress":
        """For work that runs beside other work: it is cancelled with this one but reports nothing."""
        return replace(self, listener=None)

    def steps(self, items: Collection[T], message: str) -> Iterator[tuple[T, "Progress"]]:
        """Each item with its equal share of this progress."""
        for index, item in enumerate(items):
            self.report(index / len(items), f"{message} ({index + 1} of {len(items)})")
            yield item, self.part(index / len(items), (index + 1) / len(items))

    def __reduce__(self) -> tuple[type, tuple[()]]:
        # A worker in another process cannot reach the listener, so it gets a silent progress.
        return Progress, ()


class _Silent(Progress):
    def cancel(self) -> None:
        raise TypeError("The shared default cannot be cancelled; pass a Progress of your own.")


SILENT: Progress = _Silent()
