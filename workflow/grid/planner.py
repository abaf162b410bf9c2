"""Decides what a run does on each platform, from one reading of the store."""

from collections.abc import Callable
from dataclasses import dataclass, field

from ..analysis.rows import index_of
from ..base.errors import counted, notify
from ..engines.registry import EngineSource
from ..measure.messages import Job, Site
from ..records.store import Store
from .cells import GridCell, expand, is_measured, jobs_for, newest_by_key
from .config import Grid
from .probing import Node
from .run_folder import Batch, PlannedRow


@dataclass
class Plan:
    """The plan for some cells. A platform that is not yet probed has only its probe here."""

    rows: list[PlannedRow] = field(default_factory=list)
    jobs: dict[str, Job] = field(default_factory=dict)  # the jobs that have something to measure
    finished: list[str] = field(default_factory=list)  # the names of the other jobs
    batches: dict[str, Batch] = field(default_factory=dict)  # some of `jobs`, grouped for a cluster
    probes: dict[str, Batch] = field(default_factory=dict)
    sources: dict[str, EngineSource] = field(default_factory=dict)  # the code of the engines that can run

    def extend(self, other: "Plan") -> None:
        self.rows += other.rows
        self.jobs |= other.jobs
        self.finished += other.finished
        self.batches |= other.batches
        self.probes |= other.probes
        self.sources |= other.sources

    @property
    def has_work(self) -> bool:
        return bool(self.jobs or self.probes)

    @property
    def jobs_here(self) -> list[str]:
        sent = {name for batch in self.batches.values() for name in batch.jobs}
        return [name for name in self.jobs if name not in sent]

    def count(self, where: str = "the grid") -> str:
        missing = sum(len(job.tasks) for job in self.jobs.values())
        return f"{counted(len(self.rows), 'cell')} in {where}, {missing} to measure"

    def describe(self) -> None:
        """Prints what a real run would measure and submit."""
        for job in self.jobs.values():
            notify(f"would measure {job.title}: {', '.join(task.cell.engine.name for task in job.tasks)}")
        for batch in self.batches.values():
            notify(
                f"would submit {len(batch.jobs)} of these to {batch.platform} as one job, "
                f"asking for {batch.resources['runtime']} minutes and {batch.resources['mem_mb']} MB"
            )


class Planner:
    """`again` takes a job's name, and says whether that job measures even the cells that have a record."""

    def __init__(self, site: Site, store: Store, again: Callable[[str], bool], retry_failed: bool) -> None:
        self._site, self._again, self._retry_failed = site, again, retry_failed
        self.damage: list[str] = []  # messages about damaged records, to be printed with the tables
        self.entries = entries = index_of(store).entries(self.damage.append)
        self.seen = frozenset(entry.id for entry in entries)
        self._newest = newest_by_key(entries)
        self._skips = {key: entry.id for key, entry in self._newest.items() if entry.status == "skipped"}
        self._last_good = {
            (entry.fingerprint, entry.point): entry.id
            for entry in entries
            if entry.status == "ok" and entry.origin == site.origin and not entry.restored
        }

    def plan(self, grid: Grid, cores: int | None = None, node: Node | None = None) -> Plan:
        """Plans the grid's cells on `node`, or on this machine."""
        site = self._site.changed(machine=node.machine) if node else self._site
        cells = expand(grid, site, cores, node)
        missing = {cell.key: cell for cell in cells if self._is_missing(cell)}
        jobs = jobs_for(missing.values(), site, self._skips)
        sources = (cell.variant.source for cell in cells)
        return Plan(
            rows=[self._row(cell, site, cell.key in missing) for cell in cells],
            jobs=jobs,
            finished=list(dict.fromkeys(cell.job for cell in cells if cell.job not in jobs)),
            sources={source.engine.name: source for source in sources if not source.obstacle},
        )

    def _is_missing(self, cell: GridCell) -> bool:
        newest = self._newest.get(cell.key)
        return self._again(cell.job) or not is_measured(cell.task, newest, self._retry_failed)

    def _row(self, planned: GridCell, site: Site, is_missing: bool) -> PlannedRow:
        cell = planned.task.cell
        if not is_missing:
            return PlannedRow(planned.key, cell.workload, cell.workload_id)
        previous = self._last_good.get((site.fingerprint, repr(cell.point)))
        return PlannedRow(planned.key, cell.workload, cell.workload_id, previous, planned.job)
