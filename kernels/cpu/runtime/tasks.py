"""Turns launches into tables of tasks, which compiled code can run without Python."""

import struct
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from numba import types

from ..simd.pointers import Floats, Integers, Ir, call
from .compiler import Launch, inline
from .memory import Table

TASK_WORDS = 3  # A task is its kernel's address, the address of its arguments, and its number.

# A thread's state lies just before its scratch memory. These are the indices of its words from there.
THREAD = -1  # The thread's number
STAGE = -2  # The number of tasks before the stage of its last task
PRELUDE = -3  # The prelude whose results are in its private arrays, or 0
CLOCK = -4  # The clock that its plan reads, or UNTIMED
READING = -6  # Two words for a reading of that clock
MOST_ARGUMENTS = 248
ARGUMENTS = -8 - MOST_ARGUMENTS  # The arguments of the step of a series that it is running
STATE_FLOATS = -2 * ARGUMENTS
UNTIMED = -1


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
