"""Google Benchmark's JSON. The wall time is read; the host's name and the program's path are not kept."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime

from .....platforms.facts import Machine
from ....records.schema import Unrecognised
from ..reading import Found, Hints, Note, Result, Times, Unreadable, attempt
from ..text import Text, iso_date, label, seconds
from .groups import Benchmark, benchmarks, has_fits
from .parsing import LIST, TIMES, Entry, Report, reports
from .tally import tally

__all__ = ["MARK", "read", "tally"]

_CONSOLE = r"Benchmark[ \t]{1,999}+Time(?:\(\w\w?\))?[ \t]{1,99}CPU(?:\(\w\w?\))?[ \t]{1,99}Iterations"
_CSV = r'iterations"?[,;\t] ?"?real_time"?[,;\t] ?"?cpu_time'
MARK = f"{LIST}|{TIMES}|{_CONSOLE}|{_CSV}"

_TABLE = re.compile(rf'(?:(?P<console>{_CONSOLE})|{_CSV}).{{0,999}}(?:\n-+)?\n?"?(?P<first>[^\s",;]*)')
_CTEST_PREFIX = re.compile(r"\n\d{1,5}: ")
_STATISTICS = {"min": "min_s", "median": "median_s", "mean": "mean_s", "max": "max_s"}


def read(text: Text, hints: Hints) -> Iterator[Found]:
    """Reads every report in the text, since a CI log may hold several among other lines."""
    whole = _CTEST_PREFIX.sub("\n", text.whole)
    programs: dict[str, object] = {}
    faults: list[tuple[int, str]] = []
    for report in reports(whole):
        faults += report.faults
        program = report.context.get("executable")
        for found in _report(report):
            if isinstance(found, Result) and programs.setdefault(found.place, program) != program:
                yield Note(
                    "two programs have benchmarks of one name, which count as runs of one cell; "
                    "to keep them apart, import each program's report with its own --engine"
                )
            yield found
    first_words = {re.split(r'[\s",;]', place.removeprefix("benchmark "))[0] for place in programs}
    for table in _TABLE.finditer(whole):
        kind = "console table" if table["console"] else "CSV"
        if table["first"].removesuffix("_mean") in first_words:
            yield Note(f"passing over Google Benchmark's {kind}, since its JSON is there too")
        else:
            remedy = "run the program with --benchmark_out=FILE --benchmark_out_format=json, and import FILE"
            faults.append((table.start(), f"Google Benchmark's {kind} is not read; {remedy}"))
    line_ends = [match.start() for match in re.finditer("\n", whole)] if faults else []
    for offset, cause in sorted(faults):
        yield Unreadable(f"line {bisect_left(line_ends, offset) + 1}", cause)


def _report(report: Report) -> Iterator[Found]:
    entries, context = list[Entry](), report.context
    for index, entry in enumerate(report.entries, 1):
        if isinstance(entry, dict) and isinstance(entry.get("name"), str) and label(entry["name"]):
            entries.append(entry)
        else:
            yield Unreadable(f"benchmark {index}", "it has no name")
    if report.has_other_text:
        yield Note("passing over text between the benchmarks, such as the program's own output")
    if has_fits(entries):
        yield Note("fits of complexity, BigO and RMS, hold no time")
    try:
        _date(context)
    except ValueError as error:
        yield Note(f"the date stays unknown, unless --date gives it: {error}")
        context = context | {"date": None}
    for name, benchmark in benchmarks(entries).items():
        if name != (label(benchmark.name) or benchmark.name):
            yield Note("benchmarks that share a name are told apart by a mark after it, such as #2")
        yield from _notes_on_aggregates(benchmark)
        yield attempt(_result, f"benchmark {name}", name, benchmark, context)


def _date(context: Entry) -> tuple[datetime | None, tuple[str, ...]]:
    """Reads the date, which the oldest files write as 2015/03/17-18:40:25.

    Old versions on Windows write it by the program's locale, so its order of day and month is unknown.
    """
    date = context.get("date")
    return iso_date(re.sub(r"^(\d{4})/(\d\d)/(\d\d)[- ]", r"\1-\2-\3T", str(date))) if date else (None, ())


def _result(place: str, name: str, benchmark: Benchmark, context: Entry) -> Result:
    entries = benchmark.entries
    first = entries[0]
    failed, skipped = (
        next((entry for entry in entries if entry.get(key) is True), None)
        for key in ("error_occurred", "skipped")
    )
    reason, times = None, Times()
    if stopped := failed or skipped:
        reason = label(stopped.get("error_message") or stopped.get("skip_message")) or "no reason is given"
    elif benchmark.runs:
        times = Times(tuple(map(_time, benchmark.runs.values())))
    else:
        found = _in_time(benchmark)
        levels = {field: _time(found[kind]) for kind, field in _STATISTICS.items() if kind in found}
        if not levels.keys() - {"max_s"}:
            raise ValueError("it has no run, and no mean, median or minimum among its aggregates")
        times = Times((), **levels, std_s=_spread(benchmark))
    date, assumed = _date(context)
    if not stopped and any("time_unit" not in entry for entry in entries):
        assumed += ("a time without a unit is in nanoseconds, as in the oldest versions",)
    stated = {
        key: label(source.get(key)) for source, key in ((first, "label"), (context, "library_build_type"))
    }
    return Result(
        place,
        Unrecognised(name=name),
        {"fw": times},
        status="failed" if failed else "skipped" if skipped else "ok",
        reason=reason,
        threads=_count(first.get("threads")),
        machine=Machine(logical_cpus=_count(context.get("num_cpus"))),
        date=date,
        repetitions=None if benchmark.runs else _count(first.get("repetitions")),
        stated={key: value for key, value in stated.items() if value},
        assumptions=assumed + benchmark.assumptions,
    )


def _in_time(benchmark: Benchmark) -> dict[str, Entry]:
    """Returns the aggregates that are times. One that is a percentage has a `time_unit` all the same."""
    aggregates = benchmark.aggregates.items()
    return {kind: entry for kind, entry in aggregates if entry.get("aggregate_unit") != "percentage"}


def _spread(benchmark: Benchmark) -> float | None:
    """Returns the standard deviation, unless it is no number, as old versions give for equal times."""
    with suppress(KeyError, ValueError):
        if (spread := _time(_in_time(benchmark)["stddev"])) >= 0:
            return spread
    return None


def _notes_on_aggregates(benchmark: Benchmark) -> Iterator[Note]:
    """Names the aggregates that are lost. With the runs at hand none is, and `cv` follows from the others."""
    if not benchmark.runs:
        kept = {"cv", *(_in_time(benchmark).keys() & _STATISTICS)}
        kept |= set() if _spread(benchmark) is None else {"stddev"}
        for kind in sorted(benchmark.aggregates.keys() - kept):
            yield Note(f"passing over the aggregate {label(kind)}, which is no time that a record can hold")


def _time(entry: Entry) -> float:
    if "real_time" not in entry:
        raise ValueError("it has no real_time")
    return seconds(entry["real_time"], str(entry.get("time_unit", "ns")).strip())


def _count(value: object) -> int | None:
    match = re.fullmatch(r"([1-9]\d{0,8})(?:\.0)?", str(value))
    return int(match[1]) if match else None
