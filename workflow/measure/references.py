"""Keeps the reference's answers in the cache, for other thread counts, platforms, runs and replays."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from ...kernels import atomic
from ...kernels.cache import cache_folder, cache_root
from ..base.files import PACKAGE, write_whole
from ..records.identity import content_id
from ..records.provenance import version
from .messages import Task

MOST_BYTES = 1 << 30  # Past this, the answers that have gone unused for longest are dropped.
# This code decides the answers. An edit to any of it has them computed again.
_CODE = ("kernels/*.py", "kernels/layers/**/*.py", "kernels/reference/**/*.py", "workflow/workloads/**/*.py")


def name_of(task: Task) -> str:
    """Cells with the same name have the same right answers."""
    cell = task.cell
    return content_id([cell.workload_id, cell.batch_size, cell.passes, task.settings.seed, cell.dtype])


def fetch(answers: Path) -> bool:
    """Writes the file from the cache, if that has a sound copy under its name."""
    kept = _folder() / answers.name
    if (content := atomic.read_sealed(kept)) is None:
        return False
    with suppress(OSError):
        os.utime(kept)
    write_whole(answers, content, durable=False)
    return True


def keep(answers: Path) -> None:
    with suppress(OSError):  # A full cache costs only another computation.
        atomic.write_sealed(_folder() / answers.name, answers.read_bytes())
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
