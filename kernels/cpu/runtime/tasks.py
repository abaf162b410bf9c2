"""Turns launches into tables of tasks, which compiled code can run without Python."""

import struct
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numba import types

from ..simd.pointers import Floats, Integers, Ir, call
from .compiler import Kernel, Launch, inline
from .memory import Table

TASK_WORDS = 3  # A task is its kernel's address, the address of its arguments, and its number.
_SERIES_WEIGHT = 8  # Work is cut into series only where each is worth a thread, so each counts as heavy.


def words(record: tuple[Any, ...], kind: Ir) -> Iterator[int]:
    """Yields the 64-bit words of a NamedTuple, as compiled code expects to find them in memory."""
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
    """Returns the launches' arguments in one array of words, and the index where each launch's begin."""
    records = [list(words(launch.arguments, launch.kernel.record)) for launch in launches]
    starts = list(accumulate(map(len, records), initial=0))
    return np.array([word for record in records for word in record], np.int64), starts[:-1]


@inline
def run_task(task: Integers, scratch: Floats) -> None:
    call(task[0], task[1], task[2], scratch)


class Series(NamedTuple):
    """A list of tasks that one thread runs in order."""

    tasks: Table  # (count, TASK_WORDS)
    memory: object  # This keeps alive what the tasks' addresses point to.


_NO_TASKS = np.zeros((0, TASK_WORDS), np.int64)


def series(launches: Sequence[Launch]) -> Series:
    return repeated(lambda _: launches, range(1))


def repeated(body: Callable[[int], Sequence[Launch]], rounds: range) -> Series:
    """Returns the launches of body(i) for each round i, without calling `body` for every round.

    The first and the last round may be anything. Over the rounds between, every argument must be linear in i.
    """
    if len(rounds) > 5:
        return joined(
            [repeated(body, rounds[:1]), _extrapolated(body, rounds[1:-1]), repeated(body, rounds[-1:])]
        )
    launches = [launch for i in rounds for launch in body(i)]
    arguments, starts = arguments_of(launches)
    return Series(_tasks(launches, starts, arguments.ctypes.data), (launches, arguments))


def _extrapolated(body: Callable[[int], Sequence[Launch]], rounds: range) -> Series:
    """Plans rounds by extrapolating the arguments of the first two, and checks that against the last."""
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
    return Series(np.concatenate([_NO_TASKS, *(part.tasks for part in parts)]), parts)


class _SeriesTable(NamedTuple):
    tasks: Integers
    starts: Integers


@Kernel
def _run_series(p: _SeriesTable, part: int, scratch: Floats) -> None:
    for task in range(p.starts[part], p.starts[part + 1]):
        run_task(p.tasks + task * TASK_WORDS, scratch)


def in_parallel(parts: Sequence[Series]) -> Launch:
    """Returns a launch with one task for each series, so that a series' data stays in one core's cache."""
    whole = joined(parts)
    starts = np.array([0, *accumulate(len(part.tasks) for part in parts)], np.int64)
    return Launch(_run_series, _SeriesTable(whole.tasks, starts), len(parts), _SERIES_WEIGHT, whole.memory)
