"""Cuts ranges and matrices into tasks, and estimates when the threads would finish those."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..simd.target import LANES, LINE, TILE_COLUMNS
from .compiler import inline
from .memory import TASK_CYCLES, Table, Workspace, ceil_div, round_up

HEAVY_WEIGHT = 3  # With this weight, two tasks of a launch are worth waking the threads for.

_MOST_TAPERED = 7
_WAKE_CYCLES, _TASK_CYCLES = 4000, 500
_STRAGGLER_SHARE = 0.1  # Some threads run slower, so at the end the others wait for this share of a task.


def pieces(whole: range, size: int) -> list[range]:
    """Cuts a range into consecutive ranges of `size`, of which the last may be shorter."""
    return [whole[start : start + size] for start in range(0, len(whole), size)]


def tapered(whole: range, unit: int) -> list[range]:
    """Cuts a range at multiples of `unit` into about a third, a third of the rest, and so on."""
    parts: list[range] = []
    while whole:
        size = len(whole) // 3 // unit * unit if len(parts) < _MOST_TAPERED else len(whole)
        parts.append(whole[: max(size, unit)])
        whole = whole[max(size, unit) :]
    return parts


def groups(size: int, count: int, unit: int = 1) -> list[range]:
    """Cuts range(size) into at most `count` nearly equal ranges that start at multiples of `unit`."""
    units = ceil_div(size, unit)
    edges = sorted({min(units * i // count * unit, size) for i in range(count + 1)})
    return list(map(range, edges, edges[1:]))


class Rectangles(NamedTuple):
    """Tasks that each take some of a map's rows, and some of its channels."""

    rows: int  # This counts the rows over all images.
    channels: int
    rows_per_task: int
    channels_per_task: int

    @property
    def tasks(self) -> int:
        return ceil_div(self.rows, self.rows_per_task) * ceil_div(self.channels, self.channels_per_task)


def rectangles(space: Workspace, rows: int, channels: int, cost: float) -> Rectangles:
    """Cuts by rows, and by channels too if that would leave threads idle. `cost` is for a row of vectors."""
    vectors, unit = ceil_div(channels, LANES), max(TILE_COLUMNS, LINE)
    parts = min(ceil_div(3 * space.threads, max(rows, 1)), int(cost * vectors // TASK_CYCLES))
    if parts < 2 or space.threads == 1:
        return Rectangles(rows, channels, space.share(rows, cost * vectors), max(channels, 1))
    return Rectangles(rows, channels, 1, round_up(ceil_div(channels, parts), unit))


@inline
def rectangle(cut: Rectangles, task: int) -> tuple[int, int, int, int]:
    """Returns a task's first and end row, and its first and end channel."""
    down, across = divmod(task, (cut.channels + cut.channels_per_task - 1) // cut.channels_per_task)
    top, left = down * cut.rows_per_task, across * cut.channels_per_task
    return top, min(top + cut.rows_per_task, cut.rows), left, min(left + cut.channels_per_task, cut.channels)


def piece_sizes(down: tuple[int, int], across: tuple[int, int], threads: int) -> list[tuple[int, int]]:
    """Returns the (rows, columns) of a task that are worth trying for a matrix.

    `down` and `across` each give the length of an axis, and the unit in which it may be cut.
    """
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
    """Returns the length of each piece when `size` is cut into pieces of `piece`."""
    return np.minimum(size - np.arange(0, size, piece), piece)


def finish_time(cycles: ArrayLike, threads: int) -> float:
    """Estimates the cycles until tasks of the given lengths are done, if shared out as a `Plan` does."""
    tasks = np.ravel(cycles) + _TASK_CYCLES
    workers = min(threads, len(tasks))
    shares = np.bincount(np.arange(len(tasks)) * workers // len(tasks), tasks)
    return float(shares.max() + (workers > 1) * (_STRAGGLER_SHARE * tasks[0] + _WAKE_CYCLES))
