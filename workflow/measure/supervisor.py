"""Measures one job. Its engines' repetitions alternate, so that drift hits them alike."""

import re
from collections.abc import Callable, Iterator, Mapping

from ..records.schema import Record
from ..records.store import Store
from .bench import Bench, Trial
from .messages import Job


def measure_job(
    job: Job,
    bench: Bench,
    known: Mapping[str, Record],
    say: Callable[[str], None],
    before_failure: Callable[[], None] = lambda: None,
) -> Iterator[Record]:
    """Stores and yields each record as soon as its cell is done.

    `known` has, by key, the last skip of a cell, or what another run has measured since this one was planned.
    `before_failure` may raise, if the failure that is about to be stored need not be the cell's fault.
    """
    trials = []
    for task in job.tasks:
        earlier = known.get(task.planned_key or job.site.key(task))
        if earlier is None or earlier.status == "skipped":
            trials.append(trial := bench.start(task, job.threads))
            if earlier and trial.is_sound:
                bench.probe(trial)
    for trial in _alternate(trials, bench, say):
        record = bench.record(trial)
        if record.status == "failed":
            before_failure()
        earlier = known.get(record.planned_key or record.key)
        yield earlier if earlier and _gist(earlier) == _gist(record) else Store(job.site.results).add(record)


def _alternate(trials: list[Trial], bench: Bench, say: Callable[[str], None]) -> Iterator[Trial]:
    """Yields each trial when it is over."""
    while trials:
        going = []
        for trial in trials:
            total = trial.task.settings.repetitions
            if trial.is_sound:
                say(f"{trial.task.cell.engine.name}: repetition {len(trial.repetitions) + 1} of {total}")
                bench.repeat(trial)
            if trial.is_sound and len(trial.repetitions) < total:
                going.append(trial)
            else:
                yield trial
        trials = going[::-1]  # The order reverses each round, so that no engine is always first.


def _gist(record: Record) -> tuple[str, str]:
    """Returns a skip without its figures, such as the free memory, so that it is not stored each time."""
    return record.status, re.sub(r"[\d.,]+", "", record.reason or "")
