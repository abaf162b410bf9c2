"""Runs rounds of repetitions of cells, and turns them into records. The caller holds the machine lock."""

import os
import random
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from importlib.util import cache_from_source
from itertools import count
from pathlib import Path
from typing import Any

from ...kernels.cache import cache_root
from ...kernels.problems import UserProblem
from ..analysis.warnings import warnings_for
from ..base.errors import BenchbookError
from ..base.files import write_whole
from ..engines.catalogue import declaration_of
from ..engines.snapshot import Snapshot
from ..records.caveats import Caveat, Kind
from ..records.identity import content_id
from ..records.schema import Peaks, Record, Repetition, Turn
from ..records.scrubbing import scrub
from ..records.store import Store
from ..workloads.definitions import definition_of
from ..workloads.files.source import MAIN
from . import references
from .child import Worker
from .memory import available, fit_together, room_for_idle_workers, shortage
from .messages import Action, Reply, Request, Site, Task
from .tracing import traced
from .turns import Extra, Side, take_turns

_OK = Reply(status="ok")
_PEAKS_FRESH_S = 600
_FLOPS_PER_THREAD = 20 * 10**9
_MOST_AHEAD = 4  # At most this many of a cell's workers start ahead of their turn.


@dataclass
class Trial:
    """A cell that is being measured. `last` is the reply that decides its status."""

    task: Task
    threads: int
    scratch: Path
    last: Reply = _OK
    repetitions: list[Repetition] = field(default_factory=list)
    # For each repetition, its round and its group. The workers of a group took turns sample by sample.
    meetings: list[tuple[int, int]] = field(default_factory=list)
    reference_s: float | None = None
    fallback: str | None = None  # the engine's slower way to run, once a faster one has been wrong
    miss: str | None = None  # how the engine's first way was wrong
    waiting: list[Worker] = field(default_factory=list)  # workers that have started for its next repetitions

    @property
    def is_sound(self) -> bool:
        return self.last.status == "ok"

    def pairs_with(self, rival: "Trial") -> list[tuple[Repetition, Repetition, Turn]]:
        """Returns the rival's repetition and this trial's from each round that both were in."""
        theirs = {
            number: (place, each)
            for (number, place), each in zip(rival.meetings, rival.repetitions, strict=True)
        }
        return [
            (theirs[number][1], own, "sample" if theirs[number][0] == place else "process")
            for (number, place), own in zip(self.meetings, self.repetitions, strict=True)
            if number in theirs
        ]


