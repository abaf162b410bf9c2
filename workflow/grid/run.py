"""One invocation of the workflow, as the Snakefile sees it."""

import io
from collections.abc import Callable, Mapping, Sequence
from contextlib import redirect_stderr
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...platforms.probe import probe
from ..document import Document, Section
from ..engines import authorship
from ..errors import BenchbookError, InputError, exits_cleanly, notify
from ..measure.messages import Job, Site
from ..records.provenance import origin
from ..records.store import RESULTS, Store
from . import slurm
from .batches import Limits
from .config import Grid, grid_path, load_grid
from .frozen import Batch, Header, Rows, RunFolder
from .plan import thread_notice
from .planner import Part, Planner
from .probing import Node, kept_probe, probe_name
from .watch import Watch

if TYPE_CHECKING:
    from ..report.outcome import Outcome


class RunOptions(Section):
    """The keys of --config that steer a run, rather than override its grid."""

    grid: Path | None = None
    again: bool = False
    retry_failed: bool = False
    reprobe: bool = False
    report_to: Path | None = None


@dataclass(frozen=True)
class Plan:
    """All that can be planned at the start. A platform that is not yet probed follows later."""

    grid: Grid
    header: Header
    rows: Rows
    jobs: dict[str, Job]
    part: Part
    probes: dict[str, Batch]


def split_config(
    files: Sequence[Path], config: Mapping[str, Any]
) -> tuple[RunOptions, Sequence[Path], dict[str, Any]]:
    """From Snakemake's --configfile and --config: the run's options, the grid's files, and its overrides."""
    steering = {key: value for key, value in config.items() if key in RunOptions.model_fields}
    options = Document("--config", Path(), steering).parse(RunOptions, steering)
    files = [grid_path(options.grid), *files] if options.grid or not files else files
    return options, files, {key: value for key, value in config.items() if key not in steering}


