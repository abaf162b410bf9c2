"""Runs a list of kernel launches in one call from Python, and in one parallel region.

Each thread has a queue with its share of every launch, so it meets the same data from layer to layer and from
run to run. A thread that has waited a while takes tasks from the other queues, so a plan ends however few of
its threads the system lets run.
"""

import os
import sysconfig
import threading
from collections.abc import Callable, Iterable
from functools import cache, partial
from itertools import accumulate
from typing import NamedTuple

import numba
import numpy as np

from ..simd.pointers import Floats, Integers, Ir, advance, increment, observe, reader, yield_core
from . import openmp
from .compiler import Launch, c_function, entry_point, inline, is_put_off, record_type
from .memory import Array, empty
from .tasks import TASK_WORDS, arguments_of, run_task, words

Stage = list[Launch]  # launches that do not depend on each other

SCRATCH = 1 << 17  # floats for each thread

_HAS_GIL = not sysconfig.get_config_var("Py_GIL_DISABLED")
_PATIENCE = 4_000  # spins, about two microseconds, after which a waiting thread helps the others
_SPINS = 20_000  # after which it offers its core to other processes
_WAKE_TASKS = 2  # waking the threads takes about as long as this many of the smallest tasks
_APART = 16  # words between two counters: a pair of cache lines
_ENTRY = TASK_WORDS + 1  # a task, and how many tasks there are in earlier stages


class _Team(NamedTuple):
    entries: Integers  # the queues, one after another
    starts: Integers  # of each queue, and the end of the last
    threads: int
    counters: Integers  # tasks done, and then the next entry of each queue
    scratch: Floats
    member: int  # the address of `_member`, if OpenMP starts the threads
    members: int  # how many it starts


_read_team = reader(record_type(_Team))


@inline
def _take(team: _Team, queue: int, done: int, scratch: Floats) -> bool:
    """Run the queue's next task, if its turn has come once `done` tasks are over."""
    counter = team.counters + (queue + 1) * _APART
    index = observe(counter)
    entry = team.entries + index * _ENTRY
    if index == team.starts[queue + 1] or done < entry[TASK_WORDS] or not advance(counter, index):
        return False
    run_task(entry, scratch)
    increment(team.counters)
    return True


@inline
def _work(address: int, thread: int) -> None:
    team = _read_team(address)
    scratch, done, spins = team.scratch + thread * SCRATCH, 0, 0
    while done < team.starts[team.threads]:
        if _take(team, thread, done, scratch):
            spins = 0
            continue
        spins += 1
        if spins > _PATIENCE and _take(team, spins % team.threads, done, scratch):
            spins = _PATIENCE
        elif spins > _SPINS:
            yield_core()
        done = observe(team.counters)


@inline
def _reset(address: int) -> int:
    team = _read_team(address)
    team.counters[0] = 0
    for queue in range(team.threads):
        team.counters[(queue + 1) * _APART] = team.starts[queue]
    threads: int = team.threads
    return threads


def _alone(address: int) -> None:
    _reset(address)
    _work(address, 0)


def _together(address: int) -> None:
    for thread in numba.prange(_reset(address)):
        _work(address, thread)


def _member(address: int) -> None:
    _work(address, openmp.thread_number())


def _with_openmp(address: int) -> None:
    team = _read_team(address)
    _reset(address)
    openmp.parallel(team.member, address, team.members, 0)


@cache
def _compiled_member() -> Ir:
    return c_function(_member, numba.int64)


@cache
def _runner(parallel: bool) -> Callable[[int], None]:
    if parallel and openmp.link():
        return entry_point(_with_openmp, parallel=False, nogil=True)
    return entry_point(_together if parallel else _alone, parallel=parallel)


def _is_runner_put_off(parallel: bool) -> bool:
    """While compilations are `postponed`, the runner is compiled beside the kernels and not before them."""
    needs: dict[Callable[[int], None], Callable[[], object]]
    if parallel and openmp.link():
        needs = {_member: _compiled_member, _with_openmp: partial(_runner, True)}
    else:
        needs = {_together if parallel else _alone: partial(_runner, parallel)}
    missing = [function for function, compilation in needs.items() if is_put_off(function, compilation, 0)]
    return bool(missing)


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


def _shareable(stage: Stage) -> int:
    """The work that other threads could take, in the smallest tasks."""
    heaviest = max((launch.weight for launch in stage), default=0)
    return sum(launch.tasks * launch.weight for launch in stage) - heaviest


class Plan:
    """Stages, compiled and ready to run any number of times. It keeps their arrays alive."""

    def __init__(self, stages: Iterable[Stage], threads: int) -> None:
        self._stages = [[launch for launch in stage if launch.tasks] for stage in stages if stage]
        sizes = [sum(launch.tasks for launch in stage) for stage in self._stages]
        self.threads = threads if sum(map(_shareable, self._stages)) > _WAKE_TASKS else 1

        self._arguments, starts = arguments_of([launch for stage in self._stages for launch in stage])
        base = self._arguments.ctypes.data
        addresses = (base + 8 * start for start in starts)
        queues: list[list[int]] = [[] for _ in range(self.threads)]
        for stage, after in zip(self._stages, accumulate(sizes, initial=0), strict=False):
            first = 0  # the queue that gets the launch's first task; odd tasks go round
            for launch in stage:
                function, arguments = launch.kernel.address, next(addresses)
                hands = min(self.threads, launch.tasks)
                for task in range(launch.tasks):
                    queue = (first + task * hands // launch.tasks) % self.threads
                    queues[queue] += function, arguments, task, after
                first += launch.tasks

        entries = np.array([word for queue in queues for word in queue], np.int64)
        ends = np.array([0, *accumulate(len(queue) // _ENTRY for queue in queues)], np.int64)
        counters = np.zeros((self.threads + 2) * _APART, np.int64)[_APART // 2 :]
        if _is_runner_put_off(self.threads > 1):
            return
        member, members = 0, 1
        if self.threads > 1 and openmp.link():
            member, members = _compiled_member().address, min(self.threads, allowed_threads())
        self._team = _Team(entries, ends, self.threads, counters, _scratch(self.threads), member, members)
        self._header = np.array(list(words(self._team, record_type(_Team))), np.int64)
        self._address = self._header.ctypes.data
        self._run = _runner(self.threads > 1)

    def run(self) -> None:
        if self.threads == 1 and _HAS_GIL:  # it keeps the GIL, which guards its scratch at no cost
            self._run(self._address)
            return
        with _Pool.lock:
            (_runner(False) if _Pool.lost else self._run)(self._address)
