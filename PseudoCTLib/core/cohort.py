"""Patients handed out one at a time, so that memory does not grow with their number."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from PseudoCTLib.core.case import Case
from PseudoCTLib.core.errors import Flag, PseudoCTError


@dataclass(frozen=True)
class Entry:
    """A case that is not in memory yet. `files` and `notes` hold its table's cells, by column."""

    label: str
    load: Callable[[], Case]
    accepted: bool = True
    files: Mapping[str, str] = field(default_factory=dict)
    notes: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Cohort:
    """Cases that share the same contrasts, whose names are `contrasts`."""

    entries: Sequence[Entry]
    contrasts: Sequence[str]

    @classmethod
    def of(cls, cases: Iterable[Case], contrasts: Sequence[str] = ()) -> "Cohort":
        """A cohort of cases that are in memory already."""
        held = list(cases)
        if not held:
            raise PseudoCTError("The cohort has no cases.")
        # `partial`, unlike a lambda, can be sent to another process.
        entries = [Entry(case.label, partial(replace, case)) for case in held]
        return cls(entries, contrasts or [f"MR{n + 1}" for n in range(len(held[0].mr))])

    def accepted(self) -> "Cohort":
        """The cases to train on."""
        entries = [entry for entry in self.entries if entry.accepted]
        if not entries:
            raise PseudoCTError("The cohort has no accepted case to train on.")
        return replace(self, entries=entries)

    def left_out(self) -> list[Flag]:
        labels = [entry.label for entry in self.entries if not entry.accepted]
        return [Flag("not-accepted", f"Case {label}: Left out, as it is not accepted.") for label in labels]

    def __len__(self) -> int:
        return len(self.entries)

    def __iter__(self) -> Iterator[Case]:
        return (entry.load() for entry in self.entries)

    def __getitem__(self, index: int) -> Case:
        return self.entries[index].load()
