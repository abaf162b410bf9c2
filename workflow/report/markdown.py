"""summary.md: the table for reading."""

import re
from math import floor, log10

from ..errors import printable
from .columns import Row, timed_passes
from .text import figure

_BEFORE = {"Type": "type", "Engine": "engine", "Version": "engine_version", "Workload": "workload"}
_BEFORE |= {"Batch": "batch_size", "Batches": "num_batches", "Threads": "threads"}
_AFTER = {"Platform": "platform", "Machine": "machine", "CPU": "cpu", "GPGPU": "gpgpu", "OS": "os"}
_AFTER |= {"Status": "status", "User": "user", "ID": "id"}


def to_markdown(rows: list[Row]) -> bytes:
    passes = timed_passes(rows)
    heads = [*_BEFORE, *(f"{name.upper()} (s)" for name in passes), "GFLOP/s", "GB/s", *_AFTER]
    table = [heads, ["---"] * len(heads)]
    for row in rows:
        figures = [
            *(_times(row, name) for name in passes),
            figure(row["gflops"]),
            figure(row["gbytes_per_s"]),
        ]
        before, after = ([_escape(row[key]) for key in keys.values()] for keys in (_BEFORE, _AFTER))
        table.append([*before, *figures, *after])
    lines = ["# Results", "", "Times are seconds per batch, as min (mean ± std) over repetitions.", ""]
    lines += ["| " + " | ".join(cells) + " |" for cells in table]
    notes = [
        f"- {row['id']}: {_escape(row[key])}" for row in rows for key in ("reason", "warnings") if row[key]
    ]
    return "\n".join([*lines, *(["", "## Notes", "", *notes] if notes else []), ""]).encode()


def _times(row: Row, name: str) -> str:
    least, mean, std = (row[f"{name}_{statistic}_s"] for statistic in ("min", "mean", "std"))
    if mean is None:
        return ""
    places = max(0, 2 - floor(log10(least)))
    if std is None:
        return f"{mean:.{places}f}, 1 repetition"
    return f"{least:.{places}f} ({mean:.{places}f} ± {std:.{places}f}), {row['repetitions']} repetitions"


def _escape(value: object) -> str:
    text = "" if value is None else " ".join(printable(str(value)).split())
    return re.sub(r"([\\`*\[\]<>|&~$]|(?<!\w)_|_(?!\w))", r"\\\1", text)
