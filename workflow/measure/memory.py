"""Estimates whether a cell fits in this machine's memory, and reads how much a worker took."""

import resource
import sys
from collections.abc import Sequence
from math import prod
from pathlib import Path

import psutil

from ...kernels.problems import UserProblem
from ...platforms.facts import Machine
from ..records.schema import Cell
from ..workloads.definitions import definition_of
from ..workloads.drawing import DISTINCT_ROWS
from ..workloads.interface import elements
from ..workloads.network import parameter_count

_INTERPRETER = 400 << 20  # the bytes that Python takes with numba or PyTorch


def estimate(cell: Cell) -> int:
    """Returns the bytes of host memory that a worker or the reference needs, whichever is more."""
    problem = cell.problem
    if isinstance(problem, UserProblem):
        return _INTERPRETER + (problem.outline.memory_bytes if problem.outline else 0)
    # The harness and the engine each hold the arrays, beside two other draws.
    if problem.op != "network" or not problem.layers:
        copies = 4 if cell.dtype == "float32" else 12  # Other types are checked whole, in float64.
        return _INTERPRETER + copies * definition_of(problem).least_bytes() * (1 + (cell.passes != ("fw",)))
    weights = 4 * parameter_count(problem)
    image = 4 * elements(*problem.feeds.values(), *(layer.out_shape for layer in problem.layers))
    on_host = image if cell.engine.device == "cpu" else 8 * elements(*problem.feeds.values())
    worker = 3 * weights + (2 if "fwbw" in cell.passes else 1) * problem.batch * on_host
    largest = 4 * max(map(prod, problem.parameters.values()), default=0)
    reference = weights + 4 * largest + 4 * min(problem.batch, DISTINCT_ROWS) * image
    return _INTERPRETER + max(worker, reference) * (1 if cell.dtype == "float32" else 2)


def fit_together(cells: Sequence[Cell], machine: Machine) -> bool:
    """Says whether the cells' workers may be alive at once, with a wide margin."""
    return 2 * sum(map(estimate, cells)) <= available(machine)


def room_for_idle_workers(cells: Sequence[Cell], machine: Machine) -> int:
    """Counts the workers that may wait beside those of the cells, with a wide margin."""
    return max(0, (available(machine) - 2 * sum(map(estimate, cells))) // (2 * _INTERPRETER))


def available(machine: Machine) -> int:
    free: int = psutil.virtual_memory().available
    return min(free, machine.memory_limit_bytes or free)


def shortage(cell: Cell, machine: Machine) -> str | None:
    return shortage_of(estimate(cell) - _INTERPRETER, available(machine))


def shortage_of(array_bytes: int, room: int) -> str | None:
    if (needed := _INTERPRETER + array_bytes) <= room:
        return None
    return f"it needs about {gigabytes(needed)} of memory, and {gigabytes(room)} is available"


def gigabytes(count: int) -> str:
    return f"{count / 1e9:,.1f} GB"


def peak_resident_bytes() -> int:
    """On Linux, getrusage would also count the size of the process that started this one."""
    if sys.platform == "linux":
        return 1024 * int(Path("/proc/self/status").read_bytes().split(b"VmHWM:")[1].split()[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
