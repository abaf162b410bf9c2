"""Expands a grid into cells on one machine, and finds those that the store lacks."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from itertools import product

from ...kernels.problems import Pass
from ...platforms.facts import Machine
from ...platforms.probe import allowed_cpus
from ..analysis.newest import Stored, is_failed_replay
from ..base.errors import notify
from ..engines import registry
from ..engines.catalogue import AUTOMATIC
from ..engines.cuda_support import CudaDevice, resolve_automatic, visible_gpu
from ..engines.registry import EngineSource
from ..measure.messages import Job, Site, Task
from ..records.index import Entry
from ..records.provenance import environment
from ..records.schema import Cell, Method, Settings
from ..records.scrubbing import scrub_variable
from ..workloads.workload import Workload
from .config import Grid
from .names import job_name
from .platform import cpu_list
from .probing import Node, gpu_under


@dataclass(frozen=True)
class Variant:
    """One way to run any workload: an engine, on a platform, with a thread count."""

    platform: str
    source: EngineSource
    threads: int  # The job has a thread count even if its engine runs on a GPU.
    gpu: CudaDevice | str | None  # the GPU, or why there is none, or None for a CPU engine
    settings: Settings
    variables: dict[str, str]
    obstacle: str | None = None

    def task(self, workload: Workload, passes: tuple[Pass, ...]) -> Task:
        source = self.source
        cell = Cell(
            workload=workload.name,
            problem=workload.problem,
            passes=passes,
            engine=source.engine_for(workload.problem),
            platform=self.platform,
            threads=None if source.engine.device == "cuda" else self.threads,
            gpu=self.gpu.name if isinstance(self.gpu, CudaDevice) else None,
            dtype=workload.dtype,
        )
        return Task(
            cell=cell,
            settings=self.settings,
            software=source.software,
            obstacle=source.obstacle_to(workload.problem, workload.dtype) or self.obstacle,
            user_folder=source.user_folder,
            user_files=source.user_files,
            model=workload.model,
            variables=self.variables,
        )


@dataclass(frozen=True)
class GridCell:
    """A cell of the grid, with the name of the job that would measure it."""

    task: Task
    key: str
    variant: Variant
    job: str


def expand(grid: Grid, site: Site, cores: int | None, node: Node | None) -> list[GridCell]:
    """Lists the grid's cells on `node`, or on this machine. Of equal cells, only the first is kept."""
    variants = [each for name in grid.platforms for each in _variants(grid, name, site.machine, cores, node)]
    cells: dict[str, GridCell] = {}
    typed = [each.in_type(dtype) for each, dtype in product(grid.workloads, grid.options.dtypes)]
    for workload, variant in product(typed, variants):
        task = variant.task(workload, variant.source.passes_of(workload.problem, workload.passes))
        key = site.key(task)
        cells.setdefault(key, GridCell(task, key, variant, job_name(task.cell, variant.threads)))
    return list(cells.values())


def thread_notice(grid: Grid, site: Site, cores: int | None) -> str | None:
    by_default = [each for each in grid.platforms.values() if not (each.threads or grid.options.threads)]
    usable = max((site.machine.pinned(each.cpus).usable_cpus for each in by_default), default=0)
    if cores and cores < usable:
        return f"--cores limits CPU engines to {cores} of the {usable} threads here; `--cores all` lifts that"
    return None


def cpu_obstacle(
    threads: int | None, cpus: tuple[int, ...] | None, machine: Machine, allowed: tuple[int, ...]
) -> str | None:
    """Says why the threads cannot run pinned to `cpus`, if they cannot. We may use the CPUs `allowed`."""
    if cpus and not allowed:
        return "the platform names CPUs, but this system cannot pin a process"
    if cpus and not set(cpus) <= set(allowed):
        return f"the platform names CPUs {cpu_list(cpus)}, but only {cpu_list(allowed)} may be used there"
    usable = machine.pinned(cpus).usable_cpus
    if threads and threads > usable:
        limit = (
            "the platform's CPU set" if usable == len(cpus or ()) else "this machine's affinity or CPU quota"
        )
        return f"{threads} threads are asked for, but {limit} allows {usable}"
    return None


