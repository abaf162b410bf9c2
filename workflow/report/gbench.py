"""Records as Google Benchmark's JSON, for dashboards.

A dashboard plots `real_time` under `name`, whatever else an entry says. So each cell and pass has one entry,
a cell without a time has none, and a name holds nothing that changes from run to run.
"""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import median
from typing import Any

from ...kernels.problems import Pass
from ..analysis.newest import newest_of_each_series
from ..analysis.statistics import Statistics, rates, statistics_of
from ..records.caveats import DISQUALIFYING
from ..records.schema import Record
from ..records.work import unusual

_NS = 1e9


def newest_of_each_cell(records: Iterable[Record]) -> list[Record]:
    return newest_of_each_series(sorted(records, key=lambda record: record.order))


def to_gbench(records: Sequence[Record]) -> bytes:
    """Takes one record for each cell, oldest first."""
    passes = [(record, name) for record in records for name in record.cell.passes]
    names = Counter(_name(record, name) for record, name in passes)
    entries = []
    for record, name in passes:
        if found := statistics_of(record, name):
            title = _name(record, name)
            if names[title] > 1:  # Two machines, or two workloads, share this name.
                title += f"/{record.origin}-{record.fingerprint[:8]}-{record.cell.workload_id[:8]}"
            entries.append(_entry(title, record, name, found))
    entries = sorted({each["name"]: each for each in entries}.values(), key=lambda each: each["name"])
    benchmarks = [{"name": each["name"], "family_index": index} | each for index, each in enumerate(entries)]
    return (json.dumps({"context": _context(records), "benchmarks": benchmarks}, indent=2) + "\n").encode()


def _name(record: Record, name: Pass) -> str:
    cell, dtype = record.cell, unusual(record.dtype)
    if record.imported and dtype and dtype in cell.workload:
        dtype = None
    parts = [
        cell.workload,
        cell.batch_size and f"batch:{cell.batch_size}",
        cell.sequence_length and f"sequence:{cell.sequence_length}",
        dtype and f"dtype:{dtype}",
        name,
        cell.engine.name,
        cell.platform != "local" and cell.platform,
        cell.threads and f"threads:{cell.threads}",
        record.unchecked and "unchecked",
        record.checked and any(each.kind in DISQUALIFYING for each in record.warnings) and "disqualified",
    ]
    return "/".join(part for part in parts if isinstance(part, str) and part)


def _entry(title: str, record: Record, name: Pass, found: Statistics) -> dict[str, Any]:
    """Writes the mean as an iteration's time. An import without one becomes an aggregate of its statistic."""
    timings = [each.timings[name] for each in record.repetitions]
    busy = [each.own_cpus for each in timings if each.own_cpus is not None]
    calls = sum(len(each.samples_s) * each.calls_per_sample for each in timings)
    kind: dict[str, Any] = {"name": title, "run_name": title, "run_type": "iteration", "repetition_index": 0}
    if found.kind != "mean":
        kind = {"name": f"{title}_{found.kind}", "run_name": title, "run_type": "aggregate"}
        kind |= {"aggregate_name": found.kind, "aggregate_unit": "time"}
    gflops, gbytes_per_s = rates(record) if name == "fw" else (None, None)
    others = {key: value for key, value in vars(found).items() if value is not None and key != "mean"}
    counters = {f"{key}_ns": value * _NS for key, value in others.items()}
    speeds = {"flops_per_second": gflops, "bytes_per_second": gbytes_per_s}
    counters |= {key: rate * 1e9 for key, rate in speeds.items() if rate}
    return kind | {
        "per_family_instance_index": 0,
        "repetitions": 1,
        "threads": record.cell.threads or 1,
        "iterations": calls or len(record.values(name)) or 1,
        "real_time": found.typical * _NS,
        "cpu_time": found.typical * median(busy) * _NS if busy else None,
        "time_unit": "ns",
        **counters,
        "label": record.id + (f" unchecked: {record.unchecked}" if record.unchecked else ""),
    }


def _context(records: Sequence[Record]) -> dict[str, Any]:
    """States the CPU count only if all the records are from one machine. The host's name is never known."""
    context: dict[str, Any] = {"executable": "benchbook", "json_schema_version": 1}
    if dates := [record.date for record in records if record.date]:
        context["date"] = max(dates).isoformat(timespec="seconds")
    machine = records[-1].machine
    if len({(record.origin, record.fingerprint) for record in records}) == 1 and machine.logical_cpus:
        context["num_cpus"] = machine.logical_cpus
    return context
