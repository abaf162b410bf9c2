"""Measures one job. Its engines take turns, so that changes in the machine's pace hit them alike."""

import re
import secrets
from collections.abc import Callable, Iterator, Mapping

from ...kernels.problems import Pass
from ..records.identity import content_id
from ..records.schema import Contest, Ratio, Record
from ..records.store import Store
from .bench import Bench, Trial
from .messages import Job, Task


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
    rivals: dict[object, list[Task]] = {}  # Only cells that do the same work in the same type take turns.
    for task in job.tasks:
        rivals.setdefault((task.cell.workload_id, task.cell.dtype), []).append(task)
    for tasks in rivals.values():
        yield from _measure_rivals(job.changed(tasks=tasks), bench, known, say, before_failure)


def _measure_rivals(
    job: Job,
    bench: Bench,
    known: Mapping[str, Record],
    say: Callable[[str], None],
    before_failure: Callable[[], None],
) -> Iterator[Record]:
    trials = []
    for task in job.tasks:
        earlier = known.get(task.planned_key or job.site.key(task))
        if earlier is None or earlier.status == "skipped":
            trials.append(trial := bench.start(task, job.threads))
            if earlier and trial.is_sound:
                bench.probe(trial)
    contest = content_id(secrets.token_hex())
    for trial in _in_rounds(trials, bench, say):
        record = bench.record(trial)
        if record.status == "failed":
            before_failure()
        if trial.is_sound and (rivals := [each for each in trials if each is not trial and each.is_sound]):
            ratios = {job.site.key(rival.task): _ratios(trial, rival) for rival in rivals}
            record = record.changed(contest=Contest(id=contest, ratios=ratios))
        earlier = known.get(record.planned_key or record.key)
        yield earlier if earlier and _gist(earlier) == _gist(record) else Store(job.site.results).add(record)


def _in_rounds(trials: list[Trial], bench: Bench, say: Callable[[str], None]) -> Iterator[Trial]:
    """Yields each trial when it is over."""
    while True:
        going = []
        for trial in trials:
            if trial.is_sound and len(trial.repetitions) < trial.task.settings.repetitions:
                going.append(trial)
            else:
                yield trial
        if not going:
            return
        names, first = ", ".join(trial.task.cell.engine.name for trial in going), going[0]
        say(f"{names}: repetition {len(first.repetitions) + 1} of {first.task.settings.repetitions}")
        bench.repeat(going)
        trials = going[::-1]  # The order reverses each round, so that no engine is always first.


def _ratios(trial: Trial, rival: Trial) -> dict[Pass, Ratio]:
    from ..analysis.pairs import ratio_over  # This loads SciPy, which a job of one engine does without.

    passes = [name for name in trial.task.cell.passes if name in rival.task.cell.passes]
    return {name: ratio_over(pairs, name) for name in passes} if (pairs := trial.pairs_with(rival)) else {}


def _gist(record: Record) -> tuple[str, str]:
    """Returns a skip without its figures, such as the free memory, so that it is not stored each time."""
    return record.status, re.sub(r"[\d.,]+", "", record.reason or "")
