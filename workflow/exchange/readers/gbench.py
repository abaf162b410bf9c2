"""Google Benchmark's JSON. The wall time is read; the host's name and the program's path are not."""

import json
import re
from collections.abc import Iterator
from typing import Any

from ....platforms.facts import Machine
from ...records.schema import Unrecognised
from .reading import Found, Hints, Note, Result, Times, Unreadable, attempt
from .text import Text, iso_date, label, seconds

MARK = r'"benchmarks"\s{0,99}:\s{0,99}\['
_OPENING = re.compile(r'^[ \t\[]{0,99}(?=\{\s{0,99}")', re.MULTILINE)
_SUFFIX = re.compile(r"(.*)_(mean|median|stddev|cv|min|max|BigO|RMS)", re.DOTALL)
_STATISTICS = {"min": "min_s", "median": "median_s", "mean": "mean_s", "max": "max_s", "stddev": "std_s"}
_MOST_FAULTS = 20  # The decoder counts all the lines before each fault, so many would be slow.

Entry = dict[str, Any]


def read(text: Text, hints: Hints) -> Iterator[Found]:
    """Reads every JSON document in the text, since a CI log may hold several among other lines."""
    decoder, end, faults = json.JSONDecoder(strict=False), 0, 0
    while faults < _MOST_FAULTS and (opening := _OPENING.search(text.whole, end)):
        try:
            document, end = decoder.raw_decode(text.whole, opening.end())
        except json.JSONDecodeError as error:
            end, faults = max(error.pos, opening.end() + 1), faults + 1
            if re.search('"(?:context|benchmarks)"', text.whole[opening.end() : end]):
                yield Unreadable(f"line {error.lineno}", f"the JSON is damaged or cut short ({error.msg})")
        except (ValueError, RecursionError):
            raise ValueError("its JSON is nested too deeply, or has a number that is too long") from None
        else:
            if isinstance(document.get("benchmarks"), list):
                yield from _document(document)
    if faults == _MOST_FAULTS:
        raise ValueError(f"it has {faults} or more pieces of damaged JSON; cut out the benchmark's own")


def _document(document: Entry) -> Iterator[Found]:
    context = document["context"] if isinstance(document.get("context"), dict) else {}
    entries = document["benchmarks"]
    names = {entry["name"] for entry in entries if _is_named(entry)}
    groups: dict[str, list[tuple[str | None, Entry]]] = {}
    for index, entry in enumerate(entries, 1):
        if not _is_named(entry):
            yield Unreadable(f"benchmark {index}", "it has no name")
            continue
        name, aggregate = _name_and_aggregate(entry, names)
        if aggregate in ("BigO", "RMS"):
            yield Note("fits of complexity, BigO and RMS, hold no time")
        else:
            groups.setdefault(name, []).append((aggregate, entry))
    try:
        _date(context)
    except ValueError as error:
        yield Note(f"the date stays unknown: {error}")
        context = context | {"date": None}
    for name, group in groups.items():
        yield attempt(_result, f"benchmark {label(name)}", name, group, context)


def _is_named(entry: object) -> bool:
    return isinstance(entry, dict) and isinstance(entry.get("name"), str) and bool(label(entry["name"]))


def _name_and_aggregate(entry: Entry, names: set[str]) -> tuple[str, str | None]:
    """Returns the benchmark's name, and which aggregate this is. Older files tell that only by a suffix."""
    name, kind = entry["name"], entry.get("run_type")
    suffix = _SUFFIX.fullmatch(name)
    if kind == "aggregate":
        base, _, last = name.rpartition("_")
        return str(entry.get("run_name") or base or name), str(entry.get("aggregate_name") or last)
    # A benchmark may itself be named x_mean, but an aggregate never comes without x_stddev.
    if not kind and suffix and (f"{suffix[1]}_stddev" in names or suffix[2] in ("BigO", "RMS")):
        return suffix[1], suffix[2]
    return name, None


def _date(context: Entry) -> tuple[Any, tuple[str, ...]]:
    """Reads the date, which the oldest files write as 2015/03/17-18:40:25."""
    date = context.get("date")
    return iso_date(re.sub(r"^(\d{4})/(\d\d)/(\d\d)[- ]", r"\1-\2-\3T", str(date))) if date else (None, ())


def _result(place: str, name: str, group: list[tuple[str | None, Entry]], context: Entry) -> Result:
    runs, first = [entry for aggregate, entry in group if not aggregate], group[0][1]
    failed, skipped = (
        next((entry for _, entry in group if entry.get(key) is True), None)
        for key in ("error_occurred", "skipped")
    )
    reason, times = None, Times()
    if stopped := failed or skipped:
        reason = label(stopped.get("error_message") or stopped.get("skip_message")) or "no reason is given"
    elif runs:
        times = Times(tuple(map(_time, runs)))
    else:
        times = Times((), **{_STATISTICS[kind]: _time(entry) for kind, entry in group if kind in _STATISTICS})
    date, assumed = _date(context)
    if not stopped and any("time_unit" not in entry for _, entry in group):
        assumed += ("a time without a unit is in nanoseconds, as in the oldest versions",)
    stated = {
        key: label(source.get(key)) for source, key in ((first, "label"), (context, "library_build_type"))
    }
    return Result(
        place,
        Unrecognised(name=label(name) or name),
        {"fw": times},
        status="failed" if failed else "skipped" if skipped else "ok",
        reason=reason,
        threads=_count(first.get("threads")),
        machine=Machine(logical_cpus=_count(context.get("num_cpus"))),
        date=date,
        repetitions=None if runs else _count(first.get("repetitions")),
        stated={key: value for key, value in stated.items() if value},
        assumptions=assumed,
    )


def _time(entry: Entry) -> float:
    if "real_time" not in entry:
        raise ValueError("it has no real_time")
    return seconds(entry["real_time"], str(entry.get("time_unit", "ns")).strip())


def _count(value: object) -> int | None:
    match = re.fullmatch(r"([1-9]\d{0,8})(?:\.0)?", str(value))
    return int(match[1]) if match else None
