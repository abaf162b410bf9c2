"""Keeps the reference's answers in the cache, for other thread counts, platforms, runs and replays."""

import hashlib
import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from ...kernels.cache import cache_folder, cache_root
from ..errors import BenchbookError
from ..records.identity import content_id
from ..records.provenance import PACKAGE, version
from ..records.store import write_whole
from .messages import Task

MOST_BYTES = 1 << 30  # past this, the answers that have gone unused for longest are dropped
# The code that decides the answers. An edit to any of it computes them again.
_CODE = (
    "kernels/problems.py",
    "kernels/reference/*.py",
    "workflow/measure/*.py",
    "workflow/models/*.py",
    "workflow/workloads/costs.py",
)


def name_of(task: Task) -> str:
    """Cells with the same name have the same right answers."""
    cell = task.cell
    return content_id([cell.workload_id, cell.batch_size, cell.passes, task.settings.seed])


def fetch(answers: Path) -> bool:
    """Writes the file from the cache, if that has a sound copy under its name."""
    kept = _folder() / answers.name
    try:
        content = kept.read_bytes()
        os.utime(kept)
    except OSError:
        return False
    checksum, body = content[:32], content[32:]
    if is_sound := hashlib.sha256(body).digest() == checksum:
        write_whole(answers, body, durable=False)
    return is_sound


def keep(answers: Path) -> None:
    with suppress(BenchbookError, OSError):  # a full cache costs only another computation
        body = answers.read_bytes()
        write_whole(_folder() / answers.name, hashlib.sha256(body).digest() + body, durable=False)
        files = {path: path.stat() for path in cache_root().glob("answers-*/*")}
        total = 0
        for path in sorted(files, key=lambda path: -files[path].st_mtime):
            if (total := total + files[path].st_size) > MOST_BYTES:
                path.unlink()


def _folder() -> Path:
    return cache_root() / _folder_name()


@cache
def _folder_name() -> str:
    sources = [path for pattern in _CODE for path in PACKAGE.glob(pattern)]
    return cache_folder("answers", sources, version("numpy"), version("onnx")).name
