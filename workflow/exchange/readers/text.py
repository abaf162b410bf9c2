"""Reads the text of files as people paste and save them, and the numbers and dates in it.

Every pattern that a reader applies to a line is anchored or bounded, so that reading stays linear.
"""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from functools import cached_property
from pathlib import Path

import chardet

from ...base.errors import printable

MAX_BYTES = 64 << 20

WHOLE = r"-?\d{1,15}"
NUMBER = r"[-+]?(?:\d{1,20}(?:\.\d{0,30})?|\.\d{1,30})(?:[eE][-+]?\d{1,3})?"
UNIT = r"[^\d\s.,][^\s,()]{0,11}"
IN_UTC = "a date without a time zone is in UTC"

_WIDE = [f"utf-{bits}{order}" for bits in (16, 32) for order in ("", "-le", "-be")]
_ENCODINGS = ["utf-8", "utf-8-sig", *_WIDE, "cp1252"]
_INVISIBLE = re.compile(r"[\x1b␛](?:\[[0-9;?]{0,40}[A-Za-z]|\(B)|\^\[\[[0-9;]{0,40}m|[\ufeff\u200b\0]")
_CLOCK = r"(?:\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d(?:[.,]\d{1,9})?(?:Z|[+-]\d\d:?\d\d)?"
# `gh run view --log` puts the job and the step before the time.
_TIMESTAMP = re.compile(rf"(?:(?:[^\t]{{1,200}}\t){{2}}(?=\d{{4}}-))?(?:\[{_CLOCK}\] ?|{_CLOCK}(?: |$))")
_EXPONENTS = {"": 0, "m": -3, "milli": -3, "u": -6, "micro": -6, "n": -9, "nano": -9}


@dataclass(frozen=True)
class Text:
    """A file's lines, without colour codes or CI timestamps. `lines[0]` is line 1 of the file."""

    lines: list[str]

    @classmethod
    def decode(cls, content: bytes) -> "Text":
        if len(content) > MAX_BYTES:
            raise ValueError(f"it is larger than the limit of {MAX_BYTES >> 20} MiB; split it")
        # chardet names no encoding for 8-bit text with many control codes, such as a coloured log.
        encoding = chardet.detect(content, max_bytes=MAX_BYTES, include_encodings=_ENCODINGS)["encoding"]
        text = content.decode(encoding or "cp1252", errors="replace")
        text = re.sub(r"[^\S\t\r\n ]", " ", _INVISIBLE.sub("", text)).replace("−", "-")
        lines = re.split(r"\r{0,2}\n|\r", text)
        return cls([line[stamp.end() :] if (stamp := _TIMESTAMP.match(line)) else line for line in lines])

    @cached_property
    def whole(self) -> str:
        return "\n".join(self.lines)

    def numbered(self) -> Iterator[tuple[int, str]]:
        """Yields each line that is not empty after its number, with its white space made single spaces."""
        return ((number, " ".join(line.split())) for number, line in enumerate(self.lines, 1) if line.strip())


def read_bytes(path: Path) -> bytes:
    """Reads at most one byte past the limit, which is enough to refuse a larger file."""
    with path.open("rb") as file:
        return file.read(MAX_BYTES + 1)


def label(text: object) -> str | None:
    """Turns a name from a file into one short printable line, or into None if it is empty."""
    line = " ".join(printable("" if text is None else str(text)[:1000]).split())
    return unicodedata.normalize("NFC", line)[:200] or None


def unit_exponent(unit: str) -> int | None:
    """Returns a time unit's power of ten. Any prefix outside ASCII is a µ, however it was garbled."""
    if match := re.fullmatch(r"(.*?)s(?:ec(?:ond)?s?)?", unit.lower()):
        prefix = match[1]
        return -6 if not prefix.isascii() or set(prefix) == {"?"} else _EXPONENTS.get(prefix)
    return None


def seconds(number: str | float, unit: str = "s") -> float:
    """Converts a time to seconds. It scales in decimal, so that 0.058 ms and 58 µs give the same float."""
    if (exponent := unit_exponent(unit)) is None:
        raise ValueError(f"{unit!r:.40} is not a unit of time")
    if not re.fullmatch(NUMBER, str(number)) or abs(value := Decimal(str(number)).scaleb(exponent)) > 10**9:
        raise ValueError(f"{number!r:.40} is not a time")
    return float(value)


def last_place(number: str) -> float:
    """Returns how much rounding may have changed a printed number: 0.0005 for 0.013."""
    return float(Decimal(5).scaleb(int(Decimal(number).as_tuple().exponent) - 1))


def iso_date(text: object) -> tuple[datetime, tuple[str, ...]]:
    """Returns the date in UTC, and what was assumed. Only ISO 8601 surely tells the day from the month."""
    try:
        date = datetime.fromisoformat(str(text).strip())
        return (date.astimezone(UTC), ()) if date.tzinfo else (date.replace(tzinfo=UTC), (IN_UTC,))
    except (ValueError, OverflowError):
        raise ValueError(f"{text!r:.40} is not a date such as 2024-03-01 or 2024-03-01T14:30+01:00") from None
