"""Expands a grid into cells on this machine, and finds those that the store lacks."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import product

from ..engines.cuda_support import visible_gpu
from ..measure.messages import Job, Site, Task
from ..records.identity import content_id
from ..records.provenance import environment
from ..records.schema import Cell, Method, Record, Settings
from .config import Grid


@dataclass(frozen=True)
class Slot:
    """A cell of the grid, with the threads of the job that would measure it."""

    task: Task
    key: str
    threads: int


def expand(grid: Grid, site: Site, cores: int | None) -> list[Slot]:
    """Equal cells stand once, under the first name that they were given."""
    slots: dict[str, Slot] = {}
    for task, threads in _tasks(grid, site, cores):
        key = site.key(task)
        slots.setdefault(key, Slot(task, key, threads))
    return list(slots.values())


def thread_notice(grid: Grid, site: Site, cores: int | None) -> str | None:
    usable = site.machine.usable_cpus
    by_default = not grid.options.threads and any(not each.threads for each in grid.platforms.values())
    if by_default and cores and cores < usable:
        return f"--cores limits CPU engines to {cores} of the {usable} threads here; `--cores all` lifts that"
    return None


def newest_by_key(records: Iterable[Record]) -> dict[str, Record]:
    """`records` come oldest first."""
    return {record.key: record for record in records}


def is_measured(task: Task, record: Record | None, retry_failed: bool) -> bool:
    if record is None or record.status == "skipped":
        return False
    if record.status == "failed":
        return not (
            retry_failed or (record.timed_out and task.settings.timeout_s > record.settings.timeout_s)
        )
    return True


def jobs_for(slots: Iterable[Slot], site: Site) -> dict[str, Job]:
    groups: dict[str, list[Slot]] = {}
    for slot in slots:
        cell = slot.task.cell
        passes = None if cell.problem.op == "network" else cell.passes  # a peer may run only a network's fw
        name = content_id([cell.workload_id, cell.batch_size, passes, cell.platform, slot.threads])
        groups.setdefault(name, []).append(slot)
    return {
        name: Job(site=site, threads=group[0].threads, tasks=tuple(slot.task for slot in group))
        for name, group in groups.items()
    }


def _tasks(grid: Grid, site: Site, cores: int | None) -> Iterator[tuple[Task, int]]:
    options, usable = grid.options, site.machine.usable_cpus
    allowed = min(usable, cores or usable)
    warm = Settings(
        seed=options.seed,
        repetitions=options.repetitions,
        num_batches=options.num_batches,
        timeout_s=options.timeout_s,
        environment=environment(),
        method=Method(),
    )
    settings = {"cpu": warm, "cuda": warm.changed(cold_cache=options.cold_cache)}
    for workload, (platform, place) in product(grid.workloads, grid.platforms.items()):
        for threads, source in product(options.threads or [place.threads or allowed], grid.engines.values()):
            on_gpu = source.engine.device == "cuda"
            gpu = visible_gpu() if on_gpu else ""
            cell = Cell(
                workload=workload.name,
                problem=workload.problem,
                passes=source.passes_of(workload.problem, workload.passes),
                engine=source.engine,
                platform=platform,
                threads=None if on_gpu else threads,
                gpu=None if isinstance(gpu, str) else gpu.name,
            )
            obstacle = source.lacks(workload.problem) or source.obstacle_to(workload.problem.op)
            if not (on_gpu or obstacle) and threads > allowed:
                limit = "--cores" if threads <= usable else "this machine's affinity or CPU quota"
                obstacle = f"{threads} threads are asked for, but {limit} allows {allowed}"
            task = Task(
                cell=cell,
                settings=settings[source.engine.device],
                software=source.software,
                obstacle=obstacle,
                user_folder=source.user_folder,
                user_files=source.user_files,
                model=workload.model,
            )
            yield task, min(threads, allowed) if on_gpu else threads
