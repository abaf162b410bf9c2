"""One run: it plans the cells that are asked for, and writes the plan where its jobs read it."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import chdir
from functools import cached_property
from pathlib import Path
from typing import Any

from ...kernels.problems import UserProblem
from ...platforms.probe import probe
from ..analysis.rows import index_of
from ..base.errors import counted, notify
from ..base.files import require_cache, require_writable
from ..engines import authorship
from ..engines.snapshot import Snapshot
from ..measure.messages import Job, Site
from ..records.annotations import Tag
from ..records.provenance import origin
from ..records.store import RESULTS, Store
from .cells import newest_by_key, thread_notice
from .config import Grid, load_grid
from .durations import LIKELY, seconds
from .leftovers import RUNS, sweep
from .options import RunOptions, split_config
from .planner import Plan, Planner
from .run_folder import Header, PlannedRow, RunFolder, Totals
from .slurm.commands import check_all
from .slurm.planner import ClusterPlanner, waiting_for

# This process's runs. `benchbook run` puts the one that it has planned here, and the Snakefile takes it over.
runs: list["Run"] = []


class Run:
    """Reads nothing until a plan is asked for, and writes nothing but the index until `prepare`."""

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
        self.workdir = Path.cwd()  # Snakemake's --directory holds only while Snakemake runs.
        self.submits = False  # whether jobs will go to a cluster, which is then asked for its limits
        self.is_forced: Callable[[str], bool] = lambda _: False  # takes a job's name
        self.reprobes = False
        self.rows: dict[str, list[PlannedRow]] = {}  # the rows frozen so far, by target
        self.up_to_date: set[str] = set()  # the targets for which Snakemake has nothing to do
        self._is_tagged = False
        self._frozen_jobs: dict[str, Job] = {}
        self._seconds_here: dict[str, float] = {}
        self._saved_snapshots: set[str] = set()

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
        again, retry_failed = self.options.again, self.options.retry_failed
        return Planner(self.site, self.store, lambda job: again or self.is_forced(job), retry_failed)

    @cached_property
    def cluster(self) -> ClusterPlanner:
        return ClusterPlanner(self.planner, self.store.results)

    @cached_property
    def plan(self) -> Plan:
        return self.plan_of(self.grid, "the grid")

    def plan_of(self, grid: Grid, title: str) -> Plan:
        if self.submits:
            self.cluster.limits |= check_all(grid.platforms)
        here = grid.without_remote_platforms()
        for notice in filter(None, (*grid.notices, thread_notice(here, self.site, self._cores))):
            notify(notice)
        plan = self.planner.plan(here, self._cores)
        reprobe = self.reprobes or self.options.again or self.options.reprobe
        for name in grid.platforms:
            if name not in here.platforms:
                plan.extend(self.cluster.plan(grid, name, reprobe))
        waiting = ", ".join(name for each in plan.probes.values() for name in waiting_for(grid, each))
        later = f"{waiting} will be planned once probed by a job there" if waiting else ""
        notify("; ".join(filter(None, [plan.count(title) if plan.rows else "", later])))
        return plan

    def prepare(self, plan: Plan) -> None:
        """Checks that the plan's jobs can write where they must, and saves the code that they run."""
        results = self.store.results
        for folder in [results, self.store.records, results / "logs"] if plan.has_work else [results]:
            require_writable(folder, "the results folder")
        if plan.jobs_here:
            require_cache()
        if not self.rows:  # This is the run's first plan.
            sweep(results)
        for source in plan.sources.values():
            if source.snapshot.hash not in self._saved_snapshots:
                authorship.keep(source, self.store)
                self._saved_snapshots.add(source.snapshot.hash)
        for workload in self.grid.workloads:
            problem = workload.problem
            if isinstance(problem, UserProblem) and problem.code not in self._saved_snapshots:
                authorship.keep_snapshot(Snapshot(workload.code or {}), self.store)
                self._saved_snapshots.add(problem.code)

    def freeze(self, plan: Plan, target: str) -> None:
        """Adds a target's plan to the run's folder. Two plans that name the same job share that job."""
        self.prepare(plan)
        if self.folder.is_called_off():
            require_writable(self.store.results / RUNS, "the results folder")
            header = Header(origin=self.site.origin, seen=self.planner.seen, report_to=self.options.report_to)
            self.folder.put("header", header)
        frozen = self._frozen_jobs
        for name, job in plan.jobs.items():
            frozen[name] = frozen[name].joined(job) if name in frozen else job
            self.folder.put_job(name, frozen[name])
        self._seconds_here |= {name: seconds(frozen[name], LIKELY) for name in plan.jobs_here}
        for name, batch in (plan.batches | plan.probes).items():
            self.folder.put(f"batches/{name}", batch)
        self.rows.setdefault(target, []).extend(plan.rows)
        self.folder.put_rows(target, self.rows[target])
        cells = sum(len(job.tasks) for job in frozen.values())
        self.folder.put("totals", Totals(cells=cells, seconds_here=sum(self._seconds_here.values())))

    def tag_if_done(self) -> None:
        """Tags the rows of all targets. A run that stopped early leaves the tag where it was."""
        if not (self.rows and self.options.tag):
            return
        with chdir(self.workdir):
            if all(each in self.up_to_date or self.folder.is_done(each) for each in self.rows):
                self.tag([row for rows in self.rows.values() for row in rows])

    def tag(self, rows: Sequence[PlannedRow]) -> None:
        """Gives the run's tag, if it has one, to the records that stand for these rows."""
        if not (name := self.options.tag) or self._is_tagged:
            return
        self._is_tagged, store, site = True, self.store, self.site
        newest = newest_by_key(index_of(store).entries(lambda _: None))
        ids = tuple(dict.fromkeys(newest[row.key].id for row in rows if row.key in newest))
        tag = Tag(name=name, note=self.options.note, records=ids, origin=site.origin, user=site.user)
        old = next((each for each in store.tags(notify) if each.subject == tag.subject), None)
        if old and old.records == ids:  # The note is still about the same records.
            tag = tag.changed(note=tag.note or old.note)
        if not old or (old.records, old.note) != (ids, tag.note):
            store.annotate(tag)
        if re.fullmatch("[a-f][0-9a-f]{0,3}", name.lower()):
            notify(f"`compare` takes {name!r} for a record if just one ID starts so; a longer name is safer")
        is_moved = old and old.records != ids
        notify(f"{'moved the tag' if is_moved else 'gave the tag'} {name} to {counted(len(ids), 'record')}")

    def remove_folder(self) -> None:
        RunFolder(self.workdir / self.folder.path).remove()
