"""The clock readings within a plan, and the times that are made from them."""

import time
from types import SimpleNamespace

import numpy as np
import pytest
from benchbook.kernels.cpu import operators
from benchbook.kernels.cpu.runtime import stopwatch
from benchbook.kernels.cpu.runtime.plan import Plan
from benchbook.kernels.problems import Gemm


@pytest.fixture
def stages():
    product = operators.gemm_operator(Gemm(200, 200, 200), 2)
    for array in product.inputs.values():
        array.fill(1)
    return product.stages["fw"]


@pytest.mark.parametrize("threads", [1, 2])
def test_only_the_twin_of_a_plan_reads_the_clock(stages, threads):
    plan, readings = Plan(stages * 3, threads), np.zeros((2, 2), np.int64)
    tasks = sum(launch.tasks for stage in stages for launch in stage)
    twin = plan.reading_clock(time.CLOCK_MONOTONIC, [tasks, 2 * tasks], readings)
    plan.run()
    assert not readings.any()
    before = time.clock_gettime_ns(time.CLOCK_MONOTONIC)
    twin.run()
    after = time.clock_gettime_ns(time.CLOCK_MONOTONIC)
    assert all(before <= reading <= after for reading in readings @ [10**9, 1])


@pytest.mark.parametrize(
    ("seconds", "expected"),
    [([11, 13], {"a": 1 + 4, "b": 2}), ([15, 13], {"a": 3 + 4, "b": 0})],
    ids=["in order", "one read late"],
)
def test_the_parts_add_up_to_the_call(stages, seconds, expected, monkeypatch):
    def reading_clock(clock, counts, readings):
        assert counts[1] == 2 * counts[0]
        readings[:, 0] = seconds
        return SimpleNamespace(run=lambda: None)

    ticks = iter([10 * 10**9, 17 * 10**9])
    monkeypatch.setattr(stopwatch, "time", SimpleNamespace(clock_gettime_ns=lambda clock: next(ticks)))
    parts = [("a", stages), ("empty", []), ("b", stages), ("a", stages)]
    assert stopwatch.Stopwatch(SimpleNamespace(reading_clock=reading_clock), parts).run() == expected