class Bench:
    """Runs the workers of one job. The folder `scratch` lasts as long as this object, `shared` for a run.

    Starting a worker keeps one core busy. So with `starts_ahead`, those of a cell's next repetitions start
    together, beside the reference and the compiler. They then wait for their turn, or for `close`.
    """

    def __init__(
        self,
        site: Site,
        scratch: Path,
        shared: Path,
        tick: Callable[[], None],
        starts_ahead: bool = False,
    ) -> None:
        self._starts_ahead, self._workers = starts_ahead, ExitStack()
        self._trials: list[Trial] = []
        self._rounds = count()
        self._site, self._scratch, self._shared, self._tick = site, scratch, shared, tick
        self._references: dict[Path, tuple[Reply, float]] = {}

    def close(self) -> None:
        self._workers.close()

    def start(self, task: Task, threads: int) -> Trial:
        self._trials.append(trial := Trial(task, threads, Path(tempfile.mkdtemp(dir=self._scratch))))
        if isinstance(task.cell.problem, UserProblem) and not task.obstacle:
            self._survey(trial, task.cell.problem)
        if trial.is_sound and (obstacle := task.obstacle or shortage(trial.task.cell, self._site.machine)):
            trial.last = Reply(status="skipped", reason=obstacle)
        return trial

    def probe(self, trial: Trial) -> None:
        """Finds out whether the engine skips the cell, without the cost of the reference."""
        worker = self._engine_worker("probe", trial)
        worker.get_ready()
        side = Side(worker, self._turn("probe", trial))
        with side.turn():
            side.ask(side.request)
        assert side.reply
        self._hear(trial, side.reply)

    def repeat(self, trials: Sequence[Trial], extra: Extra | None = None) -> None:
        """Measures a round: one repetition of each trial, together as far as the memory allows."""
        number = next(self._rounds)
        for place, group in enumerate(self._groups(trials)):
            while group := self._with_references(group):
                self._repeat_together(group, extra or Extra(), (number, place))
                group = [trial for trial in group if trial.last.fallback]

    def record(self, trial: Trial) -> Record:
        """Makes the trial's record, without storing it. One bad repetition leaves no time at all."""
        task, reply, site = trial.task, trial.last, self._site
        assert reply.status != "fault"
        while trial.waiting:
            trial.waiting.pop().close()
        folders = [task.user_folder] if task.user_folder else []
        peaks = self._peaks(trial) if trial.is_sound else _OK
        record = Record(
            peaks=peaks.peaks,
            date=datetime.now(UTC),
            user=site.user,
            origin=site.origin,
            status=reply.status,
            reason=reply.reason and scrub(reply.reason, *folders)[:500],
            timed_out=reply.timed_out,
            cell=task.cell,
            settings=task.settings,
            fingerprint=site.machine.fingerprint,
            machine=site.machine.pinned(task.settings.cpus),
            planned_key=task.planned_key,
            software=task.software,
            reference_s=trial.reference_s,
            repetitions=tuple(trial.repetitions) if trial.is_sound else (),
            log=scrub(reply.log, *folders) if reply.status == "failed" else None,
        )
        heard = [*reply.warnings, *peaks.warnings]
        if trial.is_sound:
            heard[:0] = declaration_of(task.cell.engine).hindrances(task.settings.environment)
        if record.fallback:
            cause = trial.miss or "wrong answer, when the replayed record was made"
            detail = f"measured with {record.fallback}, since its first way gave a {cause}"
            heard.append(Caveat(Kind.FALLBACK, detail))
        scrubbed = (Caveat(each.kind, scrub(each.detail, *folders)) for each in heard)
        return record.changed(warnings=(*task.warnings, *warnings_for(record), *scrubbed))

    def _survey(self, trial: Trial, problem: UserProblem) -> None:
        """A user's workload needs its reference first, since only running it shows its size."""
        snapshot = Snapshot.read(Store(self._site.results).source_path(problem.code))
        main = snapshot.unpack() / next(name for name in snapshot.files if Path(name).name == MAIN)
        trial.task = task = trial.task.changed(model=main)
        reply = self._reference(trial)
        trial.task = task.changed(cell=task.cell.changed(problem=replace(problem, outline=reply.outline)))
        trial.last = _OK if reply.status == "ok" else traced(reply, task)

    def _reference(self, trial: Trial) -> Reply:
        """Has the answers computed or fetched, once for all trials that share them."""
        if (answers := self._answers(trial)) not in self._references:
            start = time.perf_counter()
            # A user's workload may read files that its hash does not cover, so its answers are never kept.
            is_kept = not isinstance(trial.task.cell.problem, UserProblem)
            reply = _OK
            if not (is_kept and references.fetch(answers)):
                reply = self._ask(
                    "reference", trial, answers=answers, room_bytes=available(self._site.machine)
                )
                if is_kept and reply.status == "ok":
                    references.keep(answers)
            self._references[answers] = reply, time.perf_counter() - start
        reply, trial.reference_s = self._references[answers]
        return reply

    def _groups(self, trials: Sequence[Trial]) -> list[list[Trial]]:
        """A GPU's cell is alone in its group, since what a second context needs there is not known."""
        groups: list[list[Trial]] = []
        for trial in trials:
            for group in groups:
                cells = [each.task.cell for each in (*group, trial)]
                if all(cell.engine.device == "cpu" for cell in cells) and fit_together(
                    cells, self._site.machine
                ):
                    group.append(trial)
                    break
            else:
                groups.append([trial])
        return groups

    def _with_references(self, group: list[Trial]) -> list[Trial]:
        """Starts the group's workers, and returns the trials whose reference is there."""
        for trial in group:
            if not trial.waiting:
                self._start_workers(trial, group)
            reference = self._reference(trial)
            trial.last = _OK
            if reference.status != "ok":
                prefix = "the reference failed: " * (reference.status == "failed")
                trial.last = reference.changed(reason=f"{prefix}{reference.reason}")
            # A job may have many engines, so each is ready before the next one starts.
            if self._starts_ahead:
                _get_ready([trial])
        _get_ready(group)
        return [trial for trial in group if trial.is_sound]

    def _repeat_together(self, group: list[Trial], extra: Extra, meeting: tuple[int, int]) -> None:
        # Four rounds in a row cover the four places in a cache line at which NumPy may put an array.
        offset = 16 * (meeting[0] % 4) + 64 * random.randrange(64)
        turns = [
            self._turn("repetition", each, answers=self._answers(each), heap_offset=offset) for each in group
        ]
        sides = [Side(each.waiting.pop(0), turn) for each, turn in zip(group, turns, strict=True)]
        for trial, reply in zip(group, take_turns(sides, extra), strict=True):
            self._hear(trial, reply)
            if reply.fallback:  # A row is measured in one way throughout, so its repetitions start over.
                trial.fallback, trial.miss = reply.fallback, trial.miss or reply.reason
                trial.repetitions.clear()
                trial.meetings.clear()
            elif reply.repetition:
                trial.repetitions.append(reply.repetition)
                trial.meetings.append(meeting)

    def _answers(self, trial: Trial) -> Path:
        return self._scratch / references.name_of(trial.task)

    def _start_workers(self, trial: Trial, group: Sequence[Trial]) -> None:
        """Starts the next repetition's worker, and maybe later ones'. On a GPU each would hold a context."""
        workers = 1
        if self._starts_ahead and trial.task.cell.engine.device == "cpu" and self._cores(trial) > 1:
            wanted = trial.task.settings.repetitions - len(trial.repetitions)
            idle = sum(len(each.waiting) for each in self._trials)
            room = room_for_idle_workers([each.task.cell for each in group], self._site.machine) - idle
            workers = max(1, min(wanted, _MOST_AHEAD, room))
        for _ in range(workers):
            trial.waiting.append(self._engine_worker("repetition", trial))

    def _engine_worker(self, action: Action, trial: Trial) -> Worker:
        is_first = action == "repetition" and not (trial.repetitions or trial.waiting)
        request = self._request(action, trial, code=self._snapshot(trial).unpack(), scratch=trial.scratch)
        worker = Worker(request.changed(cores=self._cores(trial) if is_first else 1), self._tick)
        return self._workers.enter_context(closing(worker))

    def _turn(self, action: Action, trial: Trial, **more: Any) -> Request:
        """Makes the request on which a worker imports a user's files, and sets the engine up."""
        # Bytecode is trusted by size and date, so a quick edit could run old code.
        for path in trial.task.user_files.values():
            with suppress(OSError):
                Path(cache_from_source(str(path.with_suffix(".py")))).unlink()
        return self._request(action, trial, fallback=trial.fallback, **more)

    def _hear(self, trial: Trial, reply: Reply) -> None:
        engine, files = trial.task.cell.engine, trial.task.user_files
        trial.last = _unless_fault(reply)
        if files and (changed := self._snapshot(trial).changed(files)):
            raise BenchbookError(
                f"{', '.join(changed)} changed during the run, so the engine {engine.name} is no longer "
                "the one that was planned; run the same command again"
            )

    def _ask(self, action: Action, trial: Trial, **more: Any) -> Reply:
        return _unless_fault(Worker(self._request(action, trial, **more), self._tick).reply())

    def _request(self, action: Action, trial: Trial, **more: Any) -> Request:
        threads = trial.threads
        if action == "reference":  # It is not timed, but idle BLAS threads would spin on needed cores.
            flops = definition_of(trial.task.cell.problem).flops()
            threads = min(self._cores(trial), 1 + flops // _FLOPS_PER_THREAD) if flops else self._cores(trial)
        return Request(action=action, task=trial.task, threads=threads, **more)

    def _cores(self, trial: Trial) -> int:
        return self._site.machine.pinned(trial.task.settings.cpus).usable_cpus

    def _snapshot(self, trial: Trial) -> Snapshot:
        return Snapshot.read(Store(self._site.results).source_path(trial.task.cell.engine.code_hash or ""))

    def _peaks(self, trial: Trial) -> Reply:
        """Measures the peaks once a run for each device and thread count. Runs close in time share them."""
        if os.environ.get("BENCHBOOK_PEAKS") == "off" or trial.task.cell.dtype != "float32":
            return _OK  # The peak of arithmetic is measured in float32, and says nothing of another type.
        cell, cpus = trial.task.cell, trial.task.settings.cpus or ()
        name = f"peaks-{content_id([self._site.fingerprint, cell.gpu, cell.threads, *cpus])}.json"
        path, kept = self._shared / name, cache_root() / name
        if not path.exists():
            if not (peaks := recent_peaks(kept)):
                reply = self._ask("peaks", trial)
                if reply.warnings:  # The device is busy, so the next cell asks again.
                    return reply
                peaks = reply.peaks and best_so_far(reply.peaks, kept)
            write_whole(path, _OK.changed(peaks=peaks).model_dump_json().encode(), durable=False)
        return Reply.model_validate_json(path.read_bytes())


def _get_ready(trials: Sequence[Trial]) -> None:
    workers = [worker for trial in trials for worker in trial.waiting]
    for worker in workers:
        worker.get_ready(rivals=len(workers) - 1)


def _unless_fault(reply: Reply) -> Reply:
    if reply.status == "fault":
        raise BenchbookError(f"{reply.reason}. No record is harmed, and the same command resumes.")
    return reply


def recent_peaks(kept: Path) -> Peaks | None:
    with suppress(OSError, ValueError):
        if 0 <= time.time() - kept.stat().st_mtime < _PEAKS_FRESH_S:
            return Peaks.model_validate_json(kept.read_bytes())
    return None


def best_so_far(peaks: Peaks, kept: Path) -> Peaks:
    """Keeps the best peaks ever seen. They are ceilings, so a slow spell must not lower them."""
    with suppress(OSError, ValueError):
        earlier = Peaks.model_validate_json(kept.read_bytes())
        peaks = Peaks(
            gflops=max(peaks.gflops, earlier.gflops),
            gbytes_per_s=max(peaks.gbytes_per_s, earlier.gbytes_per_s),
        )
    write_whole(kept, peaks.model_dump_json().encode(), durable=False)
    return peaks
