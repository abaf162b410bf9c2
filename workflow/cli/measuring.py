"""Measures a run's jobs one after another, on this machine or on a node of a cluster."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack

from ..base.files import require_cache
from ..grid.cells import newest_by_key
from ..grid.leftovers import has_live_owner, scratch
from ..grid.probing import Node
from ..grid.progress import Progress
from ..grid.run_folder import RunFolder
from ..grid.slurm.commands import stop_if_ending
from ..grid.slurm.relocation import relocate
from ..measure.bench import Bench
from ..measure.lock import machine_lock
from ..measure.supervisor import measure_job
from ..records.schema import Record
from ..records.store import Store
from ..report.text import outcome

Say = Callable[[str], None]


class JobRunner:
    """`sequence` names the jobs that this runs in turn, and `sequence_s` is their estimated time."""

    def __init__(self, run: RunFolder, sequence: str, sequence_s: float, node: Node | None = None) -> None:
        self._run, self._sequence, self._node = run, (sequence, sequence_s), node
        self._store, self._seen = Store(run.results), set(run.header().seen)
        self._since_planning: dict[str, Record] = {}

    def measure(self, name: str, say: Say, status: Say) -> None:
        """Measures one job. `say` gets each result, and `status` each repetition as it starts."""
        job = self._run.job(name)
        with ExitStack() as stack:
            known = self._read(job.skips)
            if not job.is_all_skips:
                require_cache()
                stack.enter_context(machine_lock(job.title, say, self._stop_if_orphaned))
                known |= self._measured_by_others()
            self._stop_if_orphaned()
            # Engines may keep what they compile in the scratch folder, so on a node it is on the local disk.
            folder = stack.enter_context(scratch(None if self._node else self._run.path))
            say(job.title)
            job = relocate(job, self._node) if self._node else job
            for warning in dict.fromkeys(warning for task in job.tasks for warning in task.warnings):
                say(f"  {warning}")
            bench = Bench(job.site, folder, self._run.path, self._stop_if_orphaned, starts_ahead=True)
            stack.callback(bench.close)
            progress, others = Progress(self._run, *self._sequence, job), len(job.tasks)
            said: set[str] = set()  # A fault of the workload hits every engine, and is told once.
            for record in measure_job(job, bench, known, lambda line: status(f"  {line}"), stop_if_ending):
                self._seen.add(record.id)
                self._stop_if_orphaned()
                cell = record.cell
                say(progress.count(record, f"{cell.engine.name}{cell.variation}: {outcome(record, said)}"))
                others -= 1
            self._stop_if_orphaned()
            for _ in range(others):
                say(progress.count(None, "measured since this run was planned"))
            self._run.mark_done(name)

    def _measured_by_others(self) -> dict[str, Record]:
        """Returns the records added since planning, by another run or by this job before a requeue."""
        fresh = set(self._store.names()) - self._seen
        self._seen |= fresh
        self._since_planning |= self._read(fresh)
        return self._since_planning

    def _read(self, ids: Iterable[str]) -> dict[str, Record]:
        return newest_by_key(self._store.read(lambda _: None, ids))  # The tables name any damaged record.

    def _stop_if_orphaned(self) -> None:
        """A local job stops with the process that planned it. A cluster's job outlives a lost login."""
        if self._run.is_called_off() or not (self._node or has_live_owner(self._run.path)):
            raise KeyboardInterrupt
