"""Measures a run's jobs one after another, on this machine or on the node of a Slurm job."""

import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from ..measure.bench import Bench
from ..measure.lock import machine_lock
from ..measure.supervisor import measure_job
from ..records.schema import Record
from ..records.store import Store, write_whole
from ..report.text import outcome
from .frozen import RunFolder
from .node import relocate
from .plan import newest_by_key
from .probing import Node
from .slurm import stop_if_ending

Say = Callable[[str], None]


class Work:
    """`say` gets what has been found, and `murmur` each repetition as it starts."""

    def __init__(self, run: RunFolder, say: Say, murmur: Say, node: Node | None = None) -> None:
        self._run, self._say, self._murmur, self._node = run, say, murmur, node
        header = run.header()
        self._store, self._seen = Store(header.results), set(header.seen)
        self._since_planning: dict[str, Record] = {}

    def measure(self, name: str, number: str) -> None:
        job = self._run.job(name)
        with ExitStack() as stack:
            known = newest_by_key(self._store.read(_ignore, job.skips))
            if not job.is_all_skips:
                stack.enter_context(machine_lock(self._say, self._stop_if_orphaned))
                known |= self._measured_by_others()
            self._stop_if_orphaned()
            # Engines may keep what they compile in the scratch folder, so on a node it is on the local disk.
            scratch = stack.enter_context(
                tempfile.TemporaryDirectory(dir=None if self._node else self._run.path)
            )
            self._say(f"[{number}] {job.title}")
            job = relocate(job, self._node) if self._node else job
            for warning in dict.fromkeys(warning for task in job.tasks for warning in task.warnings):
                self._say(f"  {warning}")
            bench = Bench(job.site, Path(scratch), self._run.path, self._stop_if_orphaned)
            for record in measure_job(
                job, bench, known, lambda line: self._murmur(f"  {line}"), stop_if_ending
            ):
                self._seen.add(record.id)
                self._say(f"  {record.cell.engine.name}: {outcome(record)}")
            self._stop_if_orphaned()
            write_whole(self._run.marker(name), b"", durable=False)

    def _measured_by_others(self) -> dict[str, Record]:
        """Since planning: by another run, or by this Slurm job before it was requeued."""
        fresh = set(self._store.names()) - self._seen
        self._seen |= fresh
        self._since_planning |= newest_by_key(self._store.read(_ignore, fresh))
        return self._since_planning

    def _stop_if_orphaned(self) -> None:
        if self._run.is_called_off() if self._node else not self._run.is_live():
            raise KeyboardInterrupt


def _ignore(_: str) -> None:
    """The tables name any record that is damaged."""
