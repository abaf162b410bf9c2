"""Warm-up, sampling and the GPU's clock, on made-up time."""

from types import SimpleNamespace

import numpy as np
import pytest
from benchbook.workflow.engines.functions import FunctionProgram
from benchbook.workflow.engines.interface import Setup
from benchbook.workflow.measure import repetition
from benchbook.workflow.measure.sampling import warm_up
from benchbook.workflow.workloads.definitions import definition_of
from making import make_cell
from running import repeat_here


class FakeClock:
    least_sample_s = 0.01

    def __init__(self, cost):
        self.cost, self.now, self.calls = cost, 0.0, 0

    def call(self):
        self.now += self.cost(self.calls)
        self.calls += 1

    def runner(self, calls):
        return lambda: [self.call() for _ in range(calls)]

    def time(self, run):
        start = self.now
        run()
        return self.now - start

    def for_graphs(self):
        return self

    def gpu_state(self):
        return None


def test_short_calls_are_looped():
    clock = FakeClock(lambda _: 2e-6)
    warm = warm_up(clock.runner, clock)
    assert warm.calls * 2e-6 >= clock.least_sample_s
    assert warm.call_s == pytest.approx(2e-6)


def test_a_long_call_is_warmed_once():
    clock = FakeClock(lambda _: 3.0)
    assert (warm_up(clock.runner, clock).calls, clock.calls) == (1, 1)


def test_long_calls_are_warmed_until_two_agree():
    clock = FakeClock(lambda calls: 0.06 * max(1.0, 1.3 - 0.1 * calls))
    assert warm_up(clock.runner, clock).call_s == pytest.approx(0.06)
    assert clock.calls == 5  # three slow ones, and two that agree


def test_warm_up_outlasts_a_late_settling():
    clock = FakeClock(lambda calls: 0.011 * max(1.0, 1.6 - 0.025 * calls))
    assert warm_up(clock.runner, clock).call_s == pytest.approx(0.011)


def test_compilation_stays_out_of_the_samples(monkeypatch):
    clock = FakeClock(lambda calls: 1e-3 if calls else 1.0)
    monkeypatch.setattr(
        repetition, "time", SimpleNamespace(perf_counter=lambda: clock.now, process_time=float)
    )
    cell = make_cell(threads=None)
    engine = SimpleNamespace(gemm=lambda a, b: clock.call() or a @ b)
    setup = Setup(1, cell.passes, calls={"fw": definition_of(cell.problem).calls("fw")})
    timing = repeat_here(cell, lambda: FunctionProgram(engine, setup), clock).timings["fw"]
    assert timing.first_call_s == pytest.approx(1.0)
    np.testing.assert_allclose(timing.samples_s, [1e-3] * 5)
