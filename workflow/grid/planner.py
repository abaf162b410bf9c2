"""Decides what a run does on each platform, from one reading of the store."""

from collections.abc import Callable
from dataclasses import dataclass, field

from ..analysis.rows import index_of
from ..base.errors import notify
from ..engines.registry import EngineSource
from ..measure.messages import Job, Site
from ..records.store import Store
from .config import Grid
from .frozen import Batch, Row
from .plan import Slot, expand, is_measured, jobs_for, newest_by_key
from .probing import Node


@dataclass
class Plan:
    """The plan for some cells. A platform that is not yet probed has only its probe here."""

    rows: list[Row] = field(default_factory=list)
    jobs: dict[str, Job] = field(default_factory=dict)  # those with something to measure
    finished: list[str] = field(default_factory=list)  # the names of the others
    batches: dict[str, Batch] = field(default_factory=dict)  # some of `jobs`, grouped for a cluster
    probes: dict[str, Batch] = field(default_factory=dict)
    sources: dict[str, EngineSource] = field(default_factory=dict)  # of the engines that can run

    def extend(self, other: "Plan") -> None:
        self.rows += other.rows
        self.jobs |= other.jobs
        self.finished += other.finished
        self.batches |= other.batches
        self.probes |= other.probes
        self.sources |= other.sources

    @property
    def jobs_here(self) -> list[str]:
        sent = {name for batch in self.batches.values() for name in batch.jobs}
        return [name for name in self.jobs if name not in sent]

    def count(self, where: str = "the grid") -> str:
        missing = sum(len(job.tasks) for job in self.jobs.values())
        return f"{len(self.rows)} cell{'s' * (len(self.rows) != 1)} in {where}, {missing} to measure"


class Planner:
    """`again` says, by its name, whether a job is to measure even the cells that have a record."""

    def __init__(self, site: Site, store: Store, again: Callable[[str], bool], retry_failed: bool) -> None:
        self._site, self._again, self._retry_failed = site, again, retry_failed
        self.damage: list[str] = []  # for whoever writes the tables to tell
        self.entries = entries = index_of(store).entries(self.damage.append)
        self.seen = frozenset(entry.id for entry in entries)
        self._newest = newest_by_key(entries)
        self._skips = {key: entry.id for key, entry in self._newest.items() if entry.status == "skipped"}
        self._last_good = {
            (entry.fingerprint, entry.point): entry.id
            for entry in entries
            if entry.status == "ok" and entry.origin == site.origin
        }

    def plan(self, grid: Grid, cores: int | None = None, node: Node | None = None) -> Plan:
        """The platforms of `grid` lie on `node`, or else here."""
        site = self._site.changed(machine=node.machine) if node else self._site
        slots = expand(grid, site, cores, node, notify)
        missing = {slot.key: slot for slot in slots if self._is_missing(slot)}
        jobs = jobs_for(missing.values(), site, self._skips)
        return Plan(
            rows=[self._row(slot, site, slot.key in missing) for slot in slots],
            jobs=jobs,
            finished=list(dict.fromkeys(slot.job for slot in slots if slot.job not in jobs)),
            sources={slot.source.engine.name: slot.source for slot in slots if not slot.source.obstacle},
        )

    def _is_missing(self, slot: Slot) -> bool:
        return self._again(slot.job) or not is_measured(
            slot.task, self._newest.get(slot.key), self._retry_failed
        )

    def _row(self, slot: Slot, site: Site, is_missing: bool) -> Row:
        cell = slot.task.cell
        if not is_missing:
            return Row(slot.key, cell.workload, cell.workload_id)
        previous = self._last_good.get((site.fingerprint, repr(cell.point)))
        return Row(slot.key, cell.workload, cell.workload_id, previous, slot.job)
