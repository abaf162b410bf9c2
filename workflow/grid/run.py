"""One invocation of the workflow, as the Snakefile sees it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from ...platforms.probe import probe
from ..document import Document, Section
from ..engines import authorship
from ..errors import exits_cleanly, notify
from ..measure.messages import Job, Site
from ..records.provenance import origin
from ..records.schema import Record
from ..records.store import RESULTS, Store
from .config import Grid, grid_path, load_grid
from .frozen import Header, Row, Rows, RunFolder
from .plan import Slot, expand, is_measured, jobs_for, newest_by_key, thread_notice


class RunOptions(Section):
    """The keys of --config that steer a run, rather than override its grid."""

    grid: Path | None = None
    again: bool = False
    retry_failed: bool = False
    report_to: Path | None = None


@dataclass(frozen=True)
class Plan:
    grid: Grid
    header: Header
    rows: Rows
    jobs: dict[str, Job]


class Run:
    """Nothing is read until the plan is asked for, and nothing is written until `freeze`."""

    def __init__(
        self, files: Sequence[Path], config: Mapping[str, Any], cores: int | None, results: Path = RESULTS
    ) -> None:
        self._files, self._config, self._cores = files, config, cores
        self._store = Store(results)
        self.folder = RunFolder.new(results)

    @cached_property
    def plan(self) -> Plan:
        steering = {key: value for key, value in self._config.items() if key in RunOptions.model_fields}
        options = Document("--config", Path(), steering).parse(RunOptions, steering)
        files = [grid_path(options.grid), *self._files] if options.grid or not self._files else self._files
        grid = load_grid(files, {key: value for key, value in self._config.items() if key not in steering})
        token = origin()
        site = Site(
            results=self._store.results, machine=probe(), origin=token, user=grid.options.user or token
        )
        slots = expand(grid, site, self._cores)

        names = self._store.names()
        records = self._store.read(lambda _: None, names)  # the tables name any that are damaged
        newest = newest_by_key(records)
        missing = {
            slot.key: slot
            for slot in slots
            if options.again or not is_measured(slot.task, newest.get(slot.key), options.retry_failed)
        }
        here = (site.machine.fingerprint, token)
        last_good = {
            r.cell.point: r for r in records if r.status == "ok" and (r.fingerprint, r.origin) == here
        }
        rows = [
            _row(slot, last_good.get(slot.task.cell.point) if slot.key in missing else None) for slot in slots
        ]
        jobs = jobs_for(missing.values(), site)
        header = Header(
            results=site.results,
            origin=token,
            jobs=len(jobs),
            seen=frozenset(names),
            skips={
                key: newest[key].id for key in missing if key in newest and newest[key].status == "skipped"
            },
            report_to=options.report_to,
        )
        for notice in filter(None, (*grid.notices, thread_notice(grid, site, self._cores))):
            notify(notice)
        notify(f"{len(slots)} cell{'s' * (len(slots) != 1)} in the grid, {len(missing)} to measure")
        return Plan(grid, header, Rows(rows=tuple(rows)), jobs)

    def markers(self, dry_run: bool) -> list[str]:
        """The outputs of the jobs that are needed. A dry run says what they are."""
        with exits_cleanly():
            for job in self.plan.jobs.values() if dry_run else ():
                notify(f"would measure {job.title}: {', '.join(task.cell.engine.name for task in job.tasks)}")
            return [str(self.folder.marker(name)) for name in self.plan.jobs]

    def freeze_if_planned(self) -> None:
        """A target that needs no grid, such as a replay, never asks for the plan."""
        if "plan" in vars(self):
            self.freeze()

    def freeze(self) -> None:
        with exits_cleanly():
            for source in self.plan.grid.engines.values():
                if not source.obstacle:
                    authorship.keep(source, self._store)
            self.folder.write(self.plan.header, self.plan.rows, self.plan.jobs)


def _row(slot: Slot, previous: Record | None) -> Row:
    cell = slot.task.cell
    return Row(
        key=slot.key, workload=cell.workload, workload_id=cell.workload_id, previous=previous and previous.id
    )
