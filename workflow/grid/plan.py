"""Expands a grid into cells on one machine, and finds those that the store lacks."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import TypeVar

from ...platforms.facts import Machine
from ...platforms.probe import allowed_cpus
from ..engines import registry
from ..engines.catalogue import AUTOMATIC
from ..engines.cuda_support import CudaDevice, resolve_automatic, visible_gpu
from ..engines.registry import EngineSource
from ..measure.messages import Job, Site, Task
from ..records.index import Entry
from ..records.provenance import environment, scrub
from ..records.schema import Cell, Method, Record, Settings
from .config import Grid
from .names import job_name
from .platform import cpu_list
from .probing import Node, gpu_under

Stored = TypeVar("Stored", Record, Entry)


@dataclass(frozen=True)
class Slot:
    """A cell of the grid, with the threads of the job that would measure it."""

    task: Task
    key: str
    threads: int
    source: EngineSource
    job: str  # its name


def expand(
    grid: Grid,
    site: Site,
    cores: int | None,
    node: Node | None = None,
    notify: Callable[[str], None] = lambda _: None,
) -> list[Slot]:
    """The platforms of `grid` lie on `node`, or else here. Equal cells stand once, by their first name."""
    places = [_Place(grid, name, site.machine, cores, node, notify) for name in grid.platforms]
    variants = [variant for place in places for variant in place.variants()]
    slots: dict[str, Slot] = {}
    for workload, variant in product(grid.workloads, variants):
        source, on_gpu = variant.source, variant.source.engine.device == "cuda"
        cell = Cell(
            workload=workload.name,
            problem=workload.problem,
            passes=source.passes_of(workload.problem, workload.passes),
            engine=source.engine,
            platform=variant.platform,
            threads=None if on_gpu else variant.threads,
            gpu=variant.gpu,
        )
        task = Task(
            cell=cell,
            settings=variant.settings,
            software=source.software,
            obstacle=source.obstacle_to(workload.problem) or variant.obstacle,
            user_folder=source.user_folder,
            user_files=source.user_files,
            model=workload.model,
            variables=variant.variables,
        )
        key = site.key(task)
        slots.setdefault(key, Slot(task, key, variant.threads, source, job_name(cell, variant.threads)))
    return list(slots.values())


def thread_notice(grid: Grid, site: Site, cores: int | None) -> str | None:
    by_default = [each for each in grid.platforms.values() if not (each.threads or grid.options.threads)]
    usable = max((site.machine.pinned(each.cpus).usable_cpus for each in by_default), default=0)
    if cores and cores < usable:
        return f"--cores limits CPU engines to {cores} of the {usable} threads here; `--cores all` lifts that"
    return None


def cpu_obstacle(
    threads: int | None, cpus: tuple[int, ...] | None, machine: Machine, allowed: tuple[int, ...]
) -> str | None:
    """Why so many threads cannot run, pinned to `cpus`, on a machine that lets us use the CPUs `allowed`."""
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
    """Whatever a platform sets is taken to bear on speed."""
    return environment() | {name: scrub(value) for name, value in variables.items()}


def newest_by_key(records: Iterable[Stored]) -> dict[str, Stored]:
    """`records` come oldest first. One from an unexpected node also stands for its cell as planned."""
    return {key: record for record in records for key in (record.key, record.planned_key) if key}


def is_measured(task: Task, entry: Entry | None, retry_failed: bool) -> bool:
    if entry is None:
        return False
    if entry.status == "skipped":  # it is tried again, unless planning has just met the same obstacle
        return task.obstacle is not None and task.obstacle == entry.row["reason"]
    if entry.status == "failed":
        limit_s = entry.timed_out_after_s
        return not (retry_failed or (limit_s and task.settings.timeout_s > limit_s))
    return True


def jobs_for(slots: Iterable[Slot], site: Site, skips: Mapping[str, str] | None = None) -> dict[str, Job]:
    """`skips` gives, by key, the record of a cell's last skip."""
    groups: dict[str, list[Slot]] = {}
    for slot in slots:
        groups.setdefault(slot.job, []).append(slot)
    return {
        name: Job(
            site=site,
            threads=group[0].threads,
            tasks=tuple(slot.task for slot in group),
            skips=tuple(skips[slot.key] for slot in group if skips and slot.key in skips),
        )
        for name, group in groups.items()
    }


@dataclass(frozen=True)
class _Variant:
    """One way in which every workload is run."""

    platform: str
    source: EngineSource
    threads: int
    gpu: str | None
    settings: Settings
    variables: dict[str, str]
    obstacle: str | None


class _Place:
    """A platform on the machine that will run it."""

    def __init__(
        self,
        grid: Grid,
        name: str,
        machine: Machine,
        cores: int | None,
        node: Node | None,
        notify: Callable[[str], None],
    ) -> None:
        self._grid, self._name, self._file = grid, name, grid.platforms[name]
        self._machine, self._cores, self._notify = machine, cores, notify
        self._allowed = node.cpus if node else allowed_cpus()
        self._seen = node.gpu if node else None

    def variants(self) -> Iterator[_Variant]:
        options, file = self._grid.options, self._file
        usable = self._machine.pinned(file.cpus).usable_cpus
        most = min(usable, self._cores or usable)
        warm = Settings(
            seed=options.seed,
            repetitions=options.repetitions,
            num_batches=options.num_batches,
            timeout_s=options.timeout_s,
            environment=recorded_environment(file.variables),
            method=Method.current(cold_cache=False),
            cpus=file.cpus,
        )
        for_gpu = warm.changed(cold_cache=options.cold_cache, method=Method.current(options.cold_cache))
        for threads, source in product(options.threads or [file.threads or most], self._engines()):
            on_gpu = source.engine.device == "cuda"
            gpu = self._gpu() if on_gpu else ""
            obstacle = cpu_obstacle(None if on_gpu else threads, file.cpus, self._machine, self._allowed)
            if not (on_gpu or obstacle) and threads > most:
                obstacle = f"{threads} threads are asked for, but --cores allows {most}"
            yield _Variant(
                platform=self._name,
                source=source,
                threads=min(threads, most) if on_gpu else threads,
                gpu=None if isinstance(gpu, str) else gpu.name,
                settings=for_gpu if on_gpu else warm,
                variables=file.variables,
                obstacle=obstacle,
            )

    def _engines(self) -> Iterator[EngineSource]:
        """The grid has them as they stand here. With another GPU, `numba` may mean another one."""
        if self._file.has_our_gpu:
            yield from self._grid.engines.values()
            return
        for name in self._grid.engine_names:
            if name == AUTOMATIC:
                name = resolve_automatic(self._notify, self._gpu(), f"on {self._name}")
            source = self._grid.engines.get(name) or registry.built_in(name)
            if source.engine.device == "cuda":
                source = replace(source, obstacle=registry.obstacle(source.engine, self._gpu()))
            yield source

    def _gpu(self) -> CudaDevice | str:
        if self._seen is None:
            self._seen = visible_gpu() if self._file.has_our_gpu else gpu_under(self._file.variables)
        return self._seen
