"""A record as a row. Users script against these columns, so they may be added to but never renamed."""

import json

from ...kernels.problems import Pass
from ..records.caveats import DISQUALIFYING, Caveat
from ..records.index import Index, Row
from ..records.schema import Record
from ..records.store import RESULTS, Store
from ..records.work import USUAL_DTYPE, unusual
from ..workloads.dtypes import TYPES
from .statistics import Statistics, rates, statistics_of

PASSES: tuple[Pass, ...] = ("fwbw", "fw", "bw")
_STATISTICS = ("min", "median", "mean", "std")
_DTYPE_ORDER: dict[str, int] = {name: index for index, name in enumerate(TYPES)}

# A ratio depends on the other rows of its table, so `ranking.py` adds these columns to a record's own.
_RATIO_TYPES = {"": "float64", "_low": "float64", "_high": "float64", "_by": "string", "_to": "string"}
RATIO_COLUMNS = {f"{name}_ratio{end}": kind for name in PASSES for end, kind in _RATIO_TYPES.items()}
# These compare the settings of one engine, so they too depend on other rows. Only the best has the last five.
TUNING_COLUMNS = {
    **dict.fromkeys(["setting_standing", "setting_pass"], "string"),
    **{f"setting_ratio{end}": kind for end, kind in _RATIO_TYPES.items()},
    "runner_up": "string",
    **dict.fromkeys(["lead", "lead_low", "lead_high"], "float64"),
    "lead_beyond_noise": "boolean",
}

# The columns in order, with their pandas types. Every type can hold a missing value.
COLUMNS = {
    **dict.fromkeys(["id", "type", "engine", "engine_version", "workload"], "string"),
    **dict.fromkeys(["batch_size", "num_batches", "repetitions", "threads"], "Int64"),
    **{f"{name}_{statistic}_s": "float64" for name in PASSES for statistic in _STATISTICS},
    **dict.fromkeys(["gflops", "gbytes_per_s"], "float64"),
    **dict.fromkeys(["platform", "machine", "cpu", "gpgpu", "os", "status", "reason", "warnings"], "string"),
    "checked": "boolean",
    "rel_error": "float64",
    **dict.fromkeys(["user", "date", "raw_file", "replay", "source", "dtype", "workload_id"], "string"),
    **dict.fromkeys(["fingerprint", "origin", "code_hash", "commit", "project_commit"], "string"),
    "project_dirty": "boolean",
    "alias": "string",
    **RATIO_COLUMNS,
    "sequence_length": "Int64",
    "params": "string",
    "compile_s": "float64",
    **TUNING_COLUMNS,
}


def row(record: Record) -> Row:
    """Returns the record's value for each of its own columns, with None for what is unknown."""
    cell, machine, imported, project = record.cell, record.machine, record.imported, record.software.project
    sampling = imported or record.settings
    errors = [
        check.rel_error for each in record.repetitions for check in each.checks if check.kind == "output"
    ]
    summaries = {name: statistics_of(record, name) for name in PASSES}
    gflops, gbytes_per_s = rates(record)
    params = ", ".join(f"{json.dumps(key)}: {text}" for key, text in sorted(cell.engine.params.items()))
    compiling = [each.compile_s for each in record.repetitions if each.compile_s is not None]
    return {
        "id": record.id,
        "type": cell.engine.device,
        "engine": cell.engine.name,
        "engine_version": cell.engine.version,
        "workload": cell.workload,
        "batch_size": cell.batch_size,
        "num_batches": sampling and sampling.num_batches,
        "repetitions": imported.repetitions if imported else len(record.repetitions) or None,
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
        "warnings": " | ".join(map(str, record.warnings)) or None,
        "checked": record.checked,
        "rel_error": max(errors, default=None),
        "user": record.user,
        "date": record.date and record.date.isoformat(timespec="seconds"),
        "raw_file": f"{RESULTS}/records/{record.id}.json",
        "replay": None if cell.problem.op == "other" else f"benchbook replay {record.id}",
        "source": record.source,
        "dtype": record.dtype,
        "workload_id": cell.workload_id,
        "fingerprint": record.fingerprint,
        "origin": record.origin,
        "code_hash": cell.engine.code_hash,
        "commit": record.software.commit,
        "project_commit": project and project.commit,
        "project_dirty": project and project.dirty,
        "alias": record.alias,
        "sequence_length": cell.sequence_length,
        "params": f"{{{params}}}" if params else None,
        "compile_s": max(compiling, default=None),  # Later repetitions may find the compiler's cache filled.
    }


def index_of(store: Store) -> Index:
    return Index(store, row)


def family_and_setting(each: Row) -> tuple[str, str]:
    """Splits an engine's name, such as `mine[block=64]`. An engine without params has an empty setting."""
    family, bracket, setting = each["engine"].rpartition("[")
    return (family, setting.removesuffix("]")) if each["params"] and bracket else (each["engine"], "")


def title_in(each: Row, with_dtype: bool = False) -> str:
    """Names the row's work. A float32 row names its type only `with_dtype`."""
    batch, sequence = each["batch_size"], each["sequence_length"]
    dtype = each["dtype"] if with_dtype else unusual(each["dtype"])
    parts = [each["workload"], batch and f"batch {batch}", sequence and f"sequence {sequence}", dtype]
    return ", ".join(filter(None, parts))


def has_other_dtypes(rows: list[Row]) -> bool:
    """Says whether a table of these rows must give their types."""
    return any(unusual(each["dtype"]) for each in rows)


def variant_order(each: Row) -> tuple[int, int, int, str]:
    """Orders the rows of one workload by batch size, sequence length and dtype, with float32 first."""
    dtype = each["dtype"] or USUAL_DTYPE
    return each["batch_size"] or 0, each["sequence_length"] or 0, *dtype_order(dtype)


def dtype_order(dtype: str) -> tuple[int, str]:
    """Puts a type that only another tool has after ours."""
    return _DTYPE_ORDER.get(dtype, len(_DTYPE_ORDER)), dtype


def warnings_in(each: Row) -> list[Caveat]:
    """Reads a row's warnings back from their column, and keeps the last of each kind."""
    caveats = map(Caveat.parse, each["warnings"].split(" | ") if each["warnings"] else ())
    return list({caveat.kind: caveat for caveat in caveats}.values())


def timed_passes(rows: list[Row]) -> list[Pass]:
    return [name for name in PASSES if any(typical(each, name) for each in rows)]


def typical(each: Row, name: Pass) -> float | None:
    """Returns the time to sort by: the mean, or for an import without one the median, or else the minimum."""
    times = (each[f"{name}_{statistic}_s"] for statistic in ("mean", "median", "min"))
    return next(filter(None, times), None)


def statistics_in(each: Row, name: Pass) -> Statistics | None:
    known = {statistic: each[f"{name}_{statistic}_s"] for statistic in _STATISTICS}
    return Statistics(max=None, **known) if typical(each, name) else None


def is_disqualified(each: Row) -> bool:
    """Says whether the row's times may be no measure of the work, so that they must win nothing."""
    if not (each["warnings"] and each["status"] == "ok"):
        return False
    return any(caveat.kind in DISQUALIFYING for caveat in warnings_in(each))


def is_unchecked(each: Row) -> bool:
    """Says whether the row has unchecked times, which must be marked wherever they appear."""
    return each["status"] == "ok" and not each["checked"]
