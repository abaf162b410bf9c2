"""A table with a row per timing: `platform`, `op`, the shape's columns and a time."""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise

from ....base.errors import unknown
from ..reading import Found, Hints, Note, Result, Unreadable, attempt
from ..text import Text
from .cells import RowReader, split_unit
from .dates import read_dates
from .headers import KNOWN, TIMES, Header, headers
from .remarks import Remark, quoted, summarise
from .rows import Row, count_rows, rows_above, rows_below
from .spreadsheet import Numbers

_COLUMNS_NAMED = 20
_REST_OF_A_NUMBER = re.compile(r"0*+[1-9]\d*+|\d{3}\.\d+")


def is_in(text: Text) -> bool:
    """Says whether any line of the text is the header of a table."""
    return any(headers(text.whole))


def tally(blocks: Iterable[str]) -> Iterator[int]:
    """Yields, after each block of lines, how many rows of results the text has had so far."""
    count, header = 0, None
    for block in blocks:
        done = 0
        for start, end, following in headers(block):
            count += count_rows(block[done:start], header) if header else 0
            done, header = end, following
        count += count_rows(block[done:], header) if header else 0
        yield count


def read(text: Text, hints: Hints) -> Iterator[Found]:
    """Reads a table from each header on, so that files may be joined."""
    remarks: list[Remark] = []
    for found in _tables(text, hints):
        if isinstance(found, Remark):
            remarks.append(found)
        else:
            yield found
    yield from summarise(remarks)


def _tables(text: Text, hints: Hints) -> Iterator[Found | Remark]:
    tables = list(_numbered_headers(text.whole))
    for line, header in tables[:1]:
        yield from rows_above(text.lines[: line - 1], header)
    ends = [*(line - 1 for line, _ in tables), len(text.lines)][1:]
    columns: dict[str, None] = {}
    for (line, header), end in zip(tables, ends, strict=True):
        if fault := header.fault(has_machine=bool(hints.machine)):
            yield Unreadable(f"line {line}", fault)
        else:
            columns |= dict.fromkeys(header.columns)
            yield from _table(text.lines[line:end], line + 1, header)
    yield from _unknown_columns([each for each in columns if each and each not in KNOWN])


def _numbered_headers(whole: str) -> Iterator[tuple[int, Header]]:
    line, done = 1, 0
    for start, _, header in headers(whole):
        line, done = line + whole.count("\n", done, start), start
        yield line, header


def _unknown_columns(columns: list[str]) -> Iterator[Note]:
    for each in columns[:_COLUMNS_NAMED]:
        yield Note(f"passing over the {unknown('column', each[:100], sorted(KNOWN)).partition('; the')[0]}")
    if len(columns) > _COLUMNS_NAMED:
        yield Note(f"passing over {len(columns) - _COLUMNS_NAMED:,} more unknown columns")


def _table(lines: list[str], first: int, header: Header) -> Iterator[Found | Remark]:
    """Reads the rows under one header. Together they settle the decimal mark and the order of dates."""
    items = list(rows_below(lines, first, header))
    narrowest = min((len(each.cells) for each in items if isinstance(each, Row)), default=0)
    items = [
        (_overflow(each, header, narrowest) or each) if isinstance(each, Row) else each for each in items
    ]
    rows = [each for each in items if isinstance(each, Row)]
    times = (split_unit(row.named[key])[0] for row in rows for key in TIMES if key in row.named)
    rates = (row.named["gflops"] for row in rows if "gflops" in row.named)
    numbers = Numbers.judge([*times, *rates], header.separator)
    first_lines: dict[str, int] = {}
    for row in (each for each in rows if "date" in each.named):
        first_lines.setdefault(row.named["date"], row.line)
    dates = read_dates(first_lines)
    for item in items:
        if isinstance(item, Row):
            yield from _result(RowReader(item, header.separator, numbers, dates), header)
        else:
            yield item


def _result(reader: RowReader, header: Header) -> Iterator[Found | Remark]:
    found = attempt(reader.result, f"line {reader.row.line}")
    if not isinstance(found, Result):
        yield found
    elif reader.bad and (cause := _shift(reader.row, reader.bad, header)):
        yield Unreadable(found.place, cause)
    else:
        yield found
        yield from reader.remarks


def _overflow(row: Row, header: Header, narrowest: int) -> Unreadable | None:
    """Refuses a row with too many cells. Empty ones pass, unless a decimal comma pushed them out."""
    width = len(header.columns)
    is_pushed = len(row.cells) > max(width, narrowest) and _split_time(row, header)
    if not (is_pushed or any(row.cells[width:])):
        return None
    hint = "; a cell with a comma, such as a decimal comma, needs quotes" * (header.separator == ",")
    return Unreadable(f"line {row.line}", f"it has {len(row.cells)} cells, and the header has {width}{hint}")


def _shift(row: Row, bad: list[str], header: Header) -> str | None:
    """Says why a bad optional cell suggests that the cells are in the wrong columns, or returns None."""
    column, cell = bad[0], quoted(row.named[bad[0]])
    named_width = max(at for at, each in enumerate(header.columns, 1) if each)
    if not named_width <= len(row.cells) <= len(header.columns):
        widths = f"it has {len(row.cells)} cells, and the header has {len(header.columns)}"
        return f"{widths}; since {column} {cell} cannot be read, the cells may be in the wrong columns"
    # A longer number is more likely a date's serial number than the digits after a decimal comma.
    following = _split_time(row, header)
    if following and following in bad and len(row.named[following]) < 5:
        rest = quoted(row.named[following])
        return f"{following} {rest} may be the rest of the time; a decimal comma needs quotes"
    if "date" in bad and header.separator == ",":
        at = header.columns.index("date")
        if re.match(r"(?i)[a-z.]{3,10} \d\d?,\d{4}\b", ",".join(row.cells[at : at + 2])):
            return f"the date {quoted(row.named['date'])} goes on in the next cell; its comma needs quotes"
    return None


def _split_time(row: Row, header: Header) -> str | None:
    """Returns the column after the time, if the two cells could be one number with a comma."""
    if header.separator == ",":
        for (column, whole), (following, rest) in pairwise(zip(header.columns, row.cells, strict=False)):
            if column in TIMES and whole.isdecimal() and _REST_OF_A_NUMBER.fullmatch(rest):
                return following
    return None
