"""Decides what a run does on each platform, from one reading of the store."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from ..engines.registry import EngineSource
from ..errors import notify
from ..measure.messages import Job, Site
from ..records.identity import content_id
from ..records.store import Store, uncollected
from . import batches, slurm
from .batches import Limits
from .config import Grid
from .frozen import Batch, Row
from .plan import Slot, expand, is_measured, jobs_for, newest_by_key
from .probing import Node


@dataclass
class Part:
    """The plan for some of a grid's platforms."""

    rows: list[Row] = field(default_factory=list)
    jobs: dict[str, Job] = field(default_factory=dict)
    batches: dict[str, Batch] = field(default_factory=dict)  # those for Slurm
    sources: dict[str, EngineSource] = field(default_factory=dict)  # of the engines that can run

    @classmethod
    def of(cls, parts: Iterable["Part"]) -> "Part":
        whole = cls()
        for part in parts:
            whole.rows += part.rows
            whole.jobs |= part.jobs
            whole.batches |= part.batches
            whole.sources |= part.sources
        return whole

    @property
    def count(self) -> str:
        missing = sum(len(job.tasks) for job in self.jobs.values())
        return f"{len(self.rows)} cell{'s' * (len(self.rows) != 1)} in the grid, {missing} to measure"

    def all_batches(self) -> dict[str, Batch]:
        """With one for the jobs that stay here: they run one at a time anyway."""
        sent = {name for batch in self.batches.values() for name in batch.jobs}
        here = tuple(name for name in self.jobs if name not in sent)
        return self.batches | ({content_id(here): Batch(kind="local", jobs=here)} if here else {})


class Planner:
    def __init__(self, grid: Grid, site: Site, store: Store, again: bool, retry_failed: bool) -> None:
        self._grid, self._site, self._again, self._retry_failed = grid, site, again, retry_failed
        self.damage: list[str] = []  # for whoever writes the tables to tell
        self.entries = entries = store.entries(self.damage.append)
        self.seen = frozenset(entry.id for entry in entries)
        self._newest = newest_by_key(entries)
        self._skips = {key: entry.id for key, entry in self._newest.items() if entry.status == "skipped"}
        self._last_good = {
            (entry.fingerprint, entry.point): entry.id
            for entry in entries
            if entry.status == "ok" and entry.origin == site.origin
        }

    def here(self, cores: int | None) -> Part:
        return self._part(self.local_grid, self._site, cores, None)

    @property
    def local_grid(self) -> Grid:
        platforms = self._grid.platforms
        return replace(
            self._grid, platforms={name: each for name, each in platforms.items() if not each.slurm}
        )

    def on_nodes(self, name: str, node: Node, limits: Limits) -> Part:
        """Jobs that can only be skipped are not worth a place in the queue."""
        platform = self._grid.platforms[name]
        assert platform.slurm
        grid = replace(self._grid, platforms={name: platform})
        part = self._part(grid, self._site.changed(machine=node.machine), None, node)
        real = {key: job for key, job in part.jobs.items() if not job.is_all_skips}
        for names in batches.group(real, platform.slurm, limits):
            request = batches.request([real[each] for each in names], platform.slurm, limits)
            part.batches[content_id(names)] = Batch(
                kind="slurm",
                jobs=tuple(names),
                platform=name,
                variables=platform.variables,
                resources=slurm.resources(platform.slurm, request),
            )
        return part

    def _part(self, grid: Grid, site: Site, cores: int | None, node: Node | None) -> Part:
        with uncollected():
            slots = expand(grid, site, cores, node, notify)
            missing = {slot.key: slot for slot in slots if self._again or not self._is_measured(slot)}
            rows = [self._row(slot, site, slot.key in missing) for slot in slots]
            sources = {slot.source.engine.name: slot.source for slot in slots if not slot.source.obstacle}
            return Part(rows, jobs_for(missing.values(), site, self._skips), sources=sources)

    def _is_measured(self, slot: Slot) -> bool:
        return is_measured(slot.task, self._newest.get(slot.key), self._retry_failed)

    def _row(self, slot: Slot, site: Site, is_missing: bool) -> Row:
        cell = slot.task.cell
        previous = self._last_good.get((site.fingerprint, repr(cell.point))) if is_missing else None
        return Row(slot.key, cell.workload, cell.workload_id, previous)
