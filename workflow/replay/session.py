"""Measures records again, stores what it measured, and judges it."""

import random
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from ...kernels.problems import Pass, Problem
from ...platforms.probe import probe
from ..analysis import stopping
from ..analysis.comparison import (
    OTHER_FALLBACK,
    Comparison,
    compare_stored,
    disqualify,
    observations,
    observe,
    qualify,
    without_times,
)
from ..analysis.pairs import ratio_of, turns_of
from ..analysis.verdict import Judgement, Observation, Rule
from ..base.errors import notify
from ..base.files import require_cache
from ..engines import authorship
from ..engines.registry import EngineSource
from ..engines.snapshot import Snapshot
from ..grid.cells import Variant
from ..grid.leftovers import scratch
from ..measure.bench import Bench, Trial
from ..measure.lock import machine_lock
from ..measure.messages import Site
from ..measure.turns import Extra
from ..records.caveats import Kind
from ..records.provenance import origin
from ..records.schema import Method, Record, Settings
from ..records.store import Store
from ..workloads.workload import Workload, passes_of
from .place import Place, place_of
from .workdir import workdir_for

# An imported record has no settings of ours, so it is replayed with a grid's defaults.
_PLATFORM = "local"
_SETTINGS = Settings(seed=0, repetitions=3, num_batches=5, timeout_s=900, method=Method())
# Samples are cheap beside starting two processes, so a pair takes more of them than a grid does.
_MOST_SAMPLES, _SAMPLING_S = 40, 1.5
_SAMPLING_SHARE = 0.05  # A pair spends at most this share of the budget on further samples of a pass.


class _NoTime(Exception):
    """A side failed or was skipped."""


@dataclass(frozen=True)
class Side:
    """A record's cell and sampling, to be run with this code."""

    record: Record
    source: EngineSource
    model: Path | None = None  # where the problem's model file lies
    workload: Snapshot | None = None  # the code of a user's workload
    workdir: Path | None = None  # the working folder's counterpart, if the code is a whole commit's

    @cached_property
    def place(self) -> Place:
        return place_of(self.record)

    @property
    def settings(self) -> Settings:
        return self.record.settings or _SETTINGS

    @cached_property
    def problem(self) -> Problem:
        """A model's file is read again, since its weights fit only the layers that we make of it today."""
        recorded = self.record.cell.problem
        assert recorded.op != "other", "such a record is refused before anything runs"
        if recorded.op != "network" or not self.model:
            return recorded
        from ..workloads.onnx.reader import read_again  # The package onnx is optional.

        if (network := read_again(recorded, self.model)) != recorded:
            notify("  this benchbook reads the model into other layers than the record's, and runs those")
        return network

    @property
    def passes(self) -> tuple[Pass, ...]:
        """The record's passes that this code runs."""
        return self.source.passes_of(self.problem, self.record.cell.passes)


