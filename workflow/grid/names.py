"""How cells and jobs are spelt in paths and wildcards."""

import re
from collections.abc import Mapping
from functools import cache
from urllib.parse import quote

from ..records.identity import content_id
from ..records.schema import Cell

JOB = "{platform}/{workload}/batch-{batch}/threads-{threads}"
NO_BATCH = "none"  # An operator has a shape instead.
_MOST_BYTES = 200  # File systems allow 255 bytes in a name.


def job_name(cell: Cell, threads: int) -> str:
    return JOB.format(
        platform=encoded(cell.platform or ""),
        workload=encoded(cell.workload),
        batch=cell.batch_size or NO_BATCH,
        threads=threads,
    )


@cache
def encoded(name: str) -> str:
    """Makes a name one part of a path, by percent-encoding what a path, shell or wildcard would misread."""
    text = re.sub(r"^[.-]", lambda dot: f"%{ord(dot[0]):X}", re.sub(r"[^\w.+@-]+", _quoted, name))
    if len(text.encode()) > _MOST_BYTES:
        return f"{text[: _MOST_BYTES // 5]}~{content_id(name)}"
    return text


def _quoted(match: re.Match[str]) -> str:
    return quote(match[0], safe="")


def unused(label: str, taken: Mapping[str, object]) -> str:
    """Returns a new, numbered name for a batch. It has no % in it, which sbatch would expand."""
    stem = re.sub(r"[^\w.-]", "_", label, flags=re.ASCII)[: _MOST_BYTES // 2]
    return next(name for number in range(1, len(taken) + 2) if (name := f"{stem}-{number}") not in taken)