class Run:
    """Nothing is read until the plan is asked for, and nothing but the index is written until `freeze`."""

    def __init__(
        self,
        files: Sequence[Path],
        config: Mapping[str, Any],
        cores: int | None,
        results: Path = RESULTS,
        executor: Callable[[], str | None] = lambda: None,
    ) -> None:
        """`executor` gives the name of Snakemake's, or None if no job is going to run."""
        self._files, self._config, self._cores, self._executor = files, config, cores, executor
        self._store = Store(results)
        self.folder = RunFolder.new(results)
        self._limits: dict[str, Limits] = {}
        self._batches: dict[str, Batch] = {}
        self._later: dict[str, list[str]] = {}
        self._is_described = False
        self._watch: Watch | None = None

    @cached_property
    def _input(self) -> tuple[RunOptions, Grid]:
        options, files, overrides = split_config(self._files, self._config)
        return options, load_grid(files, overrides)

    @cached_property
    def _site(self) -> Site:
        token, user = origin(), self._input[1].options.user
        return Site(results=self._store.results, machine=probe(), origin=token, user=user or token)

    @cached_property
    def _planner(self) -> Planner:
        options, grid = self._input
        return Planner(grid, self._site, self._store, options.again, options.retry_failed)

    @cached_property
    def plan(self) -> Plan:
        self._check_cluster()
        (options, grid), planner = self._input, self._planner
        for notice in (*grid.notices, thread_notice(planner.local_grid, self._site, self._cores)):
            if notice:
                notify(notice)
        parts, probes = [planner.here(self._cores)], {}
        for name, settings in slurm.on_cluster(grid.platforms).items():
            platform = grid.platforms[name]
            node = kept_probe(self._store.results, probe_name(platform))
            if node and not (
                options.again or options.reprobe or (settings.gpus and node.may_have_been_mended)
            ):
                parts.append(self._on_nodes(name, node))
            else:
                request = slurm.probe_request(settings, self._limits.get(name, Limits()))
                probes[probe_name(platform)] = Batch(
                    kind="probe",
                    platform=name,
                    variables=platform.variables,
                    resources=slurm.resources(settings, request),
                )
        part = Part.of(parts)
        header = Header(
            results=self._store.results,
            origin=self._site.origin,
            jobs=len(part.jobs),
            seen=planner.seen,
            report_to=options.report_to,
        )
        self._batches |= part.all_batches() | probes
        waiting = ", ".join(name for probe in probes for name in self._platforms_of(probe))
        later = f"{waiting} will be planned once probed by a Slurm job" if waiting else ""
        notify("; ".join(filter(None, [part.count if part.rows else "", later])))
        return Plan(grid, header, Rows(rows=tuple(part.rows)), part.jobs, part, probes)

    def markers(self, dry_run: bool) -> list[str]:
        """The outputs of the jobs that are needed. A dry run says what they are."""
        with exits_cleanly():
            plan = self.plan
            if dry_run and not self._is_described:
                self._is_described = True
                self._describe()
            probed = [str(self.folder.marker(name, "probed")) for name in plan.probes]
            return [*self._markers_of(plan.part.all_batches()), *probed]

    def markers_after(self, probe: str) -> list[str]:
        """Plans and freezes the platforms of a probe that has just come back."""
        with exits_cleanly():
            if probe not in self._later:
                names = self._platforms_of(probe)
                if not (node := kept_probe(self._store.results, probe)):
                    raise BenchbookError(
                        f"the probe of {names[0]} left no result; do its nodes share this folder?"
                    )
                part = Part.of(self._on_nodes(name, node) for name in names)
                notify(f"{', '.join(names)}: {node.title}; {part.count}")
                self._keep_sources(part)
                self.folder.add(probe, Rows(rows=tuple(part.rows)), part.jobs)
                self.folder.add_batches(batches := part.all_batches())
                self._batches |= batches
                self._later[probe] = self._markers_of(batches)
            return self._later[probe]

    def resources(self, run: str, name: str) -> slurm.Resources:
        """Snakemake asks on the node too, where this process is not the one that planned the run."""
        if run == self.folder.path.name:
            return self._batches[name].resources
        with exits_cleanly():
            return RunFolder(self.folder.path.with_name(run)).batch(name).resources

    def freeze_if_planned(self) -> None:
        """A target that needs no grid, such as a replay, never asks for the plan."""
        if "plan" in vars(self):
            self.freeze()
            if any(batch.kind != "local" for batch in self._batches.values()):
                self._watch = Watch(self.folder)
                self._watch.start()

    def freeze(self) -> None:
        with exits_cleanly():
            self._keep_sources(self.plan.part)
            self.folder.write(self.plan.header, self.plan.rows, self.plan.jobs)
            self.folder.add_batches(self._batches)

    def tabulate_if_complete(self) -> "Outcome | None":
        """Writes the tables here and now if no job is needed, which spares Snakemake's start."""
        with redirect_stderr(io.StringIO()) as notices:
            plan = self.plan
        if plan.jobs or plan.probes:
            return None
        from ..report.summary import write_tables_of

        notify("\n".join([notices.getvalue().rstrip(), *self._planner.damage]))
        self._keep_sources(plan.part)
        return write_tables_of(self._planner.entries, self._store, plan.rows.rows, plan.header.origin)

    def finish(self) -> None:
        if self._watch:
            self._watch.stop()
        self.folder.remove()

    def _check_cluster(self) -> None:
        executor = self._executor()
        for name, settings in slurm.on_cluster(self._input[1].platforms).items() if executor else ():
            self._limits[name] = slurm.check(name, settings)
            if executor != "slurm":
                remedy = f"add `--profile {slurm.PROFILE}`, or use `benchbook run`"
                raise InputError(f"platform {name} runs on Slurm: {remedy}")

    def _on_nodes(self, name: str, node: Node) -> Part:
        return self._planner.on_nodes(name, node, self._limits.get(name, Limits()))

    def _platforms_of(self, probe: str) -> list[str]:
        platforms = self._input[1].platforms
        return [name for name, each in platforms.items() if each.slurm and probe_name(each) == probe]

    def _markers_of(self, batches: Mapping[str, Batch]) -> list[str]:
        return [str(self.folder.marker(name, batch.kind)) for name, batch in batches.items()]

    def _keep_sources(self, part: Part) -> None:
        for source in part.sources.values():
            authorship.keep(source, self._store)

    def _describe(self) -> None:
        lines = [
            f"would measure {job.title}: {', '.join(task.cell.engine.name for task in job.tasks)}"
            for job in self.plan.jobs.values()
        ]
        for batch in self.plan.part.batches.values():
            count, asks = len(batch.jobs), batch.resources
            lines.append(
                f"would submit {count} of these to {batch.platform} as one Slurm job, "
                f"asking for {asks['runtime']} minutes and {asks['mem_mb']} MB"
            )
        for line in lines:
            notify(line)
