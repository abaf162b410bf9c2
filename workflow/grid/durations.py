"""How long a job takes, judged from its FLOPs, bytes and repetitions."""

from dataclasses import dataclass

from ..measure.messages import Job, Task
from ..workloads.definitions import definition_of

_MOST_THREADS = 16
_CALLS_BESIDE_SAMPLES = 8
_COST = {"fw": 1, "bw": 2, "fwbw": 3}


@dataclass(frozen=True)
class Pace:
    flops_per_thread: float
    flops_of_a_gpu: float
    flops_of_the_reference: float
    bytes_per_s: float
    worker_s: float  # to start, import an engine, warm up and check


# Any sound engine beats this, so a cluster's job that asks for so much time has enough.
SLOW = Pace(10e9, 500e9, 2e9, 1e9, 4.0)
# For the order of jobs and the time left. A run corrects it by what its finished jobs took.
LIKELY = Pace(150e9, 10e12, 50e9, 10e9, 0.8)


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
    call_s = _call_s(task, flops_per_s, pace) + 0.02 * len(task.cell.passes)  # short calls are looped
    calls = task.settings.num_batches + _CALLS_BESIDE_SAMPLES
    return min(task.settings.timeout_s, pace.worker_s + calls * call_s)


def _call_s(task: Task, flops_per_s: float, pace: Pace) -> float:
    """One call of each pass."""
    problem = task.cell.problem
    forward_s = (
        definition_of(problem).flops() / flops_per_s + definition_of(problem).least_bytes() / pace.bytes_per_s
    )
    return forward_s * sum(_COST[name] for name in task.cell.passes)
