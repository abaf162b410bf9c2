"""The operator softmax, from a grid to a table, on every engine that runs it."""

from contextlib import suppress
from importlib.util import find_spec

import numpy as np
import pytest
from benchbook.kernels.problems import Softmax
from benchbook.workflow.measure.checks import WrongAnswer, compare
from making import make_answers, make_inputs
from running import benchbook, measure, needs, write_engine

SHAPES = [{"op": "softmax", "shape": [7, 130]}, {"op": "softmax", "shape": [2, 3, 5, 19], "axis": 1}]
TORCH = pytest.param("torch-cpu", marks=needs(find_spec("torch"), "needs the extra torch"))


def softmax(x, shift=lambda x: x.max(-1, keepdims=True), summed=slice(None), smallest=1):
    with np.errstate(all="ignore"):
        y = np.exp(x - shift(x))
        y /= y[..., summed].sum(-1, keepdims=True)
    y.flat[y.argmin()] *= smallest
    return y


FAULTS = {
    "no shift": {"shift": lambda x: 0},
    "shifted by the first": {"shift": lambda x: x[..., :1]},
    "shifted by the minimum": {"shift": lambda x: x.min(-1, keepdims=True)},
    "a maximum that starts from zero": {"shift": lambda x: x.max(-1, keepdims=True, initial=0)},
    "a maximum without the last": {"shift": lambda x: x[..., :-1].max(-1, keepdims=True)},
    "a sum without the last": {"summed": slice(-1)},
    "a sum without the first": {"summed": slice(1, None)},
    "one small share off by 1%": {"smallest": 1.01},
}


@pytest.mark.parametrize("name", ["numba-cpu", TORCH, "numpy"])
def test_built_in_engines_are_right(name):
    records = measure(operators=SHAPES, engines=[name])
    assert [(each.log or each.status, each.checked) for each in records] == [("ok", True)] * 2
    assert [each.cell.workload for each in records] == ["softmax-7x130-axis1", "softmax-2x3x5x19-axis1"]


def test_a_users_function_needs_an_axis_only_if_it_is_not_the_last():
    source = "def softmax(x):\n    y = np.exp(x - x.max(1)[:, None])\n    return y / y.sum(1)[:, None]"
    rows, channels = measure(operators=SHAPES, engines=[write_engine("mine", source)])
    assert rows.checked and channels.reason == "this engine's softmax does not take axis"
    assert "2 records" in benchbook("report").stdout


@pytest.mark.parametrize("shape", [(50,), (7, 130), (1, 1000), (8, 50257), (1000003,)])
def test_the_check_passes_a_right_softmax_and_finds_each_usual_fault(shape):
    problem = Softmax(shape, len(shape) - 1)
    draws = [
        (each["y"], make_inputs(problem, 0, i)["x"])
        for i, each in enumerate(make_answers(problem, ("fw",), 0))
    ]

    def passes(**fault):
        with suppress(WrongAnswer):
            return all(compare(expected, softmax(x, **fault)) for expected, x in draws)

    assert passes() and [name for name, fault in FAULTS.items() if passes(**fault)] == []
