"""Runs a list of kernel launches in one call from Python, and in one parallel region.

Each thread has a queue with its share of every launch, so it meets the same data from layer to layer and from
run to run. A thread that has waited a while takes tasks from the other queues, so a plan ends however few of
its threads the system lets run.
"""

import copy
import os
import sysconfig
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from itertools import accumulate
from typing import NamedTuple

import numba
import numpy as np

from ..simd.pointers import (
    Floats,
    Integers,
    Ir,
    as_integers,
    increment,
    increment_if_equal,
    present,
    read_clock,
    read_counter,
    reader,
    yield_core,
)
from . import openmp
from .compiler import Launch, c_function, entry_point, inline, postpone_if_missing, record_type
from .memory import Array, Table, empty
from .tasks import (
    CLOCK,
    PRELUDE,
    STAGE,
    STATE_FLOATS,
    TASK_WORDS,
    THREAD,
    UNTIMED,
    arguments_of,
    run_task,
    words,
)

Stage = list[Launch]  # The launches of a stage are independent. A stage starts when the one before has ended.

SCRATCH = 1 << 18  # Each thread has this many floats of scratch memory.

_HAS_GIL = not sysconfig.get_config_var("Py_GIL_DISABLED")
_SPINS_BEFORE_HELPING = 4_000  # A thread that has waited this long, about two microseconds, helps the others.
_SPINS_BEFORE_YIELDING = 20_000  # A thread that has waited this long offers its core to other processes.
_WAKE_TASKS = 2  # Waking the threads takes about as long as this many of the smallest tasks.
_COUNTER_SPACING = 16  # Counters lie a pair of cache lines apart, so that threads do not contend for lines.
_ENTRY_WORDS = TASK_WORDS + 1  # A queue's entry is a task, and the number of tasks in all earlier stages.


class _Team(NamedTuple):
    """The state that all the threads of a running plan share."""

    entries: Integers  # The queues lie here one after another.
    starts: Integers  # Queue q has the entries from starts[q] up to starts[q + 1].
    threads: int
    counters: Integers  # The first counts finished tasks. Each later one is the next entry of a queue.
    scratch: Floats
    openmp_thread: int  # This is the address of `_openmp_thread`, if OpenMP starts the threads.
    team_size: int  # OpenMP starts this many threads.
    # The rest is set only in a plan that reads a clock as it goes.
    rows: Integers = None  # The task that is the i-th to finish fills row rows[i] of `readings`, unless -1.
    readings: Integers = None  # (count, 2): seconds and nanoseconds
    clock: int = UNTIMED


_read_team = reader(record_type(_Team))


@inline
def _run_next_task(team: _Team, queue: int, done: int, scratch: Floats) -> bool:
    """Runs the queue's next task if it may start once `done` tasks are finished. Tells whether it ran."""
    counter = team.counters + (queue + 1) * _COUNTER_SPACING
    index = read_counter(counter)
    entry = team.entries + index * _ENTRY_WORDS
    if index == team.starts[queue + 1] or done < entry[TASK_WORDS] or not increment_if_equal(counter, index):
        return False
    state = as_integers(scratch)
    if state[STAGE] != entry[TASK_WORDS]:  # What a prelude has read may have changed since an earlier stage.
        state[STAGE], state[PRELUDE] = entry[TASK_WORDS], 0
    run_task(entry, scratch)
    finished = increment(team.counters)
    if present(team.rows) and team.rows[finished] >= 0:
        read_clock(team.clock, team.readings + 2 * team.rows[finished])
    return True


@inline
def _work(address: int, thread: int) -> None:
    """Runs tasks on one thread until the whole plan is finished."""
    team = _read_team(address)
    scratch, done, spins = team.scratch + (thread * (STATE_FLOATS + SCRATCH) + STATE_FLOATS), 0, 0
    state = as_integers(scratch)
    state[THREAD], state[STAGE], state[CLOCK] = thread, -1, team.clock
    while done < team.starts[team.threads]:
        if _run_next_task(team, thread, done, scratch):
            spins = 0
            continue
        spins += 1
        if spins > _SPINS_BEFORE_HELPING and _run_next_task(team, spins % team.threads, done, scratch):
            spins = _SPINS_BEFORE_HELPING
        elif spins > _SPINS_BEFORE_YIELDING:
            yield_core()
        done = read_counter(team.counters)


@inline
def _reset(address: int) -> int:
    """Rewinds the counters for a new run, and returns the number of queues."""
    team = _read_team(address)
    team.counters[0] = 0
    for queue in range(team.threads):
        team.counters[(queue + 1) * _COUNTER_SPACING] = team.starts[queue]
    threads: int = team.threads
    return threads


def _run_alone(address: int) -> None:
    _reset(address)
    _work(address, 0)


def _run_with_prange(address: int) -> None:
    for thread in numba.prange(_reset(address)):
        _work(address, thread)


def _openmp_thread(address: int) -> None:
    _work(address, openmp.thread_number())


def _run_with_openmp(address: int) -> None:
    team = _read_team(address)
    _reset(address)
    openmp.parallel(team.openmp_thread, address, team.team_size, 0)


@cache
def _compiled_openmp_thread() -> Ir:
    return c_function(_openmp_thread, numba.int64)


