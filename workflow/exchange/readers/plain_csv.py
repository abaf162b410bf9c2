"""A table with a row per timing: `platform`, `op`, the shape's columns and a time."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path

from ....kernels.problems import Pass, Problem
from ...base.document import Document
from ...base.errors import InputError, unknown
from ...records.schema import Device, Unrecognised
from ...workloads.definitions import definition_of
from ...workloads.operators import NAMES, operator
from ...workloads.sweeps import expand_operator
from .reading import Found, Hints, Note, Result, Throughput, Times, Unreadable, attempt
from .spreadsheet import Numbers
from .text import NUMBER, Text, iso_date, label, last_place, seconds, unit_exponent

_SEPARATORS = ",;\t|"
_LONGEST_HEADER = 10_000
_TIMES = {"time_s": "s", "time_ms": "ms", "time_us": "us", "time_ns": "ns"}
_SHAPE = {key for op in NAMES for key in operator(op).keys.model_fields} - {"name", "passes"}
_OPTIONAL = {"name", "pass", "engine", "device", "threads", "dtype", "date", "commit", "gflops"}
_SYNONYMS = {"precision": "dtype", "transa": "trans_a", "transb": "trans_b"}
_DEVICES: dict[str, Device] = {"cpu": "cpu", "cuda": "cuda"}

Row = dict[str, str]


def header(line: str) -> tuple[list[str], str] | None:
    """Returns the columns and the separator, if this line names at least two of platform, op and a time."""
    if len(line) > _LONGEST_HEADER or not re.search(r"(?i)platform|time", line):
        return None
    for separator in (each for each in _SEPARATORS if each in line):
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        columns = list(map(_column, cells))
        if ("platform" in columns) + ("op" in columns) + any(each in _TIMES for each in columns) >= 2:
            return columns, separator
    return None


def read(text: Text, hints: Hints) -> Iterator[Found]:
    """Reads a table from each header on, so that files may be joined."""
    tables = [(index, found) for index, line in enumerate(text.lines) if (found := header(line))]
    ends = [*(index for index, _ in tables[1:]), len(text.lines)]
    known = {"platform", *_SHAPE, *_OPTIONAL, *_TIMES}
    for (start, (columns, separator)), end in zip(tables, ends, strict=True):
        if fault := _header_fault([each for each in columns if each in known], hints):
            yield Unreadable(f"line {start + 1}", fault)
            continue
        for each in columns:
            if each and each not in known:
                yield Note(f"passing over the {unknown('column', each, sorted(known)).partition('; the')[0]}")
        yield from _table(text.lines[start + 1 : end], start + 2, columns, separator, hints)


def _column(cell: str) -> str:
    """Turns a heading into a column's name: `Time (µs)` into time_us, and `Trans A` into trans_a."""
    words = re.findall(r"[^\s_()\[\]/*#.:-]+", cell.lower())
    if len(words) == 2 and words[0] == "time" and (exponent := unit_exponent(words[1])) is not None:
        return list(_TIMES)[-exponent // 3]
    return _SYNONYMS.get("_".join(words), "_".join(words))


def _header_fault(columns: list[str], hints: Hints) -> str | None:
    if twice := [each for each in set(columns) if columns.count(each) > 1]:
        return f"the column {min(twice)} stands twice"
    if not any(each in _TIMES for each in columns):
        return "the header needs a column time_s, time_ms or time_us"
    if "op" not in columns:
        return "the header needs a column op"
    if "platform" not in columns and not hints.machine:
        return "the header needs a column platform, or give --machine"
    return None


def _table(lines: list[str], first: int, columns: list[str], separator: str, hints: Hints) -> Iterator[Found]:
    ended = (f"{line.rstrip(' ')}\n" for line in lines)
    reader = csv.reader(ended, delimiter=separator, skipinitialspace=True)
    rows: list[tuple[str, Row]] = []
    while (done := reader.line_num) < len(lines):
        place = f"line {first + done}"
        try:
            cells = [cell.strip() for cell in next(reader)]
        except csv.Error as error:
            yield Unreadable(place, f"a quote is not closed ({error})")
            continue
        row = {column: cell for column, cell in zip(columns, cells, strict=False) if cell}
        filled = [cell for cell in cells if cell.strip("-:=")]
        if any(line.count(separator) >= len(columns) - 1 for cell in cells for line in cell.split("\n")[1:]):
            last = first + reader.line_num - 1
            yield Unreadable(f"lines {first + done} to {last}", "a quote is not closed")
        elif _is_aside(filled, row):
            continue
        elif any(cells[len(columns) :]):
            hint = "; a decimal comma needs quotes around its number" * (separator == ",")
            yield Unreadable(place, f"it has {len(cells)} cells, and the header has {len(columns)}{hint}")
        else:
            rows.append((place, row))
    measured = (row[key] for _, row in rows for key in (*_TIMES, "gflops") if key in row)
    numbers = Numbers.judge(measured, separator)
    for place, row in rows:
        yield attempt(_result, place, row, numbers)


def _is_aside(filled: list[str], row: Row) -> bool:
    """Says whether a row is empty, or is a comment, a title or a total."""
    if not filled or filled[0].startswith("#"):
        return True
    has_op = row.get("op", "").lower().replace("-", "_").startswith(NAMES)
    return not has_op and (len(filled) < 3 or filled[0].lower().rstrip("s:") == "total")


def _result(place: str, row: Row, numbers: Numbers) -> Result:
    name, problem = _workload(row, numbers)
    if not (column := next((each for each in _TIMES if each in row), None)):
        raise ValueError("it has no time")
    # A cell may repeat the unit, or give its own.
    cell = re.fullmatch(r"(.{0,60}\d\.?) ?([^\d\s]*[sS]|sec|)", row[column])
    number, unit = (numbers.plain(cell[1]), cell[2] or _TIMES[column]) if cell else (row[column], "s")
    time = seconds(number, unit)
    gflops, threads = (numbers.plain(row.get(key, "")) for key in ("gflops", "threads"))
    if threads and not re.fullmatch(r"[1-9]\d{0,8}(?:\.0*)?", threads):
        raise ValueError(f"threads: expected a whole number from 1 up, not {threads!r:.40}")
    date, assumed = iso_date(row["date"]) if "date" in row else (None, ())
    dtype = re.sub(r"^(?:fp?|float)(?=\d)", "float", (label(row.get("dtype")) or "").lower()) or None
    if dtype in ("float", "single"):
        dtype = "float32"
    if not dtype:
        assumed += ("the workloads are float32, since no column dtype says otherwise",)
    other = None if dtype in (None, "float32") else f"{definition_of(problem).label()}-{dtype}"
    rate = Throughput(gflops, seconds(last_place(number), unit)) if re.fullmatch(NUMBER, gflops) else None
    return Result(
        place,
        Unrecognised(name=other) if other else problem,
        {name: Times((time,))},
        workload=label(row.get("name")),
        engine=label(row.get("engine")),
        device=_DEVICES.get(row.get("device", "").lower()),
        threads=int(float(threads)) if threads else None,
        platform=label(row.get("platform")),
        date=date,
        commit=label(row.get("commit")),
        dtype=dtype or "float32",
        throughput=rate,
        assumptions=(*assumed, *numbers.assumptions),
    )


def _workload(row: Row, numbers: Numbers) -> tuple[Pass, Problem]:
    """Reads a row's shape columns as the keys of a grid's operator."""
    entry: dict[str, object] = {
        key: numbers.plain(cell) for key, cell in row.items() if key in _SHAPE and key != "shape"
    }
    if "shape" in row:
        entry["shape"] = re.split(r"[x×*,; ]+", row["shape"].lower().strip("[](), "))
    try:
        (workload,) = expand_operator(Document("", Path(), {}), (), entry | {"passes": row.get("pass", "fw")})
    except InputError as error:
        raise ValueError(str(error).removeprefix(": ")) from None
    return workload.passes[0], workload.problem
