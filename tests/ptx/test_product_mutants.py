"""The checks bite on the product's own kernels and graphs: take out a safeguard, and the run must fail."""

import re
from dataclasses import replace

import networks
import numpy as np
import ptx
import pytest
from benchbook.kernels.cuda import runtime
from benchbook.kernels.cuda.compiler import compile_kernel
from benchbook.kernels.cuda.launch import Pointer
from benchbook.kernels.cuda.plans import Planner, plan_problem
from benchbook.kernels.problems import Gemm, Reduce
from interpreted_driver import DEVICE, InterpretedDriver
from ptx.testing import require_package

BARRIER = r"\bbar(rier)?\.sync\s+0;"
GUARD_OF_A_LOAD = r"@%?\w+(?=\s+ld\.global)"


@pytest.fixture(autouse=True)
def compiler():
    require_package("numba-cuda")


class Mutating(InterpretedDriver):
    """Deletes the chosen matches of a pattern from each kernel."""

    def __init__(self, pattern, chosen):
        super().__init__()
        self.pattern, self.chosen = pattern, chosen

    def load(self, compiled):
        text = compiled.ptx
        for match in reversed(list(re.finditer(self.pattern, text))[self.chosen]):
            text = text[: match.start()] + text[match.end() :]
        return super().load(replace(compiled, ptx=text))


def planned(problem, name="fw"):
    return plan_problem(Planner(DEVICE), problem, [name])


def run(driver, plan):
    memory = runtime.Memory(driver, plan.buffers)
    for stored in plan.inputs.values():
        memory.fill(Pointer(stored.pointer.buffer, stored.pointer.size), 0.0)
    runtime.Graph(memory, plan.launches)()
    return [memory.download(stored.pointer, stored.pointer.size) for stored in plan.outputs.values()]


@pytest.mark.parametrize(
    "problem", [Gemm(68, 36, 52), Reduce((3, 4000), 1), Reduce((300, 8), 0)], ids=lambda p: p.op
)
def test_every_barrier_is_missed(problem):
    plan = planned(problem)
    assert not np.any(run(InterpretedDriver(), plan))
    barriers = len(re.findall(BARRIER, compile_kernel(plan.launches[0].kernel, DEVICE.capability).ptx))
    assert barriers
    for i in range(barriers):
        with pytest.raises((ptx.Race, ptx.Uninitialised), match="of shared"):
            run(Mutating(BARRIER, slice(i, i + 1)), plan)


def test_unguarded_loads_run_off_a_ragged_matrix():
    with pytest.raises(ptx.OutOfBounds, match="of global"):
        run(Mutating(GUARD_OF_A_LOAD, slice(None)), planned(Gemm(68, 36, 52)))


def test_a_network_whose_updates_do_not_wait_for_the_weights_readers_is_caught(monkeypatch):
    """Run in order, this graph still gives the right answer, so no comparison of results could catch it."""
    dependencies = runtime.dependencies

    def blind_to_weights(launches):
        def blinded(launch):
            values = [
                v for v in launch.values if not (isinstance(v, Pointer) and v.buffer.endswith(".weight"))
            ]
            return replace(launch, arguments=tuple(values))

        return dependencies([blinded(launch) for launch in launches])

    plan = planned(networks.every_layer(2), "fwbw")
    run(InterpretedDriver(), plan)
    monkeypatch.setattr(runtime, "dependencies", blind_to_weights)
    with pytest.raises(ptx.MissingEdge):
        run(InterpretedDriver(), plan)
