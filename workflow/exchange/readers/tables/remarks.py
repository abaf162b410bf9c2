"""Gathers the messages about a table's rows, so that a fault in a thousand rows is one message."""

from collections.abc import Iterator
from dataclasses import dataclass

from ..reading import Note

_LINES_LISTED = 5
_CHARACTERS_SHOWN = 60


@dataclass(frozen=True)
class Remark:
    """Something about one line. Of the remarks with the same `kind`, only the first is printed in full."""

    line: int
    kind: str
    text: str


def quoted(cell: str) -> str:
    """Quotes a cell or a line for a message, and shortens a long one."""
    if len(cell) <= _CHARACTERS_SHOWN:
        return repr(cell)
    return f"{cell[:_CHARACTERS_SHOWN]!r}... ({len(cell):,} characters)"


def summarise(remarks: list[Remark]) -> Iterator[Note]:
    """Yields a note for each kind of remark, which lists the other lines that have it."""
    kinds: dict[str, list[Remark]] = {}
    for remark in remarks:
        kinds.setdefault(remark.kind, []).append(remark)
    for first, *others in kinds.values():
        lines = ", ".join(str(each.line) for each in others[:_LINES_LISTED])
        if len(others) > _LINES_LISTED:
            lines += f" and {len(others) - _LINES_LISTED:,} more"
        likewise = f" (likewise line{'s' * (len(others) > 1)} {lines})" if others else ""
        yield Note(f"line {first.line}: {first.text}{likewise}")
