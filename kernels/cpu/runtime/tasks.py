"""Launches as tables of tasks, which compiled code can run without Python."""

import struct
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numba import types

from ..simd.pointers import Floats, Integers, Ir, call
from .compiler import Kernel, Launch, inline
from .memory import Table

TASK_WORDS = 3  # a kernel's address, that of its arguments, and the task's number
_LANE_WEIGHT = 8  # work is cut into lanes only where each is worth a thread


def words(record: tuple[Any, ...], kind: Ir) -> Iterator[int]:
    """A NamedTuple as it lies in memory."""
    for value, field in zip(record, kind.types, strict=True):
        if field is types.int64:
            yield value
        elif field is types.float64:
            yield struct.unpack("q", struct.pack("d", value))[0]
        elif isinstance(value, tuple):
            yield from words(value, field)
        elif value is None:
            yield 0
        else:
            assert value.dtype.char in ("f" if field.dtype is types.float32 else "lq") and value.flags.aligned
            yield value.ctypes.data


def arguments_of(launches: Sequence[Launch]) -> tuple[Table, list[int]]:
    """The launches' arguments one after another, and the word at which each starts."""
    records = [list(words(launch.arguments, launch.kernel.record)) for launch in launches]
    starts = list(accumulate(map(len, records), initial=0))
    return np.array([word for record in records for word in record], np.int64), starts[:-1]


@inline
def run_task(task: Integers, scratch: Floats) -> None:
    call(task[0], task[1], task[2], scratch)


class Series(NamedTuple):
    """Tasks for one thread to run in order."""

    tasks: Table  # (count, TASK_WORDS)
    memory: object  # what their addresses point to


_NOTHING = np.zeros((0, TASK_WORDS), np.int64)


def series(launches: Sequence[Launch]) -> Series:
    return repeated(lambda _: launches, range(1))


def repeated(body: Callable[[int], Sequence[Launch]], rounds: range) -> Series:
    """The launches of body(i) for each i, at a planning cost that does not grow with the rounds.

    The first and the last round are free to differ. Over the others, every argument must be linear in i.
    """
    if len(rounds) > 5:
        return joined([repeated(body, rounds[:1]), _linear(body, rounds[1:-1]), repeated(body, rounds[-1:])])
    launches = [launch for i in rounds for launch in body(i)]
    arguments, starts = arguments_of(launches)
    return Series(_tasks(launches, starts, arguments.ctypes.data), (launches, arguments))


def _linear(body: Callable[[int], Sequence[Launch]], rounds: range) -> Series:
    samples = [body(rounds[i]) for i in (0, 1, -1)]
    (first, starts), (second, _), (last, _) = map(arguments_of, samples)
    each = np.arange(len(rounds))
    arguments = first + each[:, None] * (second - first)
    assert np.array_equal(arguments[-1], last)
    tasks = np.tile(_tasks(samples[0], starts, arguments.ctypes.data), (len(rounds), 1, 1))
    tasks[..., 1] += each[:, None] * first.nbytes
    return Series(tasks.reshape(-1, TASK_WORDS), (samples, arguments))


def _tasks(launches: Sequence[Launch], starts: list[int], address: int) -> Table:
    rows = [
        (launch.kernel.address, address + 8 * start, task)
        for launch, start in zip(launches, starts, strict=True)
        for task in range(launch.tasks)
    ]
    return np.array(rows, np.int64).reshape(-1, TASK_WORDS)


def joined(parts: Sequence[Series]) -> Series:
    return Series(np.concatenate([_NOTHING, *(part.tasks for part in parts)]), parts)


class _Lanes(NamedTuple):
    tasks: Integers
    starts: Integers


@Kernel
def _run_lane(p: _Lanes, lane: int, scratch: Floats) -> None:
    for task in range(p.starts[lane], p.starts[lane + 1]):
        run_task(p.tasks + task * TASK_WORDS, scratch)


def in_parallel(lanes: Sequence[Series]) -> Launch:
    """One task for each series. What a series writes and reads again stays in one core's cache."""
    whole = joined(lanes)
    starts = np.array([0, *accumulate(len(lane.tasks) for lane in lanes)], np.int64)
    return Launch(_run_lane, _Lanes(whole.tasks, starts), len(lanes), _LANE_WEIGHT, whole.memory)
