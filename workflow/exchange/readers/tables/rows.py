"""Splits a table's lines into rows, and tells results from titles, totals and comments."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from ....workloads.operators import NAMES
from ..reading import Unreadable
from ..text import unit_exponent
from .headers import SEPARATORS, SHAPE, TIMES, Header, split_cells
from .remarks import Remark, quoted
from .spreadsheet import is_placeholder, narrow

_OP = "|".join(name.replace("_", "[-_]") for name in NAMES)
_OP_WORD = re.compile(rf"(?i)(?<![^\W_])(?:{_OP})")
_OP_CELL = re.compile(rf"(?i)(?:^|[{SEPARATORS}])[ \"#]{{0,40}}+(?:{_OP})[ \"]{{0,40}}+(?:[{SEPARATORS}]|$)")
_NUMBER_CELL = re.compile(rf"(?:^|[{SEPARATORS}])[ \"]{{0,40}}+\.?\d")
_TOTAL = r"(?:grand |sub-?)?totals?:?"
_STATISTIC = r"(?:sum|mean|average|median):?"


@dataclass(frozen=True)
class Row:
    """A row that should be a result. `cells` has them all, and `named` has the filled ones by column."""

    line: int
    cells: list[str]
    named: dict[str, str]

    @property
    def op(self) -> str:
        return narrow(self.named.get("op", "")).lower().replace("-", "_")

    @property
    def has_time(self) -> bool:
        return any(re.search(r"\d", self.named.get(column, "")) for column in TIMES)


def rows_above(lines: list[str], header: Header) -> Iterator[Unreadable | Remark]:
    """Reports what looks like a result among the lines above the first header."""
    for number, line in enumerate(lines, 1):
        if _has_result_cells(line) and not line.lstrip().startswith("#"):
            yield Unreadable(f"line {number}", "it stands above the header; move the header to the top")
        elif _mentions_result(line) or (
            header.separator in line and _row(number, _cells_of(line, header), header).has_time
        ):
            yield Remark(number, "above", f"passing over {quoted(line)}, which stands above the header")


def rows_below(lines: list[str], first: int, header: Header) -> Iterator[Row | Unreadable | Remark]:
    """Reads the lines under a header. `first` is the number of the first of them."""
    for index, cells, is_closed in _records(lines, header):
        row, line = _row(first + index, cells, header), lines[index]
        if _is_another_header(row) and not line.lstrip().startswith("#"):
            cause = "gives other columns or units, so the lines up to the next header are left out"
            yield Unreadable(f"line {row.line}", f"{quoted(line)} {cause}; name them like op and time_ms")
            return
        aside = _aside(row)
        if aside == "title" and line.count('"') % 2 and _is_as_wide(line, header):
            yield Unreadable(f"line {row.line}", "a quote is not closed")
        elif aside == "title" and _has_result_cells(line):
            cause = f"its cells do not line up with the header's, which {header.separator!r} separates"
            yield Unreadable(f"line {row.line}", cause)
        elif aside:
            if row.has_time or _mentions_result(line):
                yield Remark(row.line, aside, f"passing over {quoted(line)} as a {aside}")
        elif not is_closed:
            yield Unreadable(f"line {row.line}", "a quote is not closed")
        else:
            yield row


def count_rows(text: str, header: Header) -> int:
    """Counts the lines under a header that `rows_below` surely takes for results, without splitting them."""
    pattern = _sure_row(header)
    return len(pattern.findall(text)) if pattern else 0


@lru_cache(maxsize=16)
def _sure_row(header: Header) -> re.Pattern[str] | None:
    """Matches a line with one of our operators, or a whole row with another operator and a time."""
    if header.fault(has_machine=True):
        return None
    mark = re.escape(header.separator)
    cell = rf'(?> *"(?:[^"\n]++|"")*+")?+[^{mark}\n]*+{mark}'
    to_op = rf'(?:{cell}){{{header.columns.index("op")}}} *+"?+'
    to_time = "|".join(f"(?:{cell}){{{at}}}" for at, each in enumerate(header.columns) if each in TIMES)
    is_whole = rf"(?=(?:{cell}){{{len(header.columns) - 1}}})"
    has_time = rf'(?=(?:{to_time})[ "]*+[-+.]?\d)'
    no_total = r"(?![^\n]*total)"
    no_comment = rf'(?![{mark} ":=-]*+#)'
    # The empty group at the end keeps `findall` from copying the lines.
    return re.compile(rf"(?im)^{no_comment}(?:{to_op}(?:{_OP})|{is_whole}{has_time}{no_total}{to_op}\w)()")


def _records(lines: list[str], header: Header) -> Iterator[tuple[int, list[str], bool]]:
    """Yields each row's index among the lines, its cells, and whether its quotes are closed.

    A quoted cell may go on for several lines. If these look like rows, a stray quote has swallowed them, so
    each is read by itself.
    """
    end = 0

    def feed() -> Iterator[str]:
        nonlocal end
        for line in lines:
            end += 1
            yield f"{line.rstrip(' ')}\n"

    start = 0
    for cells in split_cells(feed(), header.separator):
        if any(_holds_rows(cell, header) for cell in cells if "\n" in cell):
            for index in range(start, end):
                alone = _cells_of(lines[index], header)
                yield index, alone, not any("\n" in cell for cell in alone)
        elif cells:
            yield start, cells, True
        start = end


def _holds_rows(cell: str, header: Header) -> bool:
    """Says whether a cell of several lines looks like rows of the table."""
    lines = cell.split("\n")
    return any(map(_has_result_cells, lines)) or any(_is_as_wide(line, header) for line in lines[1:])


def _is_as_wide(line: str, header: Header) -> bool:
    return line.count(header.separator) >= len(header.columns) - 1


def _cells_of(line: str, header: Header) -> list[str]:
    """Splits one line. A cell whose quote stays open ends in a line break."""
    return next(split_cells([f"{line.rstrip(' ')}\n"], header.separator))


def _row(line: int, cells: list[str], header: Header) -> Row:
    cells = [cell.strip() for cell in cells]
    return Row(
        line, cells, {column: cell for column, cell in zip(header.columns, cells, strict=False) if cell}
    )


def _is_another_header(row: Row) -> bool:
    """Says whether a row without a time names columns, or gives the times below it another unit."""
    if row.has_time or row.op.startswith(NAMES):
        return False
    for column in TIMES.keys() & row.named.keys():
        *_, unit = "", *re.findall(r"[^\s_()\[\]/]+", row.named[column][:100])
        if unit_exponent(unit) not in (None, unit_exponent(TIMES[column])):
            return True
    return len(SHAPE.intersection(map(str.lower, row.cells))) >= 3 or row.op == "op"


def _aside(row: Row) -> str | None:
    """Says whether a row is a comment, a total or a title, which an empty row counts as. A result is none."""
    filled = [cell for cell in row.cells if cell.strip("-:=")]
    if not filled:
        return "title"
    # A spreadsheet's errors, such as #N/A, also start with a hash.
    if filled[0].startswith("#") and not (is_placeholder(filled[0]) and len(filled) > 1):
        return "comment"
    if row.op.startswith(NAMES):
        return None
    if any(re.fullmatch(_TOTAL, cell) for cell in (filled[0].lower(), row.named.get("op", "").lower())):
        return "total"
    if not row.op and re.fullmatch(_STATISTIC, filled[0].lower()):
        return "total"
    return "title" if len(filled) < 3 and not (row.op and row.has_time) else None


def _has_result_cells(line: str) -> bool:
    """Says whether a line, split at any of the separators, has an operator's name and a number as cells."""
    return bool(_NUMBER_CELL.search(line) and _OP_CELL.search(line))


def _mentions_result(line: str) -> bool:
    """Says whether a line has an operator's name and at least two numbers, however they are set apart."""
    return bool(re.search(r"\d[^\d.]++\.?\d", line) and _OP_WORD.search(line))
