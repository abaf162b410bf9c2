"""The operator softmax, from a grid to a table, on every engine that runs it."""

from importlib.util import find_spec

import numpy as np
import pytest
from benchbook.kernels.problems import Softmax
from benchbook.workflow.measure.checks import WrongAnswer, compare
from making import make_answers, make_inputs
from running import benchbook, measure, needs, write_engine

SHAPES = [{"op": "softmax", "shape": [7, 130]}, {"op": "softmax", "shape": [2, 3, 5, 19], "axis": 1}]
TORCH = pytest.param("torch-cpu", marks=needs(find_spec("torch"), "needs the extra torch"))


def softmax(x, shifts=True):
    with np.errstate(all="ignore"):
        y = np.exp(x - x.max(-1, keepdims=True) * shifts)
        return y / y.sum(-1, keepdims=True)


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


@pytest.mark.parametrize("shape", [(50,), (7, 130)])
def test_the_check_finds_an_unstable_softmax_and_one_wrong_small_share(shape):
    problem = Softmax(shape, len(shape) - 1)
    expected, x = make_answers(problem, ("fw",), 0)[1]["y"], make_inputs(problem, 0, 1)["x"]
    compare(expected, y := softmax(x))
    y.flat[y.argmin()] *= 1.01
    for wrong in (y, softmax(x, shifts=False)):
        with pytest.raises(WrongAnswer):
            compare(expected, wrong)
