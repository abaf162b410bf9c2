"""A column of dates as spreadsheets write them.

dateutil reads each cell, but it is eager: it fills in a missing part, and swaps the day and the month if only
that makes a date. So a reading counts only if its day, month and year are the cell's numbers, in that order.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone

from dateutil import parser

from ..text import IN_UTC, iso_date
from .spreadsheet import narrow

_LONGEST = 100
_FIRST_YEAR = 1969  # POSIX puts a year of two digits between 1969 and 2068.
_WIDEST_OFFSET_S = 14 * 3600
_FIX = "write the dates like 2024-03-25"
_ORDERS = {"dmy": "the day first", "mdy": "the month first", "ymd": "the year first"}
_CLOCK = re.compile(r"(?i)(?<!\d)\d\d?(?::\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]m)?| ?[ap]m)")
_OFFSET = re.compile(r"(?<!\S)([+-]\d\d?(?::?[0-5]\d)?)(?: [A-Z]{3,5}| \([\w ]+\))?(?!\S)")

_YEAR_LAST = "a date such as 25/03/24 or 25-Mar-24 ends with its year"
_CENTURY = f"a year of two digits is between {_FIRST_YEAR} and {_FIRST_YEAR + 99}"
_COMPACT = "a date of eight digits, such as 20240325, is the year, the month and the day"


@dataclass(frozen=True)
class Dated:
    """A date in UTC, and what was assumed to read it."""

    date: datetime
    assumptions: tuple[str, ...]


@dataclass(frozen=True)
class Undated:
    """Why a cell gives no date. `cause` continues a sentence that starts with the cell's value."""

    cause: str
    is_date: bool = False  # It is a date, but the column does not settle which.


class _Calendar(parser.parserinfo):
    def convertyear(self, year: int, century_specified: bool = False) -> int:
        """Picks the century without a look at today's date, so that a file always gives the same records."""
        return year if century_specified or year > 99 else _FIRST_YEAR + (year - _FIRST_YEAR) % 100


_CALENDAR = _Calendar()


def read_dates(cells: Mapping[str, int]) -> dict[str, Dated | Undated]:
    """Reads a column, given each different cell with the number of its first line."""
    dates: dict[str, Dated | Undated] = {}
    ordered: dict[str, dict[str, Dated]] = {}
    for cell in cells:
        try:
            found = _read(cell)
        except ValueError as error:
            dates[cell] = Undated(str(error))
            continue
        if isinstance(found, Dated):
            dates[cell] = found
        else:
            ordered[cell] = found
    return dates | _settle(ordered, cells)


def _settle(ordered: dict[str, dict[str, Dated]], lines: Mapping[str, int]) -> dict[str, Dated | Undated]:
    """Picks each cell's reading in the order that fits all the cells."""
    fitting = set(_ORDERS).intersection(*ordered.values())
    conflict = None if fitting else _conflict(ordered, lines)
    dates: dict[str, Dated | Undated] = {}
    for cell, readings in ordered.items():
        orders = [order for order in readings if order in fitting or conflict]
        is_clear = len({readings[order].date for order in orders}) == 1
        if is_clear and (len(orders) > 1 or not conflict):
            dates[cell] = readings[orders[0]]
        else:
            choices = " or ".join(_ORDERS[order] for order in orders)
            cause = conflict or f"could have {choices}, and no row settles the order"
            dates[cell] = Undated(f"{cause}; {_FIX}", is_date=True)
    return dates


def _conflict(ordered: dict[str, dict[str, Dated]], lines: Mapping[str, int]) -> str:
    """Names the first cells that together rule out every order."""
    left, witnesses = set(_ORDERS), []
    for cell in sorted(ordered, key=lambda each: len(ordered[each])):
        if not left.issubset(ordered[cell]):
            left.intersection_update(ordered[cell])
            choices = " or ".join(_ORDERS[order] for order in ordered[cell])
            witnesses.append(f"{cell!r} in line {lines[cell]} has {choices}")
    return f"is in a column whose rows contradict each other: {', but '.join(witnesses)}"


