"""Traces a hang or a crash of a user's workload, from the log of the process that it ended."""

from ...kernels.problems import UserProblem
from .messages import Reply, Task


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
