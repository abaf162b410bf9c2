"""Estimates how long a job takes, from its FLOPs, bytes and repetitions."""

from dataclasses import dataclass

from ...kernels.problems import UserProblem
from ..measure.messages import Job, Task
from ..workloads.definitions import definition_of

_MOST_THREADS = 16
_CALLS_BESIDE_SAMPLES = 10
_COST_IN_FORWARD_PASSES = {"fw": 1, "bw": 2, "fwbw": 3}


@dataclass(frozen=True)
class Pace:
    flops_per_thread: float
    flops_of_a_gpu: float
    flops_of_the_reference: float
    bytes_per_s: float
    worker_s: float  # the time to start a worker, import an engine, warm up and check
    users_call_s: float  # a guess for one call of a user's workload, whose size planning cannot know


# Any sound engine is faster than this, so a cluster's time limit that is based on it is long enough.
SLOW = Pace(10e9, 500e9, 2e9, 1e9, 4.0, 3.0)
# This pace orders the jobs and gives the time left. A run corrects it by what its finished jobs took.
LIKELY = Pace(150e9, 10e12, 50e9, 10e9, 0.8, 0.05)


def seconds(job: Job, pace: Pace) -> float:
    tasks = [task for task in job.tasks if not task.obstacle]
    if not tasks:
        return 0.0
    reference_s = pace.worker_s + _call_s(tasks[0], pace.flops_of_the_reference, pace)
    return reference_s + sum(
        task.settings.repetitions * _repetition_s(task, job.threads, pace) for task in tasks
    )


def _repetition_s(task: Task, threads: int, pace: Pace) -> float:
    on_gpu = task.cell.engine.device == "cuda"
    flops_per_s = pace.flops_of_a_gpu if on_gpu else pace.flops_per_thread * min(threads, _MOST_THREADS)
    call_s = _call_s(task, flops_per_s, pace) + 0.02 * len(task.cell.passes)  # Short calls are looped.
    calls = task.settings.num_batches + _CALLS_BESIDE_SAMPLES
    return min(task.settings.timeout_s, pace.worker_s + calls * call_s)


def _call_s(task: Task, flops_per_s: float, pace: Pace) -> float:
    """Estimates the time of calling each of the cell's passes once."""
    if isinstance(task.cell.problem, UserProblem):
        return pace.users_call_s
    definition = definition_of(task.cell.problem)
    forward_s = definition.flops() / flops_per_s + definition.least_bytes() / pace.bytes_per_s
    return forward_s * sum(_COST_IN_FORWARD_PASSES[name] for name in task.cell.passes)
