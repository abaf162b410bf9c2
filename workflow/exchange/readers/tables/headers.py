"""Finds the header of a table of timings, and says what its columns are."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache

from ....workloads.operators import NAMES, operator
from ..text import MAX_BYTES, unit_exponent

SEPARATORS = ",;\t|"
TIMES = {"time_s": "s", "time_ms": "ms", "time_us": "us", "time_ns": "ns"}
KEYS = {op: operator(op).keys.model_fields.keys() - {"name", "passes"} for op in NAMES}
SHAPE = {key for keys in KEYS.values() for key in keys}
LABELS = ("platform", "name", "engine", "commit")
KNOWN = {*LABELS, *SHAPE, *TIMES, "pass", "device", "threads", "dtype", "date", "gflops"}

_LONGEST_HEADER = 1 << 20
_SYNONYMS = {"precision": "dtype", "transa": "trans_a", "transb": "trans_b"}
# Every header has a cell that ends in the word op or platform. Both have a p, which is quick to search for.
_HEADING = re.compile(
    r"[pP](?:(?<=[oO].)(?<![^\W_]..)|(?i:latform))(?=[ _()\[\]/*#.:\"-]{0,200}+(?:[,;\t|\n]|\Z))"
)


@dataclass(frozen=True)
class Header:
    """The columns under our names for them, and the character between the cells."""

    columns: tuple[str, ...]
    separator: str

    def fault(self, has_machine: bool) -> str | None:
        """Says why no row under this header can be read, or returns None."""
        counts = Counter(each for each in self.columns if each in KNOWN)
        if twice := [each for each, count in counts.items() if count > 1]:
            return f"the column {min(twice)} stands twice"
        if not any(each in TIMES for each in counts):
            return "the header needs a column time_s, time_ms or time_us"
        if "op" not in counts:
            return "the header needs a column op"
        if "platform" not in counts and not has_machine:
            return "the header needs a column platform, or give --machine"
        return None


def split_cells(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    """Yields the cells of each row. A cell may be as large as a file."""
    csv.field_size_limit(MAX_BYTES)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def headers(text: str) -> Iterator[tuple[int, int, Header]]:
    """Yields each header in a text of whole lines, after the offsets at which its line starts and ends."""
    end = 0
    while heading := _HEADING.search(text, end):
        start = text.rfind("\n", 0, heading.start()) + 1
        end = text.find("\n", heading.end())
        end = len(text) if end < 0 else end
        if end - start <= _LONGEST_HEADER and (found := _header(text[start:end])):
            yield start, end, found


@lru_cache(maxsize=16)  # A script that appends to a file may repeat the header above every row.
def _header(line: str) -> Header | None:
    """Reads a line as a header, if it names at least two of platform, op and a time."""
    if not re.search(r"(?i)platform|time", line):
        return None
    for separator in (each for each in SEPARATORS if each in line):
        columns = tuple(map(_column, next(split_cells([line], separator))))
        if ("platform" in columns) + ("op" in columns) + any(each in TIMES for each in columns) >= 2:
            return Header(columns, separator)
    return None


def _column(cell: str) -> str:
    """Turns a heading into a column's name: `Time (µs)` into time_us, and `Trans A` into trans_a."""
    words = re.findall(r"[^\s_()\[\]/*#.:-]+", cell[:1000].lower())
    if len(words) == 2 and words[0] == "time" and (exponent := unit_exponent(words[1])) is not None:
        return list(TIMES)[-exponent // 3]
    return _SYNONYMS.get("_".join(words), "_".join(words))
