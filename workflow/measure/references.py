"""Keeps the reference's answers in the cache, for other thread counts, platforms, runs and replays."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from ...kernels import atomic
from ...kernels.cache import cache_folder, cache_root
from ...kernels.problems import UserProblem
from ..base.files import PACKAGE, write_whole
from ..records.identity import content_id
from ..records.provenance import version, versions
from .messages import Reply, Task

MOST_BYTES = 1 << 30  # Past this, the answers that have gone unused for longest are dropped.
# This code decides the answers. An edit to any of it has them computed again.
_CODE = ("kernels/*.py", "kernels/layers/**/*.py", "kernels/reference/**/*.py", "workflow/workloads/**/*.py")


def name_of(task: Task) -> str:
    """Cells with the same name have the same right answers."""
    cell = task.cell
    libraries = versions(cell.problem.libraries) if isinstance(cell.problem, UserProblem) else {}
    return content_id(
        [cell.workload_id, cell.batch_size, cell.passes, task.settings.seed, cell.dtype, libraries]
    )


def fetch(answers: Path) -> Reply | None:
    """Writes the file from the cache, if that has a sound copy. Returns the reply that came with it."""
    kept = _folder() / answers.name
    if (content := atomic.read_sealed(kept)) is None:
        return None
    with suppress(OSError):
        os.utime(kept)
    reply, _, pickled = content.partition(b"\n")
    write_whole(answers, pickled, durable=False)
    return Reply.model_validate_json(reply)


def keep(answers: Path, reply: Reply) -> None:
    with suppress(OSError):  # A full cache costs only another computation.
        if answers.stat().st_size > MOST_BYTES:
            return
        first_line = reply.changed(log="").model_dump_json().encode() + b"\n"
        atomic.write_sealed(_folder() / answers.name, first_line + answers.read_bytes())
        files = {path: path.stat() for path in cache_root().glob("answers-*/*")}
        total = 0
        for path in sorted(files, key=lambda path: -files[path].st_mtime):
            if (total := total + files[path].st_size) > MOST_BYTES:
                path.unlink()


def traced(reply: Reply, task: Task) -> Reply:
    """Gives a hang or a crash of a user's workload the file and line that Python's fault handler saw."""
    from ..workloads.files.running import Script  # This imports NumPy.

    assert task.model and isinstance(task.cell.problem, UserProblem)
    if not (place := Script(task.model, task.cell.problem.file).place_in_log(reply.log)):
        return reply
    if "\nTimeout (" not in reply.log:
        return reply.changed(reason=f"{place}: {reply.reason}")
    cause = f"still running after {task.settings.timeout_s:g} s; raise timeout_s if it needs longer"
    return reply.changed(reason=f"{place}: {cause}", timed_out=True)


def _folder() -> Path:
    return cache_root() / _folder_name()


@cache
def _folder_name() -> str:
    sources = [path for pattern in _CODE for path in PACKAGE.glob(pattern)]
    return cache_folder("answers", sources, version("numpy"), version("onnx")).name
