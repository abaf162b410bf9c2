"""Groups a platform's jobs into batches for a cluster, and works out the time and memory that each needs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from math import ceil
from operator import itemgetter

from ....kernels.problems import UserProblem
from ...measure.memory import estimate
from ...measure.messages import Job, Task
from ...workloads.onnx.definition import MOST_LIVE_BYTES
from ..durations import SLOW, seconds
from ..platform import Slurm

_WORK_PER_BATCH_S = 30 * 60  # This is far more than a poll takes, and little enough to spread over nodes.
_START_S = 10 * 60  # A node may have to compile everything.
_USERS_BYTES = 4 << 30  # a guess for a workload file, whose size only running it shows
_SNAKEMAKE_MB = 1024  # the memory of two Snakemake processes and the supervisor


@dataclass(frozen=True)
class Limits:
    """The most that a partition lets a job ask for. None means that it has no limit, or was not asked."""

    minutes: int | None = None
    memory_mb: int | None = None


@dataclass(frozen=True)
class Request:
    minutes: int
    memory_mb: int


def group(jobs: Mapping[str, Job], slurm: Slurm, limits: Limits) -> Iterator[list[str]]:
    """Yields each batch's jobs, cheapest first. No job is split: its engines must alternate on one node."""
    longest = slurm.time or limits.minutes
    room_s = min(_WORK_PER_BATCH_S, longest * 60 / 3) if longest else _WORK_PER_BATCH_S
    batch: list[str] = []
    work_s = 0.0
    for job_s, name in sorted(((seconds(job, SLOW), name) for name, job in jobs.items()), key=itemgetter(0)):
        if batch and work_s + job_s > room_s:
            yield batch
            batch, work_s = [], 0.0
        batch.append(name)
        work_s += job_s
    if batch:
        yield batch


def request(jobs: list[Job], slurm: Slurm, limits: Limits) -> Request:
    """Sizes a batch. Its time lets one engine hang until `timeout_s`, so that the timeout gets recorded."""
    tasks = [task for job in jobs for task in job.tasks if not task.obstacle]
    hang_s = max(task.settings.timeout_s for task in tasks)
    time_s = _START_S + 2 * sum(seconds(job, SLOW) for job in jobs) + hang_s
    memory_mb = _SNAKEMAKE_MB + 2 * max(estimate(task.cell) + _unread_bytes(task) for task in tasks) // 2**20
    if installed := jobs[0].site.machine.memory_bytes:  # Slurm keeps some of the memory back.
        memory_mb = min(memory_mb, int(0.9 * installed) // 2**20)
    return within(Request(ceil(time_s / 60), memory_mb), slurm, limits)


def _unread_bytes(task: Task) -> int:
    """Allows for what planning cannot size: a user's workload, or the tensors of a model's own graph."""
    problem = task.cell.problem
    if isinstance(problem, UserProblem):
        return _USERS_BYTES
    is_unread = problem.op == "network" and (problem.outputs or not problem.layers)
    return 2 * task.model.stat().st_size + MOST_LIVE_BYTES if task.model and is_unread else 0


def within(wanted: Request, slurm: Slurm, limits: Limits) -> Request:
    """Returns what the platform file says, or else as much of `wanted` as the partition allows."""
    return Request(
        slurm.time or min(wanted.minutes, limits.minutes or wanted.minutes),
        slurm.memory or min(wanted.memory_mb, limits.memory_mb or wanted.memory_mb),
    )
