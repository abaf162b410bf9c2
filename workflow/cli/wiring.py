"""The functions that the rules call. They plan each target once, as Snakemake builds its DAG.

Nothing here depends on hooks or on a profile, which a workflow that takes ours in as a module would not give.
"""

import atexit
import shlex
import sys
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from snakemake.logging import logger

from ..base.collector import collect_rarely
from ..base.errors import BenchbookError, InputError, exits_cleanly, notify
from ..grid import markers, seals
from ..grid.config import Grid
from ..grid.durations import LIKELY, seconds
from ..grid.invocation import Invocation
from ..grid.leftovers import RUNS
from ..grid.names import JOB
from ..grid.planner import Plan
from ..grid.run import Run, runs
from ..grid.run_folder import SUMMARY, Batch, RunFolder
from ..grid.slurm.watch import Watch
from ..grid.targets import cell_path, narrowed

STEPS = f"{__package__}.steps"  # the program that the rules execute
_MACHINE = "benchbook_machine"  # There is one of this resource, so that no two local jobs start together.


class Wiring:
    def __init__(self, workflow: Any, config: Mapping[str, Any]) -> None:
        collect_rarely()
        self._asked = asked = Invocation(workflow, config)
        run = Run(asked.files, asked.config, asked.cores, asked.results)
        self._run = next((each for each in runs if each.arguments == run.arguments), run)
        if self._run is run:
            runs.append(run)
        self.cores, self.is_module = asked.cores or 1, asked.is_module
        # Paths for the rules start with results/. Snakemake puts a module's prefix before them.
        self.folder = f"results/{RUNS}/{self._run.folder.path.name}"
        with exits_cleanly():
            self.jobs = "results/jobs" if asked.is_submitter and markers.claim() else f"{self.folder}/jobs"
        self._inputs: dict[str, list[str]] = {}  # the input files of each target and each wait for a probe
        self._waits: dict[str, tuple[str, Grid, str]] = {}  # a target, its grid and the probe it awaits
        self._finished: set[str] = set()
        self._seconds: dict[str, float] = {}  # the estimated time of each local job that has work to do
        self._ranks: dict[str, int] = {}
        self._watch: Watch | None = None
        self._adds_records = False
        workflow.register_resource(_MACHINE, 1)
        atexit.register(self._finish)

    def tables(self) -> list[str]:
        """Returns the inputs of the rule `tables`."""
        return self._target(SUMMARY, "tables", lambda: self._run.grid)

    def cell(self, wildcards: Mapping[str, str]) -> list[str]:
        parts = wildcards["platform"], wildcards["workload"], wildcards.get("batch"), wildcards["engine"]
        path = cell_path(*parts)
        return self._target(path, path.removesuffix("csv") + "seal", lambda: narrowed(self._run.grid, *parts))

    def always(self, marker: str) -> list[str]:
        """Makes the job of this marker run on every request. Its new records outdate the tables."""
        with exits_cleanly():
            self._outdate_target(marker)
            self._expect_records()
        return []

    def planners_of_single_jobs(self) -> list[Callable[[Mapping[str, str]], list[str]]]:
        """Returns an input function for the rule `measure`, if the command line names a job's marker.

        Any other job is planned with its target, and a function for each would slow a large grid's planning.
        """
        return [self._job] if any("jobs/measure/" in word for word in sys.argv) else []

    def priority(self, wildcards: Mapping[str, str]) -> int:
        """Ranks the jobs, so that the cheapest goes first."""
        if len(self._ranks) != len(self._seconds):
            in_order = sorted(self._seconds, key=self._seconds.__getitem__)
            self._ranks = {name: len(in_order) - index for index, name in enumerate(in_order)}
        return self._ranks.get(JOB.format_map(wildcards), 0)

    def step(self, name: str, run: str | None = None) -> str:
        """Returns the start of a rule's command. A cluster's job passes the name of its run."""
        folder = self._run.folder.path.with_name(run) if run else self._run.folder.path
        return shlex.join([sys.executable, "-P", "-m", STEPS, name, str(folder)])

    def batch(self, wildcards: Mapping[str, str]) -> Batch:
        """Finds a job's batch. Snakemake also asks on the node, where the plan must be read from disk."""
        if wildcards["run"] == self._run.folder.path.name:
            return self._run.cluster.batches[wildcards["part"]]
        with exits_cleanly():
            return RunFolder(self._run.folder.path.with_name(wildcards["run"])).batch(wildcards["part"])

    def probe_of(self, wait: str) -> tuple[str, dict[str, str]]:
        """Returns how the awaited probe is submitted (`slurm` or `remote`), and its wildcards."""
        part = self._waits[wait][2]
        return self._run.cluster.batches[part].via, {"run": self._run.folder.path.name, "part": part}

    def after_probe(self, wait: str) -> list[str]:
        """Plans the platforms of a probe that has just come back."""
        if wait not in self._inputs:
            target, grid, part = self._waits[wait]
            with exits_cleanly():
                plan = self._run.cluster.after(grid, self._run.cluster.batches[part])
                self._inputs[wait] = self._admit(plan, target, grid)
            if self._watch:
                self._watch.planned_after(part)
        return self._inputs[wait]

    def _target(self, target: str, marker: str, make_grid: Callable[[], Grid]) -> list[str]:
        if target not in self._inputs:
            with exits_cleanly():
                grid, run = make_grid(), self._ready_run
                if self._asked.executor:
                    self._asked.check_executor(grid.platforms)
                plan = run.plan if target == SUMMARY else run.plan_of(grid, target)
                self._inputs[target] = self._admit(plan, target, grid)
                will_change = plan.has_work or (target == SUMMARY and self._adds_records)
                made_from = run.store.results, target, plan.rows, run.planner.entries
                if will_change or not seals.is_current(self._marker(marker), *made_from):
                    self._outdate_target(marker)
                    if self._asked.executor:
                        self._asked.hide_job_details()
                else:
                    markers.keep_fresh(self._marker(marker))
                    run.up_to_date.add(target)
                    if target == SUMMARY and self._asked.executor and not self.is_module:
                        self._show_summary()
        return self._inputs[target]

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
        grid = self._ready_run.grid.without_remote_platforms()
        if self._asked.executor:
            self._asked.check_executor(grid.platforms)
        whole = self._run.planner.plan(grid, self._asked.cores)
        if name in whole.jobs:
            rows = [row for row in whole.rows if row.job == name]
            self._admit(Plan(rows, {name: whole.jobs[name]}, sources=whole.sources), name, grid)
        elif name in whole.finished:
            self._admit(Plan(finished=[name]), name, grid)
        else:
            raise InputError(
                f"the grid has no job {name} on this machine; ask for a target under results/cells"
            )

    def _admit(self, plan: Plan, target: str, grid: Grid) -> list[str]:
        """Hands a plan to Snakemake, and returns the outputs of the jobs that the target waits for."""
        if self._asked.executor:
            self._run.freeze(plan, target)
            self._asked.lift_job_rate_limit()
        elif self._asked.is_dry:
            plan.describe()
        if plan.has_work:
            self._expect_records()
        here, root = plan.jobs_here, self._marker("measure")
        self._finished.update(plan.finished)
        for name in plan.finished:
            if name not in self._seconds:  # Another target may need the same job to run.
                markers.keep_fresh(root / name, markers.LONG_DONE)
        has_markers = root.exists()
        for name in here:
            self._seconds[name] = seconds(plan.jobs[name], LIKELY)
            if has_markers:
                markers.outdate(root / name)
        inputs = [f"{self.jobs}/measure/{name}" for name in (*plan.finished, *here)]
        inputs += [f"{self.folder}/{batch.output_folder}/{part}" for part, batch in plan.batches.items()]
        for part in plan.probes:
            self._waits[wait := f"{part}.{len(self._waits)}"] = target, grid, part
            inputs.append(f"{self.folder}/probed/{wait}")
        if self._asked.executor and (plan.batches or plan.probes):
            if not self._watch:
                self._watch = Watch(self._run.folder, self._asked.executor, self._asked.latency_s)
                self._watch.start(logger, STEPS)
            self._watch.follow(plan.batches | plan.probes, target)
        return inputs

    def _expect_records(self) -> None:
        """records.csv lists the whole store, so what another target measures makes the tables stale too."""
        if SUMMARY in self._inputs and not self._adds_records:
            self._outdate_target("tables")
        self._adds_records = True

    def _show_summary(self) -> None:
        """Shows the table although the rule `tables` has nothing to do, since the user has come to see it."""
        from ..report.summary import stored_outcome  # It loads Rich.

        stored_outcome(self._run).deliver(self._run.options.report_to)
        self._run.folder.mark_done(SUMMARY)

    def _outdate_target(self, marker: str) -> None:
        markers.outdate(self._marker(marker), even_if_missing=self._asked.results.exists())

    def _marker(self, name: str) -> Path:
        return self._asked.results / self.jobs.removeprefix("results/") / name

    def _finish(self) -> None:
        if self._watch:
            self._watch.stop()
        try:
            self._run.tag_if_done()
        except BenchbookError as error:  # The process is exiting, and its status is settled.
            notify(f"error: {error}")
        self._run.remove_folder()
