"""One run: it plans the cells that are asked for, and freezes the plan for its jobs."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import chdir
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...platforms.probe import probe
from ..analysis.rows import index_of
from ..base.errors import notify
from ..base.files import require_cache, require_writable
from ..engines import authorship
from ..measure.messages import Job, Site
from ..records.provenance import origin
from ..records.store import RESULTS, Store
from . import slurm
from .config import Grid, load_grid
from .durations import LIKELY, seconds
from .frozen import SUMMARY, Header, Row, Rows, RunFolder, Totals
from .leftovers import RUNS, sweep
from .options import RunOptions, split_config
from .plan import thread_notice
from .planner import Plan, Planner
from .remote import Remote, waiting_for

if TYPE_CHECKING:
    from ..report.outcome import Outcome


class Run:
    """Nothing is read until a plan is asked for, and nothing but the index is written until `freeze`."""

    def __init__(
        self,
        files: Sequence[Path] | None,
        config: Mapping[str, Any],
        cores: int | None,
        results: Path = RESULTS,
    ) -> None:
        self.arguments = files and list(files), dict(config), cores, results
        self._files, self._config, self._cores = files, config, cores
        self.store, self.folder = Store(results), RunFolder.new(results)
        self.submits = False  # whether jobs will go to a cluster, which is then asked for its limits
        self.is_forced: Callable[[str], bool] = lambda _: False  # of a job, by its name
        self.reprobes = False
        self._frozen: dict[str, Job] = {}
        self._seconds_here: dict[str, float] = {}
        self._cells = 0
        self._kept: set[str] = set()
        self._rows: dict[str, list[Row]] = {}  # of each view
        self._workdir = Path.cwd()  # Snakemake's --directory holds only while it runs

    @cached_property
    def _input(self) -> tuple[RunOptions, Grid]:
        options, files, overrides = split_config(self._files, self._config)
        return options, load_grid(files, overrides)

    @property
    def options(self) -> RunOptions:
        return self._input[0]

    @property
    def grid(self) -> Grid:
        return self._input[1]

    @cached_property
    def site(self) -> Site:
        token, user = origin(), self.grid.options.user
        return Site(results=self.store.results, machine=probe(), origin=token, user=user or token)

    @cached_property
    def planner(self) -> Planner:
        again = self.options.again
        return Planner(
            self.site, self.store, lambda job: again or self.is_forced(job), self.options.retry_failed
        )

    @cached_property
    def remote(self) -> Remote:
        return Remote(self.planner, self.store.results)

    @cached_property
    def plan(self) -> Plan:
        """Of the whole grid."""
        return self.plan_of(self.grid, "the grid")

    def plan_of(self, grid: Grid, title: str) -> Plan:
        on_slurm = slurm.on_cluster(grid.platforms) if self.submits else {}
        limits = {name: slurm.check(name, settings) for name, settings in on_slurm.items()}
        self.remote.limits |= limits
        here = replace(
            grid, platforms={name: each for name, each in grid.platforms.items() if not each.is_remote}
        )
        for notice in filter(None, (*grid.notices, thread_notice(here, self.site, self._cores))):
            notify(notice)
        plan = self.planner.plan(here, self._cores)
        reprobe = self.reprobes or self.options.again or self.options.reprobe
        for name in grid.platforms:
            if name not in here.platforms:
                plan.extend(self.remote.plan(grid, name, reprobe))
        waiting = ", ".join(name for each in plan.probes.values() for name in waiting_for(grid, each))
        later = f"{waiting} will be planned once probed by a job there" if waiting else ""
        notify("; ".join(filter(None, [plan.count(title) if plan.rows else "", later])))
        return plan

    def describe(self, plan: Plan) -> None:
        """For a dry run."""
        lines = [
            f"would measure {job.title}: {', '.join(task.cell.engine.name for task in job.tasks)}"
            for job in plan.jobs.values()
        ]
        lines += [
            f"would submit {len(batch.jobs)} of these to {batch.platform} as one job, "
            f"asking for {batch.resources['runtime']} minutes and {batch.resources['mem_mb']} MB"
            for batch in plan.batches.values()
        ]
        if lines:
            notify("\n".join(lines))

    def freeze(self, plan: Plan | None = None, view: str = SUMMARY) -> None:
        """Writes a plan, by default the whole grid's, where jobs read it. Plans add up."""
        plan = plan or self.plan
        self._prepare(plan)
        if self.folder.is_called_off():
            require_writable(self.store.results / RUNS, "the results folder")
            header = Header(results=self.store.results, origin=self.site.origin, seen=self.planner.seen)
            self.folder.put("header", header.changed(report_to=self.options.report_to))
        for name, job in plan.jobs.items():
            self._add(name, job)
        self._seconds_here |= {name: seconds(self._frozen[name], LIKELY) for name in plan.jobs_here}
        for name, batch in (plan.batches | plan.probes).items():
            self.folder.add_batch(name, batch)
        self._rows.setdefault(view, []).extend(plan.rows)
        self.folder.add_rows(view, Rows(rows=tuple(plan.rows)))
        self.folder.put("totals", Totals(cells=self._cells, seconds_here=sum(self._seconds_here.values())))

    def tabulate_if_complete(self) -> "Outcome | None":
        """Writes the tables here and now if no job is needed, which spares Snakemake's start."""
        if self.plan.jobs or self.plan.probes:
            return None
        from ..report.summary import write_tables

        self._prepare(self.plan)
        self.name_damage()
        return write_tables(self.planner.entries, self.store, self.plan.rows, self.site.origin)

    def outcome_of_targets(self) -> "Outcome | None":
        """The rows of all targets once Snakemake is done, if it was asked for any beside the summary."""
        if not any(rows for view, rows in self._rows.items() if view != SUMMARY):
            return None
        from ..report.summary import outcome_of

        rows = {row.key: row for view in self._rows.values() for row in view}
        with chdir(self._workdir):
            entries = index_of(self.store).entries(lambda _: None)
            outcome = outcome_of(entries, self.store, list(rows.values()), self.site.origin)
        return outcome.changed(summary=None)

    def remove_folder(self) -> None:
        RunFolder(self._workdir / self.folder.path).remove()

    def name_damage(self) -> None:
        for line in self.planner.damage:
            notify(line)

    def require_folders(self, plan: Plan) -> None:
        """Raises an error that names the folder, unless the plan's jobs can write where they must."""
        results = self.store.results
        for folder in (
            results,
            *((self.store.records, results / "logs") if plan.jobs or plan.probes else ()),
        ):
            require_writable(folder, "the results folder")
        if plan.jobs_here:
            require_cache()

    def _prepare(self, plan: Plan) -> None:
        self.require_folders(plan)
        if self.folder.is_called_off():  # this is the run's first plan
            sweep(self.store.results)
        for source in plan.sources.values():
            if source.snapshot.hash not in self._kept:
                authorship.keep(source, self.store)
                self._kept.add(source.snapshot.hash)

    def _add(self, name: str, job: Job) -> None:
        if earlier := self._frozen.get(name):
            job = earlier.joined(job)
        self._cells += len(job.tasks) - len(earlier.tasks if earlier else ())
        self._frozen[name] = job
        self.folder.add_job(name, job)
