"""Strings launches together into series, each of which one thread runs as a single task.

A series keeps its intermediate results in arrays from `Workspace.private`, so they stay in one core's cache.
The thread that runs it moves each address in such an array to its own copy, so any thread can take any.
"""

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds

from ..simd.pointers import Floats, Integers, address_of, as_integers, call, present, read_clock
from .compiler import Kernel, Launch, inline
from .memory import ROLES, Array, Table, Workspace
from .tasks import ARGUMENTS, CLOCK, MOST_ARGUMENTS, PRELUDE, READING, THREAD, UNTIMED, arguments_of

_SERIES_WEIGHT = 8  # Work is cut into series only where each is worth a thread, so each counts as heavy.
TALLY_WORDS = 16  # Each thread has this many tallies, which fill two cache lines.

# A step is a row of five words: its kernel's address, where its arguments start, its task's number, the
# length of its arguments, and the tally that its time is added to.
_KERNEL, _START, _TASK, _LENGTH, _TALLY, _STEP_WORDS = range(6)


class Series(NamedTuple):
    """A list of steps that one thread runs in order."""

    steps: Table  # (count, _STEP_WORDS)
    arguments: Table
    memory: object  # This keeps alive what the arguments point to.


NOTHING = Series(np.zeros((0, _STEP_WORDS), np.int64), np.zeros(0, np.int64), None)


class Piece(NamedTuple):
    """One task. Its thread first runs the prelude, unless its last task has left that prelude's results."""

    prelude: Series
    series: Series
    leaves: Series = NOTHING  # When the task ends, the private arrays hold the results of this prelude.


def series(launches: Sequence[Launch], tally: int = 0) -> Series:
    """Returns the series that runs all tasks of the launches, and adds their time to one tally."""
    arguments, starts = arguments_of(launches)
    rows = [
        (launch.kernel.address, start, task, end - start, tally)
        for launch, start, end in zip(launches, starts, [*starts[1:], len(arguments)], strict=False)
        for task in range(launch.tasks)
    ]
    return Series(np.array(rows, np.int64).reshape(-1, _STEP_WORDS), arguments, launches)


def repeated(body: Callable[[int], Series], rounds: range) -> list[Series]:
    """Returns body(i) for each round i, without calling `body` for every round.

    The first and the last round may be anything. Over the rounds between, every argument must be linear in i.
    """
    if len(rounds) <= 5:
        return list(map(body, rounds))
    first, second, last = (body(rounds[i]) for i in (1, 2, -2))
    arguments = first.arguments + np.arange(len(rounds) - 2)[:, None] * (second.arguments - first.arguments)
    assert np.array_equal(arguments[-1], last.arguments)
    return [body(rounds[0]), *(first._replace(arguments=each) for each in arguments), body(rounds[-1])]


def moved(steps: Series, old: Array, new: Array) -> Series:
    """Returns the same steps for `new`, which is a view with the shape and strides of `old`."""
    low, high = byte_bounds(old)
    inside = (steps.arguments >= low) & (steps.arguments < high)
    return steps._replace(arguments=steps.arguments + inside * (new.ctypes.data - old.ctypes.data))


def joined(parts: Sequence[Series]) -> Series:
    parts = [NOTHING, *parts]
    steps, lengths = np.concatenate([each.steps for each in parts]), [len(each.arguments) for each in parts]
    steps[:, _START] += np.repeat([0, *accumulate(lengths[:-1])], [len(each.steps) for each in parts])
    return Series(steps, np.concatenate([each.arguments for each in parts]), [each.memory for each in parts])


class _Pieces(NamedTuple):
    steps: Integers
    roles: Integers  # Each word of the arguments is an offset into the private array of this role.
    arguments: Integers
    addresses: Integers  # (threads, ROLES)
    limits: Integers  # Each task has the first and the end step of each of the three parts of its `Piece`.
    tallies: Integers  # (threads, TALLY_WORDS) in nanoseconds, or None


@inline
def _now(state: Integers) -> int:
    read_clock(state[CLOCK], state + READING)
    nanoseconds: int = state[READING] * 10**9 + state[READING + 1]
    return nanoseconds


@Kernel
def _run_piece(p: _Pieces, task: int, scratch: Floats) -> None:
    state, limits = as_integers(scratch), p.limits + 6 * task
    thread, timed = state[THREAD], present(p.tallies) and state[CLOCK] != UNTIMED
    prelude, own = p.steps + limits[0] * _STEP_WORDS, p.addresses + thread * ROLES
    is_done = state[PRELUDE] == address_of(prelude)
    before = _now(state) if timed else 0
    for part in range(2 if is_done else 0, 4, 2):
        for index in range(limits[part], limits[part + 1]):
            step = p.steps + index * _STEP_WORDS
            for i in range(step[_LENGTH]):
                state[ARGUMENTS + i] = p.arguments[step[_START] + i] + own[p.roles[step[_START] + i]]
            call(step[_KERNEL], address_of(state + ARGUMENTS), step[_TASK], scratch)
            if timed:
                now = _now(state)
                p.tallies[thread * TALLY_WORDS + step[_TALLY]] += now - before
                before = now
    state[PRELUDE] = address_of(p.steps + limits[4] * _STEP_WORDS) if limits[4] < limits[5] else 0


def in_parallel(
    space: Workspace, portions: Sequence[Sequence[Piece]], tallies: Table | None = None
) -> Launch:
    """Returns a launch with a task for each piece. The pieces of a portion start in one thread's queue.

    In a plan that reads a clock, the time of each step is added to tallies[thread, the step's tally].
    """
    parts: list[Series] = []
    spans: dict[int, tuple[int, int]] = {}
    for part in (each for pieces in portions for piece in pieces for each in piece):
        if id(part) not in spans:
            start = spans[id(parts[-1])][1] if parts else 0
            spans[id(part)] = start, start + len(part.steps)
            parts.append(part)
    whole, limits = joined(parts), np.zeros((len(portions), max(map(len, portions)), 6), np.int64)
    for row, pieces in zip(limits, portions, strict=True):  # A short portion starts with empty tasks.
        row[len(row) - len(pieces) :] = [
            [edge for part in each for edge in spans[id(part)]] for each in pieces
        ]
    assert whole.steps[:, _LENGTH].max() <= MOST_ARGUMENTS
    arguments = _Pieces(
        whole.steps, *space.privates.relative(whole.arguments), space.privates.addresses, limits, tallies
    )
    return Launch(_run_piece, arguments, limits.size // 6, _SERIES_WEIGHT, (whole.memory, space.privates))
