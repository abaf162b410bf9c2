"""Reads a store for the page. Checking and parsing is most of the cost, so a large store takes all CPUs."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Container, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import suppress
from functools import partial

from ....kernels.problems import UserProblem
from ....platforms.facts import Machine
from ....platforms.probe import probe
from ...base.collector import collect_rarely
from ...records.schema import FALLBACK, AnyCell, Record, Repetition
from ...records.store import Store
from .rows import Shown

BATCH = 250  # the number of records that a process reads at a time
_BATCHES_PER_PROCESS = 3  # Fewer do not repay the cost of starting a process.
_MOST_PROCESSES = 8

Batch = tuple[list[Shown], list[str]]


def read_store(store: Store, warn: Callable[[str], None], hidden: Container[str]) -> list[Shown]:
    """Returns all records but the `hidden`, oldest first, without the parts that no analysis here uses."""
    names, found = [name for name in store.names() if name not in hidden], []
    for shown, warnings in _read_all(store, [names[i : i + BATCH] for i in range(0, len(names), BATCH)]):
        found += shown
        for line in warnings:
            warn(line)
    return sorted(found, key=lambda each: each.record.order)


def _read_all(store: Store, batches: Sequence[list[str]]) -> Iterator[Batch]:
    read, done = partial(_read, store), 0
    wanted = min(len(batches) // _BATCHES_PER_PROCESS, _MOST_PROCESSES)
    if wanted > 1 and (count := min(wanted, probe().usable_cpus)) > 1:
        with suppress(OSError, NotImplementedError, BrokenExecutor):  # This process then reads what is left.
            pool = ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), _start_reader)
            try:
                for batch in pool.map(read, batches):
                    yield batch
                    done += 1
            finally:
                pool.shutdown(cancel_futures=True)
    yield from map(read, batches[done:])


def _start_reader() -> None:
    """Sets up a reading process: it leaves interrupts to its parent, and exits if the parent is killed."""

    def follow() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    collect_rarely()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=follow, daemon=True).start()


def _read(store: Store, names: list[str]) -> Batch:
    warnings: list[str] = []
    cells: dict[object, AnyCell] = {}
    machines: dict[str, Machine] = {}
    found = []
    for record in store.scan(warnings.append, names):
        twin = record.cell
        if not isinstance(twin.problem, UserProblem):  # Equal ones may differ in their names and outlines.
            twin = cells.setdefault((type(twin), twin.problem), twin)
        if twin is not record.cell:  # A copy of the twin shares its definition and its cached workload_id.
            own = {key: value for key, value in record.cell if key != "problem"}
            record = record.model_copy(update={"cell": twin.model_copy(update=own)})
        shown = Shown.of(record)
        found.append(shown._replace(record=_slim(record, machines)))
    return found, warnings


def _slim(record: Record, machines: dict[str, Machine]) -> Record:
    def slim(each: Repetition) -> Repetition:
        timings = {name: timing.model_copy(update={"layers_s": {}}) for name, timing in each.timings.items()}
        checks = record.repetitions[0].checks[: bool(each.checks)]  # One check is enough for `checked`.
        fallback = {FALLBACK: each.algorithms[FALLBACK]} if FALLBACK in each.algorithms else {}
        return each.model_copy(
            update={"timings": timings, "checks": checks, "algorithms": fallback, "projections": {}}
        )

    if machines.get(record.fingerprint) != record.machine:
        machines[record.fingerprint] = record.machine
    repetitions = tuple(map(slim, record.repetitions))
    return record.model_copy(
        update={"repetitions": repetitions, "machine": machines[record.fingerprint], "log": None}
    )
