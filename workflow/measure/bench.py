"""Runs single repetitions of cells, and turns them into records. The caller holds the machine lock."""

import os
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from importlib.util import cache_from_source
from pathlib import Path
from typing import Any

from ...kernels.cache import cache_root
from ..analysis.warnings import warnings_for
from ..base.errors import BenchbookError
from ..base.files import write_whole
from ..engines.catalogue import declaration_of
from ..engines.snapshot import Snapshot
from ..records.caveats import Caveat, Kind
from ..records.identity import content_id
from ..records.provenance import scrub
from ..records.schema import Peaks, Record, Repetition
from ..records.store import Store
from ..workloads.definitions import definition_of
from . import references
from .child import Worker
from .memory import room_for_idle_workers, shortage
from .messages import Action, Reply, Request, Site, Task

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
    reference_s: float | None = None
    fallback: str | None = None  # the engine's slower way to run, once a faster one has been wrong
    miss: str | None = None  # how the engine's fastest way was wrong
    waiting: list[Worker] = field(default_factory=list)  # workers that have started for its next repetitions

    @property
    def is_sound(self) -> bool:
        return self.last.status == "ok"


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
        every_layer_time: bool = False,
        starts_ahead: bool = False,
    ) -> None:
        self._starts_ahead, self._workers = starts_ahead, ExitStack()
        self._trials: list[Trial] = []
        self._every_layer_time = every_layer_time  # Otherwise only the first repetition times the layers.
        self._site, self._scratch, self._shared, self._tick = site, scratch, shared, tick
        self._references: dict[Path, tuple[Reply, float]] = {}

    def close(self) -> None:
        self._workers.close()

    def start(self, task: Task, threads: int) -> Trial:
        obstacle = task.obstacle or shortage(task.cell, self._site.machine)
        last = Reply(status="skipped", reason=obstacle) if obstacle else _OK
        self._trials.append(Trial(task, threads, Path(tempfile.mkdtemp(dir=self._scratch)), last))
        return self._trials[-1]

    def probe(self, trial: Trial) -> None:
        """Finds out whether the engine skips the cell, without the cost of the reference."""
        trial.last = self._ask_engine("probe", trial)

    def repeat(self, trial: Trial) -> None:
        answers = self._scratch / references.name_of(trial.task)
        if self._starts_ahead and not trial.waiting:
            self._start_ahead(trial)
        if answers not in self._references:
            start = time.perf_counter()
            self._references[answers] = self._reference(trial, answers), time.perf_counter() - start
        for worker in trial.waiting:
            worker.get_ready(rivals=len(trial.waiting))
        reference, trial.reference_s = self._references[answers]
        if reference.status != "ok":
            trial.last = reference.changed(reason=f"the reference failed: {reference.reason}")
            return
        while True:
            with_layers = self._every_layer_time or not trial.repetitions
            trial.last = self._ask_engine("repetition", trial, answers=answers, with_layers=with_layers)
            if not trial.last.fallback:
                break
            # A row is measured in one way throughout, so its repetitions start over.
            trial.fallback, trial.miss = trial.last.fallback, trial.miss or trial.last.reason
            trial.repetitions.clear()
        if trial.last.repetition:
            trial.repetitions.append(trial.last.repetition)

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
            detail = f"measured with {record.fallback}, since its fastest way gave a {cause}"
            heard.append(Caveat(Kind.FALLBACK, detail))
        scrubbed = (Caveat(each.kind, scrub(each.detail, *folders)) for each in heard)
        return record.changed(warnings=(*task.warnings, *warnings_for(record), *scrubbed))

    def _reference(self, trial: Trial, answers: Path) -> Reply:
        if references.fetch(answers):
            return _OK
        reply = self._ask("reference", trial, answers=answers)
        if reply.status == "ok":
            references.keep(answers)
        return reply

    def _start_ahead(self, trial: Trial) -> None:
        """Starts the workers of the next repetitions. A GPU gets none, as each would hold a context."""
        cell = trial.task.cell
        if cell.engine.device == "cpu" and self._cores(trial) > 1:
            wanted = trial.task.settings.repetitions - len(trial.repetitions)
            idle = sum(len(each.waiting) for each in self._trials)
            room = room_for_idle_workers(cell, self._site.machine) - idle
            for _ in range(min(wanted, _MOST_AHEAD, room)):
                trial.waiting.append(self._engine_worker("repetition", trial))

    def _engine_worker(self, action: Action, trial: Trial) -> Worker:
        is_first = action == "repetition" and not (trial.repetitions or trial.waiting)
        request = self._request(action, trial, code=self._snapshot(trial).unpack(), scratch=trial.scratch)
        worker = Worker(request.changed(cores=self._cores(trial) if is_first else 1), self._tick)
        return self._workers.enter_context(closing(worker))

    def _ask_engine(self, action: Action, trial: Trial, **more: Any) -> Reply:
        engine, files = trial.task.cell.engine, trial.task.user_files
        # Bytecode is trusted by size and date, so a quick edit could run old code.
        for path in files.values():
            with suppress(OSError):
                Path(cache_from_source(str(path.with_suffix(".py")))).unlink()
        worker = trial.waiting.pop(0) if trial.waiting else self._engine_worker(action, trial)
        worker.get_ready()
        reply = _unless_fault(worker.reply(self._request(action, trial, fallback=trial.fallback, **more)))
        if files and (changed := self._snapshot(trial).changed(files)):
            raise BenchbookError(
                f"{', '.join(changed)} changed during the run, so the engine {engine.name} is no longer "
                "the one that was planned; run the same command again"
            )
        return reply

    def _ask(self, action: Action, trial: Trial, **more: Any) -> Reply:
        return _unless_fault(Worker(self._request(action, trial, **more), self._tick).reply())

    def _request(self, action: Action, trial: Trial, **more: Any) -> Request:
        threads = trial.threads
        if action == "reference":  # It is not timed, but idle BLAS threads would spin on needed cores.
            flops = definition_of(trial.task.cell.problem).flops()
            threads = min(self._cores(trial), 1 + flops // _FLOPS_PER_THREAD)
        return Request(action=action, task=trial.task, threads=threads, **more)

    def _cores(self, trial: Trial) -> int:
        return self._site.machine.pinned(trial.task.settings.cpus).usable_cpus

    def _snapshot(self, trial: Trial) -> Snapshot:
        return Snapshot.read(Store(self._site.results).source_path(trial.task.cell.engine.code_hash or ""))

    def _peaks(self, trial: Trial) -> Reply:
        """Measures the peaks once a run for each device and thread count. Runs close in time share them."""
        if os.environ.get("BENCHBOOK_PEAKS") == "off":
            return _OK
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
