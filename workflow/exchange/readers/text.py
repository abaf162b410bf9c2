"""Reads the text of files as people paste and save them, and the numbers and dates in it.

Every pattern that a reader applies to a line is anchored or bounded, so that reading stays linear.
"""

import hashlib
import io
import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from functools import cached_property
from itertools import accumulate
from pathlib import Path

import chardet

from ...base.errors import printable

MAX_BYTES = 64 << 20
_BLOCK, _LONGEST_LINE = 1 << 17, 8 << 20

WHOLE = r"-?\d{1,15}"
NUMBER = r"[-+]?(?:\d{1,20}(?:\.\d{0,30})?|\.\d{1,30})(?:[eE][-+]?\d{1,3})?"
UNIT = r"[^\d\s.,][^\s,()]{0,11}"
IN_UTC = "a date without a time zone is in UTC"

_WIDE = [f"utf-{bits}{order}" for bits in (16, 32) for order in ("", "-le", "-be")]
_ENCODINGS = ["utf-8", "utf-8-sig", *_WIDE, "cp1252"]
# Colour codes, also as they look when pasted. Alternatives that start with a literal are quick to find.
_CODE = r"(?:\[[0-9;?]{0,40}[A-Za-z]|\(B)"
_INVISIBLE = re.compile(rf"\x1b{_CODE}|␛{_CODE}|\^\[\[[0-9;]{{0,40}}m|\ufeff|\u200b|\0")
_ODD_SPACE = re.compile(r"[\v\f\x1c-\x1f\x85\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000]")
_CLOCK = r"(?:\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d(?:[.,]\d{1,9})?(?:Z|[+-]\d\d:?\d\d)?"
# `gh run view --log` puts the job and the step before GitHub's time.
_GITHUB = r"(?:(?:[^\t\n]{1,200}+\t){2})?\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{7}Z"
# A table's row may start with its date, which is then no timestamp.
_ZONE = r"[-+]\d[\d:]{0,4}|(?i:[ap]\.?m\.?)|Z|(?:UTC|GMT)[-+\d:]{0,6}|[A-Z]{1,2}[ESD]T"
_REST_OF_A_CELL = rf"(?: (?:{_ZONE})){{0,3}} {{0,99}}+[,;|\t]"
_TIMESTAMP = re.compile(rf"\n(?:\[{_CLOCK}\] ?|(?:{_GITHUB}|{_CLOCK}(?!{_REST_OF_A_CELL}))(?: |(?![^\n])))")
_EXPONENTS = {"": 0, "m": -3, "milli": -3, "u": -6, "micro": -6, "n": -9, "nano": -9}


@dataclass(frozen=True)
class Text:
    """A file's text, without colour codes or CI timestamps. `lines[0]` is line 1 of the file."""

    whole: str

    @classmethod
    def decode(cls, content: bytes) -> "Text":
        return cls(_cleaned(content.decode(_encoding(content), errors="replace")))

    @cached_property
    def lines(self) -> list[str]:
        return self.whole.split("\n")

    def numbered(self) -> Iterator[tuple[int, str]]:
        """Yields each line that is not empty after its number, with its white space made single spaces."""
        return ((number, " ".join(line.split())) for number, line in enumerate(self.lines, 1) if line.strip())


def blocks(content: bytes) -> Iterator[str]:
    """Yields the same text as `Text.decode` in pieces, which takes little memory. Only a huge line is cut."""
    stream = io.TextIOWrapper(io.BytesIO(content), _encoding(content), errors="replace", newline="")
    while block := stream.read(_BLOCK) + stream.readline(_LONGEST_LINE):
        yield _cleaned(block).removesuffix("\n")


def running_count(pattern: str, pieces: Iterable[str]) -> Iterator[int]:
    """Yields, after each piece of a text, how often the pattern has matched so far."""
    return accumulate(len(re.findall(pattern, piece)) for piece in pieces)


def _encoding(content: bytes) -> str:
    if len(content) > MAX_BYTES:
        raise ValueError(f"it is larger than the limit of {MAX_BYTES >> 20} MiB; split it")
    # chardet names no encoding for 8-bit text with many control codes, such as a coloured log.
    return chardet.detect(content, max_bytes=MAX_BYTES, include_encodings=_ENCODINGS)["encoding"] or "cp1252"


def _cleaned(text: str) -> str:
    text = _ODD_SPACE.sub(" ", _INVISIBLE.sub("", text)).replace("−", "-")
    text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    return _TIMESTAMP.sub("\n", f"\n{text}")[1:]


def read_bytes(path: Path) -> bytes:
    """Reads at most one byte past the limit, which is enough to refuse a larger file."""
    with path.open("rb") as file:
        return file.read(MAX_BYTES + 1)


def label(text: object) -> str | None:
    """Turns a name from a file into one short printable line, or into None if it is empty."""
    line = " ".join(printable("" if text is None else str(text)[:1000]).split())
    return unicodedata.normalize("NFC", line)[:200] or None


def hash_mark(text: str, digits: int) -> str:
    """Returns a mark that keeps a name apart from others, once the text that they differ in is cut off."""
    return "~" + hashlib.sha256(ascii(text).encode()).hexdigest()[:digits]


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
    if value and not float(value):
        raise ValueError(f"{number} {unit} is too short for any clock to measure")
    return float(value)


def last_place(number: str) -> float:
    """Returns how much rounding may have changed a printed number: 0.0005 for 0.013."""
    return float(Decimal(5).scaleb(int(Decimal(number).as_tuple().exponent) - 1))


def iso_date(text: object) -> tuple[datetime, tuple[str, ...]]:
    """Returns the date in UTC, and what was assumed. Only ISO 8601 surely tells the day from the month."""
    try:
        # Python takes any character between the day and the time, so 2024-03-01+01:00 would be one o'clock.
        date = datetime.fromisoformat(re.sub(r"^(\d{4}-\d\d-\d\d)(?=[-+])", r"\1T00:00", str(text).strip()))
        return (date.astimezone(UTC), ()) if date.tzinfo else (date.replace(tzinfo=UTC), (IN_UTC,))
    except (ValueError, OverflowError):
        raise ValueError(f"{text!r:.40} is not a date such as 2024-03-01 or 2024-03-01T14:30+01:00") from None
