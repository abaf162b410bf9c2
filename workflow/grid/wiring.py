"""The functions that the rules call. They plan each target once, as Snakemake builds its DAG.

Nothing here depends on hooks or on a profile, which a workflow that takes ours in as a module would not give.
"""

import atexit
import shlex
import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from ..base.collector import collect_rarely
from ..base.errors import InputError, exits_cleanly
from . import markers, views
from .config import Grid
from .durations import LIKELY, seconds
from .frozen import SUMMARY, Batch, RunFolder
from .invocation import Invocation
from .leftovers import RUNS
from .names import JOB
from .planner import Plan
from .run import Run
from .watch import Watch

MACHINE = "benchbook_machine"  # a resource of which there is one, so that no two local jobs start together

# This process's runs. `benchbook run` puts the one that it has planned here, and the Snakefile takes it over.
runs: list[Run] = []


class Wiring:
    def __init__(self, workflow: Any, config: Mapping[str, Any]) -> None:
        collect_rarely()
        self._asked = asked = Invocation(workflow, config)
        run = Run(asked.files, asked.config, asked.cores, asked.results)
        self._run = next((each for each in runs if each.arguments == run.arguments), run)
        if self._run is run:
            runs.append(run)
        self.cores = asked.cores or 1
        # Paths for the rules start with results/. Snakemake puts a module's prefix before them.
        self.folder = f"results/{RUNS}/{self._run.folder.path.name}"
        with exits_cleanly():
            self.jobs = "results/jobs" if asked.is_submitter and markers.claim() else f"{self.folder}/jobs"
        self._inputs: dict[str, list[str]] = {}  # of each view, and of each wait for a probe
        self._waits: dict[str, tuple[str, Grid, str]] = {}  # the view, its grid and the probe's name
        self._finished: set[str] = set()
        self._seconds: dict[str, float] = {}  # what each job that has something to measure is likely to take
        self._ranks: dict[str, int] = {}
        self._watch: Watch | None = None
        self._adds_records = False
        workflow.register_resource(MACHINE, 1)
        atexit.register(self._finish)

    @property
    def is_module(self) -> bool:
        return self._asked.is_module

    def tables(self) -> list[str]:
        """The inputs of the rule `tables`."""
        return self._view(SUMMARY, "tables", lambda: self._run.grid)

    def cell(self, wildcards: Mapping[str, str]) -> list[str]:
        from .targets import cell_path, narrowed

        parts = wildcards["platform"], wildcards["workload"], wildcards.get("batch"), wildcards["engine"]
        path = cell_path(*parts)
        return self._view(path, path.removesuffix("csv") + "seal", lambda: narrowed(self._run.grid, *parts))

    def always(self, marker: str) -> list[str]:
        """Makes the job of this marker run whenever its output is asked for. It adds to the store."""
        with exits_cleanly():
            self._outdate_view(marker)
            self._expect_records()
        return []

    def planners_of_single_jobs(self) -> list[Callable[[Mapping[str, str]], list[str]]]:
        """An input function for the rule `measure`, if the command line names a job's marker as a target.

        Any other job is planned with its view, and a function for each would slow a large grid's planning.
        """
        return [self._job] if any("jobs/measure/" in word for word in sys.argv) else []

    def priority(self, wildcards: Mapping[str, str]) -> int:
        """The cheapest job goes first."""
        if len(self._ranks) != len(self._seconds):
            in_order = sorted(self._seconds, key=self._seconds.__getitem__)
            self._ranks = {name: len(in_order) - index for index, name in enumerate(in_order)}
        return self._ranks.get(JOB.format_map(wildcards), 0)

    def step(self, name: str, run: str | None = None) -> str:
        """The start of a rule's command. A cluster's job says which run it belongs to."""
        folder = self._run.folder.path.with_name(run) if run else self._run.folder.path
        return shlex.join([sys.executable, "-P", "-m", f"{__package__}.steps", name, str(folder)])

    def batch(self, wildcards: Mapping[str, str]) -> Batch:
        """Snakemake asks on the node too, where this process is not the one that planned the run."""
        if wildcards["run"] == self._run.folder.path.name:
            return self._run.remote.batches[wildcards["part"]]
        with exits_cleanly():
            return RunFolder(self._run.folder.path.with_name(wildcards["run"])).batch(wildcards["part"])

    def probe_of(self, wait: str) -> tuple[str, dict[str, str]]:
        """The way of the probe that is waited for, and its wildcards."""
        part = self._waits[wait][2]
        return self._run.remote.batches[part].via, {"run": self._run.folder.path.name, "part": part}

    def after_probe(self, wait: str) -> list[str]:
        """Plans the platforms of a probe that has just come back."""
        if wait not in self._inputs:
            view, grid, part = self._waits[wait]
            with exits_cleanly():
                plan = self._run.remote.after(grid, self._run.remote.batches[part])
                self._inputs[wait] = self._admit(plan, view, grid)
            if self._watch:
                self._watch.planned_after(part)
        return self._inputs[wait]

    def _view(self, view: str, marker: str, make_grid: Callable[[], Grid]) -> list[str]:
        if view not in self._inputs:
            with exits_cleanly():
                grid, run = make_grid(), self._ready_run
                if self._asked.executor:
                    self._asked.check_executor(grid.platforms)
                plan = run.plan if view == SUMMARY else run.plan_of(grid, view)
                self._inputs[view] = self._admit(plan, view, grid)
                will_change = plan.jobs or plan.probes or (view == SUMMARY and self._adds_records)
                if will_change or not self._is_current(marker, view, plan):
                    self._outdate_view(marker)
                    if self._asked.executor:
                        self._asked.hush()
                else:
                    markers.keep_fresh(self._marker(marker))
                    if view == SUMMARY and self._asked.executor and not self.is_module:
                        self._show(plan)
        return self._inputs[view]

    @cached_property
    def _ready_run(self) -> Run:
        run, asked = self._run, self._asked
        if not asked.is_submitter:
            raise InputError("a job for the submitting machine was sent to a node; put it in no group")
        every, files = asked.forces("measure", "measure_on_node", "measure_remote"), asked.forced_files()
        root = self._marker("measure").resolve()
        named = {path.relative_to(root).as_posix() for path in files if path.is_relative_to(root)}
        run.is_forced = lambda job: every or job in named
        run.submits, run.reprobes = bool(asked.executor), asked.forces("probe", "probe_remote")
        return run

    def _job(self, wildcards: Mapping[str, str]) -> list[str]:
        if (name := JOB.format_map(wildcards)) not in self._seconds and name not in self._finished:
            with exits_cleanly():
                self._plan_alone(name)
        return []

    def _plan_alone(self, name: str) -> None:
        run = self._ready_run
        here = {key: each for key, each in run.grid.platforms.items() if not each.is_remote}
        if self._asked.executor:
            self._asked.check_executor(here)
        whole = run.planner.plan(grid := replace(run.grid, platforms=here), self._asked.cores)
        if name in whole.jobs:
            rows = [row for row in whole.rows if row.job == name]
            self._admit(Plan(rows, {name: whole.jobs[name]}, sources=whole.sources), name, grid)
        elif name in whole.finished:
            self._admit(Plan(finished=[name]), name, grid)
        else:
            raise InputError(
                f"the grid has no job {name} on this machine; ask for a target under results/cells"
            )

    def _admit(self, plan: Plan, view: str, grid: Grid) -> list[str]:
        """Hands a plan to Snakemake: it gives the outputs of the jobs that the view waits for."""
        if self._asked.executor:
            self._run.freeze(plan, view)
            self._asked.rest_between_jobs()
        elif self._asked.is_dry:
            self._run.describe(plan)
        if plan.jobs or plan.probes:
            self._expect_records()
        here, root = plan.jobs_here, self._marker("measure")
        self._finished.update(plan.finished)
        for name in plan.finished:
            if name not in self._seconds:  # unless another target needs the job
                markers.keep_fresh(root / name, markers.LONG_DONE)
        has_markers = root.exists()
        for name in here:
            self._seconds[name] = seconds(plan.jobs[name], LIKELY)
            if has_markers:
                markers.outdate(root / name)
        inputs = [f"{self.jobs}/measure/{name}" for name in (*plan.finished, *here)]
        inputs += [f"{self.folder}/{batch.kind}/{part}" for part, batch in plan.batches.items()]
        for part in plan.probes:
            self._waits[wait := f"{part}.{len(self._waits)}"] = view, grid, part
            inputs.append(f"{self.folder}/probed/{wait}")
        if self._asked.executor and (plan.batches or plan.probes):
            if not self._watch:
                self._watch = Watch(self._run.folder, self._asked.executor, self._asked.latency_s)
                self._watch.start()
            self._watch.follow(plan.batches | plan.probes, view)
        return inputs

    def _expect_records(self) -> None:
        """records.csv lists the whole store, so what another target measures makes the tables stale too."""
        if SUMMARY in self._inputs and not self._adds_records:
            self._outdate_view("tables")
        self._adds_records = True

    def _is_current(self, marker: str, view: str, plan: Plan) -> bool:
        entries = self._run.planner.entries
        return views.is_current(self._marker(marker), self._asked.results, view, plan.rows, entries)

    def _show(self, plan: Plan) -> None:
        """The rule `tables` has nothing to do, but the user has come to see the table."""
        from ..report.summary import outcome_of

        run = self._run
        run.name_damage()
        views.deliver(
            outcome_of(run.planner.entries, run.store, plan.rows, run.site.origin), run.options.report_to
        )
        run.folder.mark_done(SUMMARY)

    def _outdate_view(self, marker: str) -> None:
        markers.outdate(self._marker(marker), even_if_missing=self._asked.results.exists())

    def _marker(self, name: str) -> Path:
        return self._asked.results / self.jobs.removeprefix("results/") / name

    def _finish(self) -> None:
        if self._watch:
            self._watch.stop()
        self._run.remove_folder()
