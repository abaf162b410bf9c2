"""Groups a platform's jobs into Slurm jobs, and works out the time and memory that each asks for."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from math import ceil

from ..measure.messages import Job, Task
from ..workloads.costs import forward_bytes, forward_flops
from .platform import Slurm

TARGET_S = 30 * 60  # of work in a batch: far more than a poll takes, and little enough to spread over nodes

# Rates that any sound engine beats, so that an estimate errs on the long side.
_FLOPS_PER_THREAD, _MOST_THREADS, _FLOPS_OF_A_GPU, _REFERENCE_FLOPS = 10e9, 16, 500e9, 2e9
_BYTES_PER_S = 1e9
_WORKER_S = 4.0  # to start, import an engine, warm up and check
_CALLS_BESIDE_SAMPLES = 8
_COST = {"fw": 1, "bw": 2, "fwbw": 3}
_START_S = 10 * 60  # a node may have to compile everything
_SNAKEMAKE_MB = 1024  # two Snakemake processes and the supervisor


@dataclass(frozen=True)
class Limits:
    """The most that a partition lets a job ask for. None where it sets no limit, or was not asked."""

    minutes: int | None = None
    memory_mb: int | None = None


@dataclass(frozen=True)
class Request:
    minutes: int
    memory_mb: int


def seconds(job: Job) -> float:
    """A generous guess at how long the job takes."""
    tasks = [task for task in job.tasks if not task.obstacle]
    if not tasks:
        return 0.0
    reference_s = _WORKER_S + _call_s(tasks[0], _REFERENCE_FLOPS)
    return reference_s + sum(task.settings.repetitions * _repetition_s(task, job.threads) for task in tasks)


def group(jobs: Mapping[str, Job], slurm: Slurm, limits: Limits) -> Iterator[list[str]]:
    """In the grid's order. A job is never split, since its engines must alternate on one node."""
    longest = slurm.time or limits.minutes
    room_s = min(TARGET_S, longest * 60 / 3) if longest else TARGET_S
    batch: list[str] = []
    work_s = 0.0
    for name, job in jobs.items():
        if batch and work_s + seconds(job) > room_s:
            yield batch
            batch, work_s = [], 0.0
        batch.append(name)
        work_s += seconds(job)
    if batch:
        yield batch


def request(jobs: list[Job], slurm: Slurm, limits: Limits) -> Request:
    """The time leaves room for an engine that hangs until `timeout_s`, so that this gets recorded."""
    from ..measure.memory import estimate  # loads NumPy, which a local plan does without

    tasks = [task for job in jobs for task in job.tasks if not task.obstacle]
    time_s = _START_S + 2 * sum(map(seconds, jobs)) + max(task.settings.timeout_s for task in tasks)
    memory_mb = _SNAKEMAKE_MB + 2 * max(estimate(task.cell) + _unread_bytes(task) for task in tasks) // 2**20
    if installed := jobs[0].site.machine.memory_bytes:  # Slurm keeps some of it back
        memory_mb = min(memory_mb, int(0.9 * installed) // 2**20)
    return within(Request(ceil(time_s / 60), memory_mb), slurm, limits)


def _unread_bytes(task: Task) -> int:
    """A model that we have no layers for counts no weights, so its file stands for them."""
    problem = task.cell.problem
    return (
        2 * task.model.stat().st_size if task.model and problem.op == "network" and not problem.layers else 0
    )


def within(wanted: Request, slurm: Slurm, limits: Limits) -> Request:
    """What the platform file says, or else as much of `wanted` as the partition allows."""
    return Request(
        slurm.time or min(wanted.minutes, limits.minutes or wanted.minutes),
        slurm.memory or min(wanted.memory_mb, limits.memory_mb or wanted.memory_mb),
    )


def _repetition_s(task: Task, threads: int) -> float:
    on_gpu = task.cell.engine.device == "cuda"
    call_s = _call_s(task, _FLOPS_OF_A_GPU if on_gpu else _FLOPS_PER_THREAD * min(threads, _MOST_THREADS))
    calls = task.settings.num_batches + _CALLS_BESIDE_SAMPLES
    return min(task.settings.timeout_s, _WORKER_S + calls * max(call_s, 0.02 * len(task.cell.passes)))


def _call_s(task: Task, flops_per_s: float) -> float:
    """One call of each pass."""
    problem = task.cell.problem
    forward_s = forward_flops(problem) / flops_per_s + forward_bytes(problem) / _BYTES_PER_S
    return forward_s * sum(_COST[name] for name in task.cell.passes)
