"""Warm-up, sampling and the GPU's clock, on made-up time."""

import ctypes
import time
from types import SimpleNamespace

import numpy as np
import pytest
from benchbook.platforms.nvml import GpuState
from benchbook.workflow.engines.functions import FunctionProgram
from benchbook.workflow.engines.interface import Setup
from benchbook.workflow.measure import cuda_clock, oracle, repetition
from benchbook.workflow.measure.sampling import warm_up
from making import make_cell, make_settings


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

    def gpu_state(self):
        return None


def test_short_calls_are_looped():
    clock = FakeClock(lambda _: 2e-6)
    warm = warm_up(clock.runner, clock)
    assert warm.calls * 2e-6 >= clock.least_sample_s
    assert warm.sample(clock) == pytest.approx(2e-6)


def test_a_long_call_is_warmed_once():
    clock = FakeClock(lambda _: 3.0)
    assert (warm_up(clock.runner, clock).calls, clock.calls) == (1, 1)


def test_warm_up_outlasts_a_late_settling():
    clock = FakeClock(lambda calls: 0.011 * max(1.0, 1.6 - 0.025 * calls))
    assert warm_up(clock.runner, clock).sample(clock) == pytest.approx(0.011)


def test_compilation_stays_out_of_the_samples(monkeypatch):
    clock = FakeClock(lambda calls: 1e-3 if calls else 1.0)
    monkeypatch.setattr(repetition, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    cell = make_cell(threads=None)
    engine = SimpleNamespace(gemm=lambda a, b: clock.call() or a @ b)
    measurement = repetition.Measurement(
        cell, make_settings(), oracle.answers(cell.problem, cell.passes, 0), clock, print
    )
    timing = measurement.run(
        lambda: FunctionProgram(engine, cell.problem, Setup(1, cell.passes)), True
    ).timings["fw"]
    assert timing.first_call_s == pytest.approx(1.0)
    np.testing.assert_allclose(timing.samples_s, [1e-3] * 5)


class FakeDevice:
    """Stands in for the driver. Work takes time after its launch returns, on one of two streams."""

    def __init__(self):
        self.now = self.default_busy = self.other_busy = 0.0
        self.events, self.flushed = {}, []

    def launch(self, seconds, followed=True):
        if followed:
            self.default_busy = max(self.default_busy, self.now) + seconds
        else:
            self.other_busy = self.now + seconds

    def call(self, function, *arguments):
        if function == "cuEventRecord":
            self.events[arguments[0]] = max(self.now, self.default_busy)
        elif function == "cuEventSynchronize":
            self.now = max(self.now, self.events[arguments[0]])
        elif function == "cuCtxSynchronize":
            self.now = max(self.now, self.default_busy, self.other_busy)
        else:
            assert function == "cuMemsetD8Async"
            self.flushed.append(arguments[2].value)
            self.launch(1.0)

    def make(self, function, kind, *arguments):
        if function == "cuEventCreate":
            return object()
        return ctypes.c_float(1e3 * (self.events[arguments[1]] - self.events[arguments[0]]))

    def device(self):
        return SimpleNamespace(l2_bytes=1000)

    def allocate(self, size):
        return size

    def use_primary_context(self):
        self.events.clear()


@pytest.mark.parametrize("cold", [False, True])
@pytest.mark.parametrize("followed", [True, False])
def test_the_gpu_clock_waits_for_the_work(monkeypatch, followed, cold):
    device = FakeDevice()
    monkeypatch.setattr(time, "perf_counter", lambda: device.now)
    clock = cuda_clock.CudaClock(device, GpuState, cold)
    assert clock.time(lambda: device.launch(0.01, followed)) == pytest.approx(0.01)
    assert device.flushed == ([4000] if cold else [])
