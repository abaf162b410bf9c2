"""Ways to cut a matrix into tasks, and when the threads would finish them."""

import numpy as np
from numpy.typing import ArrayLike

from .memory import Table, ceil_div, round_up

HEAVY = 3  # as a launch's weight: two such tasks are worth waking the threads for

_WAKE_CYCLES, _TASK_CYCLES = 4000, 500
_LATE = 0.1  # the part of a task that threads wait for at the end, as some run slower than others


def pieces(whole: range, size: int) -> list[range]:
    return [whole[start : start + size] for start in range(0, len(whole), size)]


def groups(size: int, count: int, unit: int = 1) -> list[range]:
    """At most `count` ranges of about equal length, which start at multiples of `unit`."""
    units = ceil_div(size, unit)
    edges = sorted({min(units * i // count * unit, size) for i in range(count + 1)})
    return list(map(range, edges, edges[1:]))


def piece_sizes(down: tuple[int, int], across: tuple[int, int], threads: int) -> list[tuple[int, int]]:
    """(rows, columns) for a task, given each axis as its length and the unit in which it may be cut."""
    if threads == 1:
        return [(round_up(*down), round_up(*across))]
    counts = {few * factor for few in (1, 2, 3, 4, 6, 8, 12, 16) for factor in (1, threads // 2, threads)}
    return sorted(
        {
            (round_up(ceil_div(down[0], i), down[1]), round_up(ceil_div(across[0], j), across[1]))
            for i in counts
            for j in counts
            if i * j <= 16 * threads
        }
    )


def lengths(size: int, piece: int) -> Table:
    return np.minimum(size - np.arange(0, size, piece), piece)


def finish_time(cycles: ArrayLike, threads: int) -> float:
    """For tasks that take so many cycles, if each thread has a run of them, as in a `Plan`."""
    tasks = np.ravel(cycles) + _TASK_CYCLES
    hands = min(threads, len(tasks))
    shares = np.bincount(np.arange(len(tasks)) * hands // len(tasks), tasks)
    return float(shares.max() + (hands > 1) * (_LATE * tasks[0] + _WAKE_CYCLES))