class Session:
    """`rule` is already shared among all the tests. `budget_s` is for each comparison.

    `say` gets the progress.
    """

    def __init__(
        self, store: Store, rule: Rule, budget_s: float, say: Callable[[str], None] = notify
    ) -> None:
        self._store, self._rule, self._budget_s, self._say = store, rule, budget_s, say
        token = origin()
        self._site = Site(results=store.results, machine=probe(), origin=token, user=token)

    @property
    def machine(self) -> tuple[str, str]:
        return self._site.fingerprint, self._site.origin

    def is_here(self, record: Record) -> bool:
        return (record.fingerprint, record.origin) == self.machine

    def apart(self, side: Side) -> Comparison:
        """Measures the record's cell, and judges the new repetitions against the stored ones."""
        old, passes = side.record, side.passes
        if old.imported:
            return self._beside_import(side)
        with self._bench(old, side) as bench:
            trial = self._start(bench, side, passes)
            # Another machine gets only a ratio, so more repetitions would not change its verdict.
            has_time = self._timer() if self.is_here(old) else lambda: False
            judgements = None

            def repeat() -> dict[Pass, Observation]:
                self._say(f"  repetition {len(trial.repetitions) + 1}")
                _repeat(bench, [trial])
                return {name: observe(trial.repetitions[-1], name) for name in passes}

            with suppress(_NoTime):
                if old.status == "ok":
                    stored = {name: observations(old, name) for name in passes}
                    judgements = stopping.replay_apart(stored, repeat, has_time, self._rule)
                while judgements is None and len(trial.repetitions) < side.settings.repetitions:
                    repeat()
            new = self._finish(bench, trial, old)
        if judgements is None:
            return Comparison(old, new, dict.fromkeys(passes, without_times(old, new)), old)
        return Comparison(old, new, qualify(judgements, old, new), old)

    def _beside_import(self, side: Side) -> Comparison:
        """Replays an imported record. That gives only a ratio, so the default repetitions are enough."""
        old, problem = side.record, side.problem
        passes = passes_of(problem) if problem.op == "network" else old.cell.passes
        with self._bench(old, side) as bench:
            trial = self._start(bench, side, side.source.passes_of(problem, passes))
            while trial.is_sound and len(trial.repetitions) < side.settings.repetitions:
                self._say(f"  repetition {len(trial.repetitions) + 1}")
                bench.repeat([trial])
            new = self._finish(bench, trial, old)
        comparison = compare_stored(old, new, self._rule)
        lacking = Judgement("inconclusive", reason=f"{new.cell.engine.name} does not time this pass")
        judgements = dict.fromkeys(old.cell.passes, lacking) | {**comparison.judgements}
        return replace(comparison, judgements=judgements)

    def paired(
        self, before: Side, after: Side, is_clear: stopping.IsClear = stopping.are_final
    ) -> Comparison:
        """Measures both sides in pairs of fresh processes, which take turns sample by sample if they can."""
        passes = tuple(name for name in before.passes if name in after.passes)
        is_one_engine = before.source.engine.name == after.source.engine.name
        with self._bench(before.record, before, after) as bench:
            old, new = (self._start(bench, side, passes) for side in (before, after))
            if is_one_engine and old.threads == new.threads:
                new.scratch = old.scratch  # An engine notes its choices there, such as PyTorch's layout.
            extra = Extra(_MOST_SAMPLES, min(_SAMPLING_S, _SAMPLING_SHARE * self._budget_s))
            judgements = None

            def pair() -> dict[Pass, float]:
                self._say(f"  pair {len(new.repetitions) + 1}")
                # The old side is first at first, since the new code can follow any choice that it makes.
                _repeat(bench, random.sample([old, new], 2) if old.repetitions else [old, new], extra)
                return {name: ratio_of(new.pairs_with(old)[-1], name) for name in passes}

            with suppress(_NoTime):
                judgements = stopping.replay_pairs(pair, self._timer(), self._rule, is_clear)
            for trial in (old, new):
                if trial.is_sound and not trial.repetitions:  # The other side cannot run. Check it once.
                    bench.repeat([trial])
            baseline, record = self._finish(bench, old, before.record), self._finish(bench, new, after.record)
        unhashed = [
            each for each in (*record.warnings, *baseline.warnings) if each.kind == Kind.UNHASHED_CODE
        ]
        if judgements and unhashed:
            doubt = f"both sides ran today's version of some code ({unhashed[0]})"
            judgements = {
                name: replace(each, verdict="inconclusive", reason=doubt) if each.verdict == "same" else each
                for name, each in judgements.items()
            }
        # Each side starts with its record's fallback. One that falls back further was timed in two ways.
        if judgements and (old.miss or new.miss or (is_one_engine and baseline.fallback != record.fallback)):
            judgements = {
                name: replace(each, verdict="inconclusive", reason=OTHER_FALLBACK)
                for name, each in judgements.items()
            }
        stored = compare_stored(before.record, record, self._rule).judgements
        if not judgements:
            judgements = dict.fromkeys(passes, without_times(baseline, record))
            return Comparison(before.record, record, judgements, baseline, against_stored=stored)
        judgements, turns = disqualify(judgements, baseline, record), turns_of(new.pairs_with(old))
        return Comparison(before.record, record, judgements, baseline, turns, stored)

    @contextmanager
    def _bench(self, subject: Record, *sides: Side) -> Iterator[Bench]:
        engines = " and ".join(side.source.engine.name for side in sides)
        self._say(f"{subject.id}: {subject.cell.title}, on {engines}")
        for source in (side.source for side in sides):
            if source.is_recorded:
                source.snapshot.save(self._store.source_path(source.snapshot.hash))
            else:
                authorship.keep(source, self._store)
        for workload in (side.workload for side in sides if side.workload):
            workload.save(self._store.source_path(workload.hash))
        require_cache()
        # A replay of the user's own record keeps that record's user name.
        site = self._site.changed(user=subject.user) if subject.origin == self._site.origin else self._site
        with machine_lock(f"a replay of {subject.id}", notify, _keep_going), scratch() as folder:
            bench = Bench(site, folder, folder, _keep_going)
            with closing(bench):
                yield bench

    def _start(self, bench: Bench, side: Side, passes: tuple[Pass, ...]) -> Trial:
        old, source, place = side.record, side.source, side.place
        usable = self._site.machine.pinned(place.cpus).usable_cpus
        on_gpu = source.engine.device == "cuda"
        threads, gpu = min(old.cell.threads or usable, usable), place.gpu if on_gpu else None
        cold_cache = side.settings.cold_cache and on_gpu
        settings = side.settings.changed(
            environment=place.environment,
            cpus=place.cpus,
            method=Method.current(cold_cache),
            cold_cache=cold_cache,
        )
        platform = _PLATFORM if old.imported else old.cell.platform or _PLATFORM
        variant = Variant(platform, source, threads, gpu, settings, place.variables)
        task = variant.task(
            Workload(old.cell.workload, side.problem, passes, side.model, old.cell.dtype), passes
        )
        trial = bench.start(task, threads)
        workdir = side.workdir
        if source.is_recorded and not workdir:
            workdir = workdir_for(source, trial.scratch / "workdir")
        trial.task = trial.task.changed(workdir=workdir)
        trial.fallback = old.fallback
        return trial

    def _finish(self, bench: Bench, trial: Trial, old: Record) -> Record:
        """Makes the trial's record and stores it, unless it is a skip, which says nothing about the cell."""
        if trial.is_sound:
            samples = min(len(each.samples_s) for done in trial.repetitions for each in done.timings.values())
            settings = trial.task.settings.changed(repetitions=len(trial.repetitions), num_batches=samples)
            trial = replace(trial, task=trial.task.changed(settings=settings))
        record = bench.record(trial).changed(replay_of=old.id)
        return record if record.status == "skipped" else self._store.add(record)

    def _timer(self) -> Callable[[], bool]:
        deadline = time.monotonic() + self._budget_s
        return lambda: time.monotonic() < deadline


def _repeat(bench: Bench, trials: list[Trial], extra: Extra | None = None) -> None:
    if all(trial.is_sound for trial in trials):
        bench.repeat(trials, extra)
    if not all(trial.is_sound for trial in trials):
        raise _NoTime


def _keep_going() -> None:
    """Stands in for a run's check that it was called off. Only an interrupt stops a replay."""
