"""A record as a row. Users script against these columns, so they may be added to but never renamed."""

from typing import Any

from ...kernels.problems import Pass
from ..analysis.statistics import rates, summarise
from ..records.schema import Record
from ..records.store import RESULTS

PASSES: tuple[Pass, ...] = ("fwbw", "fw", "bw")
_STATISTICS = ("min", "median", "mean", "std")

Row = dict[str, Any]

# The pandas type of each column, in order. All can hold "unknown".
COLUMNS = {
    **dict.fromkeys(["id", "type", "engine", "engine_version", "workload"], "string"),
    **dict.fromkeys(["batch_size", "num_batches", "repetitions", "threads"], "Int64"),
    **{f"{name}_{statistic}_s": "float64" for name in PASSES for statistic in _STATISTICS},
    **dict.fromkeys(["gflops", "gbytes_per_s"], "float64"),
    **dict.fromkeys(["platform", "machine", "cpu", "gpgpu", "os", "status", "reason", "warnings"], "string"),
    "checked": "boolean",
    "rel_error": "float64",
    **dict.fromkeys(["user", "date", "raw_file", "replay", "source", "dtype", "workload_id"], "string"),
    **dict.fromkeys(["fingerprint", "origin", "code_hash", "commit"], "string"),
}


def row(record: Record) -> Row:
    """What is unknown is None."""
    cell, machine = record.cell, record.machine
    errors = [
        check.rel_error for each in record.repetitions for check in each.checks if check.kind == "output"
    ]
    summaries = {name: summarise(record.values(name)) for name in PASSES}
    gflops, gbytes_per_s = rates(record)
    return {
        "id": record.id,
        "type": cell.engine.device,
        "engine": cell.engine.name,
        "engine_version": cell.engine.version,
        "workload": cell.workload,
        "batch_size": cell.batch_size,
        "num_batches": record.settings.num_batches,
        "repetitions": len(record.repetitions) or None,
        "threads": cell.threads,
        **{
            f"{name}_{each}_s": getattr(summaries[name], each, None)
            for name in PASSES
            for each in _STATISTICS
        },
        "gflops": gflops,
        "gbytes_per_s": gbytes_per_s,
        "platform": cell.platform,
        "machine": machine.name,
        "cpu": machine.cpu,
        "gpgpu": cell.gpu,
        "os": machine.os,
        "status": record.status,
        "reason": record.reason,
        "warnings": " | ".join(record.warnings) or None,
        "checked": bool(errors),
        "rel_error": max(errors, default=None),
        "user": record.user,
        "date": record.date.isoformat(timespec="seconds"),
        "raw_file": f"{RESULTS}/records/{record.id}.json",
        "replay": f"benchbook replay {record.id}",
        "source": record.source,
        "dtype": "float32",
        "workload_id": cell.workload_id,
        "fingerprint": record.fingerprint,
        "origin": record.origin,
        "code_hash": cell.engine.code_hash,
        "commit": record.software.commit,
    }


def warning_kinds(each: Row) -> dict[str, str]:
    """A row's warnings by their kind, the words before the colon."""
    return {text.partition(":")[0]: text for text in (each["warnings"] or "").split(" | ") if text}


def timed_passes(rows: list[Row]) -> list[Pass]:
    return [name for name in PASSES if any(each[f"{name}_mean_s"] is not None for each in rows)]
