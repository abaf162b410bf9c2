"""Runs a list of kernel launches in one call from Python, and in one parallel region.

Threads take tasks in order from a shared counter. A task waits only for the earlier stages, whose tasks
some running thread already holds, so a plan ends however few of its threads the system lets run.
"""

import os
import struct
import threading
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import types

from .compiler import Launch, entry_point, inline, record_type
from .memory import Array, empty
from .pointers import Floats, Integers, Ir, call, increment, observe, reader, yield_core

Stage = list[Launch]  # launches that do not depend on each other

SCRATCH = 1 << 17  # floats for each thread

_SPINS = 20_000  # some microseconds, after which a waiting thread offers its core to others
_WAKE_TASKS = 2  # waking the threads takes about as long as this many of the smallest tasks
_DONE = 16  # where the second counter is, two cache lines from the first


class _Job(NamedTuple):
    function: int
    arguments: int
    first: int  # the launch has tickets [first, end)
    end: int
    after: int  # tasks in earlier stages


class _Team(NamedTuple):
    jobs: int
    tasks: int
    threads: int
    counters: Integers  # tasks taken, and tasks done
    scratch: Floats


_JOB_BYTES = 8 * len(_Job._fields)
_read_job, _read_team = reader(record_type(_Job)), reader(record_type(_Team))


@inline
def _work(address: int, thread: int) -> None:
    team = _read_team(address)
    at = team.jobs
    ticket = increment(team.counters)
    while ticket < team.tasks:
        while ticket >= _read_job(at).end:
            at += _JOB_BYTES
        job = _read_job(at)
        spins = 0
        while observe(team.counters + _DONE) < job.after:
            spins += 1
            if spins > _SPINS:
                yield_core()
        call(job.function, job.arguments, ticket - job.first, team.scratch + thread * SCRATCH)
        increment(team.counters + _DONE)
        ticket = increment(team.counters)


@inline
def _reset(address: int) -> int:
    team = _read_team(address)
    team.counters[0] = team.counters[_DONE] = 0
    threads: int = team.threads
    return threads


def _alone(address: int) -> None:
    _reset(address)
    _work(address, 0)


def _together(address: int) -> None:
    for thread in numba.prange(_reset(address)):
        _work(address, thread)


@cache
def _runner(parallel: bool) -> Callable[[int], None]:
    return entry_point(_together if parallel else _alone, parallel=parallel)


@cache
def _scratch(threads: int) -> Array:
    return empty((threads, SCRATCH))


class _Pool:
    """Plans run one at a time: they share scratch, and numba's fallback pool aborts if entered twice."""

    lock = threading.Lock()
    used = False
    lost = False  # GNU OpenMP aborts in a process forked after it has started

    @classmethod
    def after_fork(cls) -> None:
        cls.lock, cls.lost = threading.Lock(), cls.used


os.register_at_fork(after_in_child=_Pool.after_fork)


def allowed_threads() -> int:
    _Pool.used = True  # asking starts the pool
    return 1 if _Pool.lost else int(numba.get_num_threads())


class Plan:
    """Stages, compiled and ready to run any number of times. It keeps their arrays alive."""

    def __init__(self, stages: Iterable[Stage], threads: int) -> None:
        self._stages = [[launch for launch in stage if launch.tasks] for stage in stages]
        launches = [launch for stage in self._stages for launch in stage]
        records = [list(_words(launch.arguments, launch.kernel.record)) for launch in launches]
        self._records = np.array([word for record in records for word in record], np.int64)

        jobs, tasks, shareable, address = [], 0, 0, self._records.ctypes.data
        for stage in self._stages:
            after = tasks
            for launch in stage:
                jobs.append(_Job(launch.kernel.compiled.address, address, tasks, tasks + launch.tasks, after))
                address += 8 * len(records[len(jobs) - 1])
                tasks += launch.tasks
            shareable += max(tasks - after - 1, 0)
        self._jobs = np.array(jobs, np.int64)

        self.threads = threads if shareable > _WAKE_TASKS else 1
        counters, scratch = np.zeros(2 * _DONE, np.int64), _scratch(self.threads)
        self._team = _Team(self._jobs.ctypes.data, tasks, self.threads, counters, scratch)
        self._header = np.array(list(_words(self._team, record_type(_Team))), np.int64)
        self._address = self._header.ctypes.data
        self._run = _runner(self.threads > 1)

    def run(self) -> None:
        with _Pool.lock:
            (_runner(False) if _Pool.lost else self._run)(self._address)


def _words(record: tuple[Any, ...], kind: Ir) -> Iterator[int]:
    """A NamedTuple as it lies in memory."""
    for value, field in zip(record, kind.types, strict=True):
        if field is types.int64:
            yield value
        elif field is types.float64:
            yield struct.unpack("q", struct.pack("d", value))[0]
        elif isinstance(value, tuple):
            yield from _words(value, field)
        elif value is None:
            yield 0
        else:
            assert value.dtype.char in ("f" if field.dtype is types.float32 else "lq") and value.flags.aligned
            yield value.ctypes.data
