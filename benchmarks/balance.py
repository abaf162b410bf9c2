"""Prints how evenly each built-in network's plan divides its work: balance.py [NETWORK@BATCH,PASS...]

It plans for 16 and for 64 threads, whatever this machine has, and times every task alone on one core. It then
works out when each stage would end, if every thread ran as fast and took over tasks once it had none left.
So it shows idle threads and repeated work, and not what cores lose by sharing memory or passing data.
"""

import heapq
import sys
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple, cast

import numpy as np
from benchbook.kernels.cpu.network.executor import Executor
from benchbook.kernels.cpu.runtime.plan import Plan, Stage, queue_of_each_task
from benchbook.kernels.problems import Network, Pass
from benchbook.workflow.base.errors import exits_cleanly
from benchbook.workflow.report.terminal import print_table
from benchbook.workflow.workloads import catalogue
from benchbook.workflow.workloads.definitions import definition_of
from benchbook.workflow.workloads.streams import Streams

THREADS = 16, 64
ROUNDS = 3


class Load(NamedTuple):
    """The seconds of each layer: summed over its tasks, and from its start to its end."""

    work: dict[str, float]
    span: dict[str, float]


def finish_time(seconds: Sequence[float], queues: Sequence[int], threads: int) -> float:
    """Returns when a stage ends. A thread whose queue is empty takes the next task of the longest queue."""
    waiting: list[list[float]] = [[] for _ in range(threads)]
    for each, queue in zip(seconds, queues, strict=True):
        waiting[queue].append(each)
    free = [(0.0, not tasks, thread) for thread, tasks in enumerate(waiting)]
    heapq.heapify(free)
    for _ in seconds:
        now, _, thread = heapq.heappop(free)
        task = (waiting[thread] or max(waiting, key=len)).pop(0)
        heapq.heappush(free, (now + task, not waiting[thread], thread))
    return max(free)[0]


def task_times(stages: Sequence[Stage]) -> Iterator[float]:
    """Runs the stages on one thread, and yields each task's shortest time."""
    tasks = sum(launch.tasks for stage in stages for launch in stage)
    readings, rounds = np.zeros((tasks, 2), np.int64), []
    plan = Plan(stages, 1).reading_clock(time.CLOCK_MONOTONIC, range(1, tasks + 1), readings)
    for _ in range(ROUNDS):
        start = time.clock_gettime_ns(time.CLOCK_MONOTONIC)
        plan.run()
        rounds.append(np.diff(readings @ [10**9, 1], prepend=start))
    yield from (np.min(rounds, axis=0) / 1e9).tolist()


def loaded(network: Network, name: Pass, threads: int) -> Executor:
    """Plans a pass, loads random inputs, and runs it once so that its weights are prepared."""
    executor = Executor(network, threads, (name,))
    for key, values in definition_of(network).drawn(Streams(0), (name,)).items():
        if key in executor.arrays:
            executor.load(key, values)
    executor.run(name)
    return executor


def load_of(network: Network, name: Pass, threads: int) -> Load:
    executor, load = loaded(network, name, threads), Load(defaultdict(float), defaultdict(float))
    stages = [(layer, stage) for layer, each in executor.steps(name) for stage in each]
    times = task_times([stage for _, stage in stages])
    for layer, stage in stages:
        queues = list(queue_of_each_task(stage, threads))
        seconds = [next(times) for _ in queues]
        load.work[layer] += sum(seconds)
        load.span[layer] += finish_time(seconds, queues, threads)
    return load


def cases() -> Iterator[tuple[str, int, Pass]]:
    for each in sys.argv[1:]:
        network, batch, name = each.replace("@", ",").split(",")
        yield network, int(batch), cast(Pass, name)
    for network in () if sys.argv[1:] else catalogue.NETWORKS:
        problem = cast(Network, catalogue.network(network).problem)
        yield network, 1, "fw"
        yield (network, 8, "fw") if problem.inference else (network, 5, "fwbw")


def main() -> None:
    rows = []
    for workload, batch, name in cases():
        network = cast(Network, catalogue.network(workload).at_batch(batch).problem)
        alone = load_of(network, name, 1)
        for threads in THREADS:
            work, span = load_of(network, name, threads)
            whole = sum(span.values())
            worst = max(span, key=lambda layer: span[layer] - work[layer] / threads)
            busy, gain = sum(work.values()) / threads / whole, sum(alone.work.values()) / whole
            idlest = f"{worst} ({work[worst] / threads / span[worst]:.0%} busy)"
            rows.append([workload, batch, name, threads, f"{busy:.0%}", f"{gain:.1f}", idlest])
            if sys.argv[1:]:
                print_layers(Load(work, span), threads)
    heads = ["network", "batch", "pass", "threads", "busy", "speed-up", "most idle time in"]
    print_table(heads, rows, heads[1:-1])


def print_layers(load: Load, threads: int) -> None:
    rows = [
        [
            layer,
            f"{span * 1e6:.0f}",
            f"{load.work[layer] / threads / span:.0%}",
        ]
        for layer, span in load.span.items()
        if span
    ]
    heads = [f"layer, on {threads} threads", "µs", "busy"]
    print_table(heads, rows, heads[1:])
    print()


if __name__ == "__main__":
    with exits_cleanly():
        main()