@cache
def _runner(parallel: bool) -> Callable[[int], None]:
    """Returns the compiled function that runs a plan, given the address of its `_Team`."""
    if parallel and openmp.link():
        return entry_point(_run_with_openmp, parallel=False, nogil=True)
    return entry_point(_run_with_prange if parallel else _run_alone, parallel=parallel)


def _postpone_runner_if_missing(parallel: bool) -> bool:
    """Within `postponed`, has the runner compiled alongside the kernels. Tells whether it was missing."""
    needs: dict[Callable[[int], None], Callable[[], object]]
    if parallel and openmp.link():
        needs = {_openmp_thread: _compiled_openmp_thread, _run_with_openmp: partial(_runner, True)}
    else:
        needs = {_run_with_prange if parallel else _run_alone: partial(_runner, parallel)}
    missing = [
        function for function, compilation in needs.items() if postpone_if_missing(function, compilation)
    ]
    return bool(missing)


@cache
def _scratch(threads: int) -> Array:
    return empty((threads, STATE_FLOATS + SCRATCH))


class _Pool:
    """The state of numba's thread pool in this process.

    Plans run one at a time, because they share scratch memory and numba's fallback pool aborts if it is
    entered twice.
    """

    lock = threading.Lock()
    used = False
    lost_in_fork = False  # A process forked after GNU OpenMP has started must not use it, or it aborts.

    @classmethod
    def after_fork(cls) -> None:
        cls.lock, cls.lost_in_fork = threading.Lock(), cls.used


os.register_at_fork(after_in_child=_Pool.after_fork)


def allowed_threads() -> int:
    _Pool.used = True  # Asking numba for the number starts its pool.
    return 1 if _Pool.lost_in_fork else int(numba.get_num_threads())


def _shareable(stage: Stage) -> int:
    """Returns how much of a stage other threads could take on, counted in the smallest tasks."""
    heaviest = max((launch.weight for launch in stage), default=0)
    return sum(launch.tasks * launch.weight for launch in stage) - heaviest


def queue_of_each_task(stage: Stage, threads: int) -> Iterator[int]:
    """Gives each queue a run of a launch's tasks. Launches start at different queues, to spread out."""
    first = 0
    for launch in stage:
        workers = min(threads, launch.tasks)
        yield from ((first + task * workers // launch.tasks) % threads for task in range(launch.tasks))
        first += launch.tasks


class Plan:
    """A list of stages, compiled and ready to run any number of times. It keeps their arrays alive."""

    def __init__(self, stages: Iterable[Stage], threads: int) -> None:
        self._stages = [[launch for launch in stage if launch.tasks] for stage in stages if stage]
        sizes = [sum(launch.tasks for launch in stage) for stage in self._stages]
        self.threads = threads if sum(map(_shareable, self._stages)) > _WAKE_TASKS else 1

        self._arguments, starts = arguments_of([launch for stage in self._stages for launch in stage])
        base = self._arguments.ctypes.data
        addresses = (base + 8 * start for start in starts)
        queues: list[list[int]] = [[] for _ in range(self.threads)]
        for stage, after in zip(self._stages, accumulate(sizes, initial=0), strict=False):
            places = queue_of_each_task(stage, self.threads)
            for launch in stage:
                function, arguments = launch.kernel.address, next(addresses)
                for task in range(launch.tasks):
                    queues[next(places)] += function, arguments, task, after

        entries = np.array([word for queue in queues for word in queue], np.int64)
        ends = np.array([0, *accumulate(len(queue) // _ENTRY_WORDS for queue in queues)], np.int64)
        counters = np.zeros((self.threads + 2) * _COUNTER_SPACING, np.int64)[_COUNTER_SPACING // 2 :]
        if _postpone_runner_if_missing(self.threads > 1):
            return
        openmp_thread, team_size = 0, 1
        if self.threads > 1 and openmp.link():
            openmp_thread, team_size = _compiled_openmp_thread().address, min(self.threads, allowed_threads())
        self._set_team(
            _Team(entries, ends, self.threads, counters, _scratch(self.threads), openmp_thread, team_size)
        )
        self._run = _runner(self.threads > 1)

    def run(self) -> None:
        # This run holds the GIL, which guards its scratch memory at no cost.
        if self.threads == 1 and _HAS_GIL:
            self._run(self._address)
            return
        with _Pool.lock:
            (_runner(False) if _Pool.lost_in_fork else self._run)(self._address)

    def reading_clock(self, clock: int, counts: Sequence[int], readings: Table) -> "Plan":
        """Returns a twin of this plan, with the same queues and code, that also reads a POSIX clock.

        It writes the seconds and nanoseconds to `readings[i]` once `counts[i]` tasks have finished.
        """
        assert readings.shape == (len(counts), 2) and readings.flags.c_contiguous
        rows = np.full(self._team.starts[-1], -1, np.int64)
        rows[np.array(counts, np.int64) - 1] = np.arange(len(counts))
        twin = copy.copy(self)
        twin._set_team(self._team._replace(rows=rows, readings=readings, clock=clock))
        return twin

    def _set_team(self, team: _Team) -> None:
        self._team = team
        self._header = np.array(list(words(team, record_type(_Team))), np.int64)
        self._address = self._header.ctypes.data
