"""The CT scanner that an exported series names. A planning system picks its density curve by it."""

from dataclasses import dataclass

from PseudoCTLib.core.errors import PseudoCTError


@dataclass(frozen=True)
class Scanner:
    """The defaults name no real scanner, so that no curve is picked by accident."""

    manufacturer: str = "PseudoCT"
    model: str = "PseudoCT"
    station: str = ""
    kvp: float | None = None

    def __post_init__(self) -> None:
        for name, limit in (("manufacturer", 64), ("model", 64), ("station", 16)):
            require_plain_text(getattr(self, name), limit, f"The scanner's {name}")
        if self.kvp is not None and not 10 <= self.kvp <= 1000:
            raise PseudoCTError(f"The scanner's kVp is {self.kvp:g}; give a number from 10 to 1000.")


def require_plain_text(text: str, limit: int, subject: str) -> None:
    """Only ASCII means the same in every character set that the MR may have; a backslash would split the value."""
    if len(text) > limit or not (text.isascii() and text.isprintable()) or "\\" in text:
        raise PseudoCTError(f"{subject} is {text!r}; give at most {limit} ASCII characters, with no backslash.")
