"""An operator or a layer that has no kernels is refused by name, and is never planned as another one."""

from dataclasses import replace
from importlib import import_module
from types import SimpleNamespace

import pytest
from benchbook.kernels.cuda.launch import Device
from benchbook.kernels.cuda.plans import Planner, plan_problem
from benchbook.kernels.problems import DATA, Layer, Network
from benchbook.kernels.schedule import schedule

PLANNER = Planner(Device("T4", (7, 5), multiprocessors=40, memory_bytes=16 * 2**30))


def one_layer(op):
    return Network(2, (4, 1, 1), (Layer("only", op, (DATA,), (4, 1, 1), (4, 1, 1)),))


def test_an_unknown_operator_is_refused():
    with pytest.raises(ValueError, match="no CUDA kernels for the operator 'fft'"):
        plan_problem(PLANNER, SimpleNamespace(op="fft"), ["fw"])


@pytest.mark.parametrize(("op", "name"), [("fft", "fw"), ("fft", "fwbw"), ("sigmoid", "fwbw")])
def test_a_layer_that_cannot_be_scheduled_is_refused(op, name):
    with pytest.raises(ValueError, match=f"layer 'only': the op '{op}' cannot be scheduled"):
        plan_problem(PLANNER, one_layer(op), [name])


def test_a_layer_that_is_scheduled_but_has_no_kernels_is_not_planned_as_a_pool(monkeypatch):
    steps = schedule(one_layer("maxpool"), backward=False)
    unknown = replace(steps.forward[0], layer=one_layer("fft").layers[0])
    planning = import_module("benchbook.kernels.cuda.plans.network")
    monkeypatch.setattr(planning, "schedule", lambda *_, **__: replace(steps, forward=(unknown,)))
    with pytest.raises(ValueError, match="layer 'only': there are no CUDA kernels for the op 'fft'"):
        plan_problem(PLANNER, one_layer("maxpool"), ["fw"])