def _read(cell: str) -> Dated | dict[str, Dated]:
    """Returns the date or, if the column has to settle the order, a date for each order that fits."""
    if len(cell) > _LONGEST:
        raise ValueError(f"is not a date; {_FIX}")
    text = " ".join(narrow(cell).split())
    if re.fullmatch(r"[-+]?\d+(?:[.,]\d*)?(?:[eE][-+]?\d+)?", text):
        return _compact(text)
    with suppress(ValueError):
        return Dated(*iso_date(text))
    text, numbers = _split(text)
    is_year_first = bool(numbers) and len(numbers[0]) == 4
    if is_year_first or len(numbers) == 2:
        orders = ["ymd" if is_year_first else "dmy"]
    else:
        # Spreadsheets end 25/03/24 and 25.03.24 with the year, but 24-03-25 may as well be a short ISO date.
        orders = ["dmy", "mdy", *["ymd"] * ("-".join(numbers) in text)]
    readings = {order: dated for order in orders if (dated := _in_order(text, numbers, order))}
    if not readings:
        raise ValueError(f"is not a date with a day, a month and a year; {_FIX}")
    return readings if len(orders) > 1 else readings[orders[0]]


def _compact(number: str) -> Dated:
    """Reads ISO 8601's 20240325. Any other number could count days or seconds from one of several starts."""
    if re.fullmatch(r"(?:19|20)\d{6}", number):
        with suppress(ValueError):
            date, assumed = iso_date(number)
            return Dated(date, (*assumed, _COMPACT))
    raise ValueError(f"is a bare number, such as a spreadsheet's serial number or a Unix time; {_FIX}")


def _split(text: str) -> tuple[str, list[str]]:
    """Returns the text as dateutil needs it, and its numbers apart from those of the clock and the zone."""
    text = re.sub(r"(?i)(?<![a-z])([ap])\. ?m\b\.?", r"\1m", text)
    # dateutil takes GMT+1 for an hour behind Greenwich, as POSIX does. People mean an hour ahead.
    text = re.sub(r"(?i) ?(?:GMT|UTC) ?(?=[+-]\d)", " ", text)
    if not (clock := _CLOCK.search(text)):
        return text, re.findall(r"\d+", text)
    before, after = text[: clock.start()], text[clock.end() :]
    numbers = re.findall(r"\d+", f"{before} {_OFFSET.sub('', after)}")
    # A zone's name after its offset adds nothing.
    return before + clock[0] + _OFFSET.sub(r"\1", after), numbers


def _in_order(text: str, numbers: list[str], order: str) -> Dated | None:
    """Reads the text with its numbers in this order, or returns None if they do not fit it."""
    is_named = any(map(_CALENDAR.month, re.findall(r"[A-Za-z]+", text)))
    parts = order.replace("m", "") if is_named else order
    if len(numbers) != len(parts):
        return None
    written = dict(zip(parts, numbers, strict=True))
    try:
        date = parser.parse(
            text,
            _CALENDAR,
            default=datetime.min,
            dayfirst=order == "dmy",
            yearfirst=order == "ymd",
            tzinfos=_zone,
        )
        in_utc = date.astimezone(UTC) if date.tzinfo else date.replace(tzinfo=UTC)
    except (parser.ParserError, ArithmeticError):
        return None
    if (int(written["d"]), int(written.get("m", date.month))) != (date.day, date.month):
        return None
    # A spreadsheet shows an empty date as a day in 1899, 1900 or 1904.
    if date.year < _FIRST_YEAR or written["y"] not in (str(date.year), str(date.year)[2:]):
        return None
    assumed = {
        IN_UTC: not date.tzinfo,
        _CENTURY: len(written["y"]) == 2,
        _YEAR_LAST: len(written["y"]) == 2 and order != "ymd",
    }
    return Dated(in_utc, tuple(each for each, applies in assumed.items() if applies))


def _zone(name: str | None, offset: int | None) -> timezone | None:
    """Accepts only an offset, or UTC. A name such as CST or IST stands for several zones."""
    if name and not _CALENDAR.utczone(name):
        raise ValueError(f"has the zone name {name}, whose offset is not certain; write one such as +01:00")
    if offset and abs(offset) > _WIDEST_OFFSET_S:
        raise ValueError("has an offset that no time zone has; write one such as +01:00")
    return None if offset is None else timezone(timedelta(seconds=offset))