def recorded_environment(variables: Mapping[str, str]) -> dict[str, str]:
    """Returns the variables that a record lists. Every one that a platform sets is taken to affect speed."""
    return environment() | {name: scrub_variable(name, value) for name, value in variables.items()}


def newest_by_key(records: Iterable[Stored]) -> dict[str, Stored]:
    """Takes records oldest first. A record from an unexpected node is also listed under its planned key.

    A failed replay is left out, so it neither displaces a row nor counts as having measured its cell. So is
    old code that ran again, which may have read other files than today's although its hash is the same.
    """
    counted = (record for record in records if not (is_failed_replay(record) or record.restored))
    return {key: record for record in counted for key in (record.key, record.planned_key) if key}


def is_measured(task: Task, entry: Entry | None, retry_failed: bool) -> bool:
    if entry is None:
        return False
    if entry.status == "skipped":  # It is tried again, unless planning has just met the same obstacle.
        return task.obstacle is not None and task.obstacle == entry.row["reason"]
    if entry.status == "failed":
        limit_s = entry.timed_out_after_s
        return not (retry_failed or (limit_s and task.settings.timeout_s > limit_s))
    return True


def jobs_for(cells: Iterable[GridCell], site: Site, skips: Mapping[str, str]) -> dict[str, Job]:
    """Groups cells into jobs. `skips` maps a cell's key to the ID of its last record, if that is a skip."""
    groups: dict[str, list[GridCell]] = {}
    for cell in cells:
        groups.setdefault(cell.job, []).append(cell)
    return {
        name: Job(
            site=site,
            threads=group[0].variant.threads,
            tasks=tuple(cell.task for cell in group),
            skips=tuple(skips[cell.key] for cell in group if cell.key in skips),
        )
        for name, group in groups.items()
    }


def _variants(
    grid: Grid, name: str, machine: Machine, cores: int | None, node: Node | None
) -> Iterator[Variant]:
    options, platform = grid.options, grid.platforms[name]
    allowed = node.cpus if node else allowed_cpus()
    usable = machine.pinned(platform.cpus).usable_cpus
    most = min(usable, cores or usable)

    @cache  # Looking for a GPU is slow, so it is done only if an engine needs one, and then once.
    def gpu() -> CudaDevice | str:
        if node:
            return node.gpu
        return visible_gpu() if platform.has_our_gpu else gpu_under(platform.variables)

    def engine_on_other_gpu(engine: str) -> EngineSource:
        """Resolves an engine for the platform's GPU, on which `numba` may mean another engine than here."""
        if engine == AUTOMATIC:
            engine = resolve_automatic(notify, gpu(), f"on {name}")
        source = grid.engines.get(engine) or registry.built_in(engine)
        if source.engine.device == "cuda":
            return replace(source, obstacle=registry.obstacle(source.engine, gpu()))
        return source

    for_cpu = Settings(
        seed=options.seed,
        repetitions=options.repetitions,
        num_batches=options.num_batches,
        timeout_s=options.timeout_s,
        environment=recorded_environment(platform.variables),
        method=Method.current(cold_cache=False),
        cpus=platform.cpus,
    )
    for_gpu = for_cpu.changed(cold_cache=options.cold_cache, method=Method.current(options.cold_cache))
    sources = grid.engines.values() if platform.has_our_gpu else map(engine_on_other_gpu, grid.engine_names)
    for threads, source in product(options.threads or [platform.threads or most], sources):
        on_gpu = source.engine.device == "cuda"
        obstacle = cpu_obstacle(None if on_gpu else threads, platform.cpus, machine, allowed)
        if on_gpu:
            yield Variant(name, source, min(threads, most), gpu(), for_gpu, platform.variables, obstacle)
            continue
        if threads > most and not obstacle:
            obstacle = f"{threads} threads are asked for, but --cores allows {most}"
        yield Variant(name, source, threads, None, for_cpu, platform.variables, obstacle)
