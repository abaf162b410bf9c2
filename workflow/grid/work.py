"""Measures a run's jobs one after another, on this machine or on a node of a cluster."""

from collections.abc import Callable
from contextlib import ExitStack

from ..base.files import require_cache
from ..measure.bench import Bench
from ..measure.lock import machine_lock
from ..measure.supervisor import measure_job
from ..records.schema import Record
from ..records.store import Store
from ..report.text import outcome
from .frozen import RunFolder
from .leftovers import scratch
from .node import relocate
from .plan import newest_by_key
from .probing import Node
from .progress import Progress
from .slurm import stop_if_ending

Say = Callable[[str], None]


class Work:
    """`lane` and `lane_s` are as `Progress` has them."""

    def __init__(self, run: RunFolder, lane: str, lane_s: float, node: Node | None = None) -> None:
        self._run, self._lane, self._node = run, (lane, lane_s), node
        header = run.header()
        self._store, self._seen = Store(header.results), set(header.seen)
        self._since_planning: dict[str, Record] = {}

    def measure(self, name: str, say: Say, murmur: Say) -> None:
        """`say` gets what has been found, and `murmur` each repetition as it starts."""
        job = self._run.job(name)
        with ExitStack() as stack:
            known = newest_by_key(self._store.read(_ignore, job.skips))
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
            progress, others = Progress(self._run, *self._lane, job), len(job.tasks)
            for record in measure_job(job, bench, known, lambda line: murmur(f"  {line}"), stop_if_ending):
                self._seen.add(record.id)
                self._stop_if_orphaned()
                say(_line(*progress.count(record), f"{record.cell.engine.name}: {outcome(record)}"))
                others -= 1
            self._stop_if_orphaned()
            for _ in range(others):
                say(_line(*progress.count(None), "measured since this run was planned"))
            self._run.mark_done(name)

    def _measured_by_others(self) -> dict[str, Record]:
        """Since planning: by another run, or by this Slurm job before it was requeued."""
        fresh = set(self._store.names()) - self._seen
        self._seen |= fresh
        self._since_planning |= newest_by_key(self._store.read(_ignore, fresh))
        return self._since_planning

    def _stop_if_orphaned(self) -> None:
        if self._run.is_called_off() or not (self._node or self._run.is_live()):
            raise KeyboardInterrupt


def _line(count: str, time_left: str, text: str) -> str:
    return f"  {count} {text}" + (f"; {time_left}" if time_left else "")


def _ignore(_: str) -> None:
    """The tables name any record that is damaged."""
