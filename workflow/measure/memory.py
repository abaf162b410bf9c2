"""Estimates whether a cell fits in this machine's memory."""

from collections.abc import Sequence
from math import prod

import psutil

from ...platforms.facts import Machine
from ..records.schema import Cell
from ..workloads.definitions import definition_of
from ..workloads.interface import elements
from ..workloads.network import parameter_count
from ..workloads.network_answers import DISTINCT_IMAGES

_INTERPRETER = 400 << 20  # the bytes that Python takes with numba or PyTorch


def estimate(cell: Cell) -> int:
    """Returns the bytes of host memory that a worker or the reference needs, whichever is more."""
    problem = cell.problem
    if problem.op != "network":  # The harness and the engine each hold the arrays, beside two other draws.
        copies = 4 if cell.dtype == "float32" else 12  # Other types are checked whole, in float64.
        return _INTERPRETER + copies * definition_of(problem).least_bytes() * (1 + (cell.passes != ("fw",)))
    weights = 4 * parameter_count(problem)
    image = 4 * elements(problem.input_shape, *(layer.out_shape for layer in problem.layers))
    on_host = image if cell.engine.device == "cpu" else 8 * prod(problem.input_shape)
    worker = 3 * weights + (2 if "fwbw" in cell.passes else 1) * problem.batch * on_host
    largest = 4 * max(map(prod, problem.parameters.values()), default=0)
    reference = weights + 4 * largest + 4 * min(problem.batch, DISTINCT_IMAGES) * image
    return _INTERPRETER + max(worker, reference) * (1 if cell.dtype == "float32" else 2)


def fit_together(cells: Sequence[Cell], machine: Machine) -> bool:
    """Says whether the cells' workers may be alive at once, with a wide margin."""
    return 2 * sum(map(estimate, cells)) <= _available(machine)


def room_for_idle_workers(cells: Sequence[Cell], machine: Machine) -> int:
    """Counts the workers that may wait beside those of the cells, with a wide margin."""
    return max(0, (_available(machine) - 2 * sum(map(estimate, cells))) // (2 * _INTERPRETER))


def _available(machine: Machine) -> int:
    free: int = psutil.virtual_memory().available
    return min(free, machine.memory_limit_bytes or free)


def shortage(cell: Cell, machine: Machine) -> str | None:
    needed, available = estimate(cell), _available(machine)
    if needed <= available:
        return None
    return f"it needs about {needed / 1e9:,.1f} GB of memory, and {available / 1e9:,.1f} GB is available"
