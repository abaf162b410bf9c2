"""What a worker does for a user's workload, beyond what it does for a built-in one."""

import resource
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, cast

import psutil

from ...kernels.problems import UserProblem
from ..base.errors import Unfit
from ..engines.interface import Setup, UserModule
from ..workloads.answers import Reference
from ..workloads.files.definition import UserDefinition
from ..workloads.files.running import NoMemory
from ..workloads.files.survey import survey
from .memory import gigabytes, shortage_of
from .messages import Task


def definition_for(task: Task, timeout_s: float | None = None) -> UserDefinition:
    assert isinstance(task.cell.problem, UserProblem)
    return UserDefinition(task.cell.problem, task.model, task.cell.dtype, task.settings.seed, timeout_s)


def reference_of(task: Task, room: int) -> Reference:
    """`room` is the memory that is available, in bytes."""

    def require_room(needed: int) -> None:
        if shortage := shortage_of(needed, room):
            raise Unfit(shortage)

    try:
        definition = definition_for(task, task.settings.timeout_s)
        return survey(definition, require_room, lambda share: _within(int(share * room)))
    except NoMemory as error:
        available = f"measuring holds several copies, and {gigabytes(room)} is available"
        raise Unfit(f"it needs too much memory ({error}); {available}") from None


def with_workload(setup: Setup, definition: UserDefinition) -> Setup:
    oracle = definition.oracle
    if definition.problem.op == "module":
        return replace(setup, model=None, module=cast(UserModule, oracle))

    def reference() -> Callable[..., Any]:
        oracle.script.stay()
        return oracle.evaluator

    return replace(setup, model=None, reference=reference)


def remark_on(definition: object) -> str:
    """Returns what to add to the reason of a wrong answer, if the engine may have had other weights."""
    remark = definition.oracle.remark if isinstance(definition, UserDefinition) else ""
    return f"; {remark}" if remark else ""


@contextmanager
def _within(room: int) -> Iterator[None]:
    """Has an allocation past `room` fail at once, instead of bringing the machine down. Only Linux can."""
    if sys.platform != "linux":
        yield
        return
    before = resource.getrlimit(resource.RLIMIT_DATA)
    limits = [psutil.Process().memory_info().data + room, *(each for each in before if each >= 0)]
    resource.setrlimit(resource.RLIMIT_DATA, (min(limits), before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, before)
