"""Plans the platforms that lie on a cluster: first a probe of each, and then its jobs, in batches."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ...base.errors import BenchbookError, notify
from ...measure.messages import Job
from .. import names
from ..config import Grid
from ..planner import Plan, Planner
from ..platform import Slurm
from ..probing import Node, kept_probe, probe_name
from ..run_folder import Batch
from . import batches, commands
from .batches import Limits, Request


class ClusterPlanner:
    """Several targets may ask for the same platform or job. Each is sent to the cluster once."""

    def __init__(self, planner: Planner, results: Path) -> None:
        self._planner, self._results = planner, results
        self.limits: dict[str, Limits] = {}  # by platform, for those that Slurm has been asked about
        self.batches: dict[str, Batch] = {}  # every batch planned so far, including probes
        self._sent: dict[str, Job] = {}  # the jobs of those batches

    def plan(self, grid: Grid, name: str, reprobe: bool) -> Plan:
        """Plans the platform's jobs if its nodes are known, or else its probe."""
        platform = grid.platforms[name]
        probe = probe_name(name, platform)
        node, settings = kept_probe(self._results, probe), platform.slurm or Slurm()
        if node and not (reprobe or (settings.gpus and node.may_have_been_mended)):
            return self._on_nodes(grid, name, node)
        part = next((part for part, batch in self.batches.items() if batch.probe == probe), None)
        if part is None:
            request = commands.probe_request(settings, self.limits.get(name, Limits()))
            part = names.unused(f"{name}-probe", self.batches)
            self.batches[part] = self._batch(grid, name, request).changed(probe=probe)
        return Plan(probes={part: self.batches[part]})

    def after(self, grid: Grid, probe: Batch) -> Plan:
        """Plans the jobs of the platforms that waited for this probe."""
        if not (node := kept_probe(self._results, probe.probe or "")):
            raise BenchbookError(
                f"the probe of {probe.platform} left no result; do its nodes share this folder?"
            )
        plan, platforms = Plan(), waiting_for(grid, probe)
        for name in platforms:
            plan.extend(self._on_nodes(grid, name, node))
        notify(f"{', '.join(platforms)}: {node.title}; {plan.count()}")
        return plan

    def _on_nodes(self, grid: Grid, name: str, node: Node) -> Plan:
        """Plans the platform's batches. A job that only records skips stays here, and joins no queue."""
        plan = self._planner.plan(replace(grid, platforms={name: grid.platforms[name]}), node=node)
        settings, limits = grid.platforms[name].slurm or Slurm(), self.limits.get(name, Limits())
        wanted = {each: job for each, job in plan.jobs.items() if each in self._sent or not job.is_all_skips}
        unsent = {each: job for each, job in wanted.items() if each not in self._sent}

        def send(part: str, group: Sequence[str]) -> None:
            request = batches.request([self._sent[each] for each in group], settings, limits)
            batch = self._batch(grid, name, request).changed(jobs=tuple(group))
            self.batches[part] = plan.batches[part] = batch

        # All targets are planned before a platform's first batch is submitted, so a batch may still grow.
        for each, job in wanted.items():
            self._sent[each] = job if each in unsent else self._sent[each].joined(job)
        for part, earlier in list(self.batches.items()):
            if any(each in wanted for each in earlier.jobs):
                send(part, earlier.jobs)
        for group in batches.group(unsent, settings, limits):
            send(names.unused(name, self.batches), group)
        return plan

    def _batch(self, grid: Grid, name: str, request: Request) -> Batch:
        platform = grid.platforms[name]
        common = Batch(platform=name, via="remote", variables=platform.variables)
        if platform.slurm:
            return common.changed(via="slurm", resources=commands.resources(platform.slurm, request))
        return common.changed(
            threads=max(grid.options.threads or [platform.threads or len(platform.cpus or ()) or 1]),
            resources={"runtime": request.minutes, "mem_mb": request.memory_mb},
        )


def waiting_for(grid: Grid, probe: Batch) -> list[str]:
    """Lists the platforms that share this probe."""
    remote = {name: each for name, each in grid.platforms.items() if each.is_remote}
    return [name for name, each in remote.items() if probe_name(name, each) == probe.probe]
