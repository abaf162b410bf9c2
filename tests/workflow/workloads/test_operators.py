"""What every operator and every type of layer must provide, so that a new one cannot be left half done."""

from dataclasses import replace
from typing import get_args

import pytest
from benchbook.kernels.layers import LAYER_TYPES
from benchbook.kernels.problems import LayerOp, Network, Problem, UserProblem
from benchbook.workflow.base.errors import InputError
from benchbook.workflow.engines import registry
from benchbook.workflow.engines.catalogue import BUILT_IN
from benchbook.workflow.workloads import catalogue, operators
from benchbook.workflow.workloads.definitions import definition_of
from benchbook.workflow.workloads.layers import LayerEntry, keys_of
from benchbook.workflow.workloads.streams import Streams
from running import missing

# A new operator adds a line here.
EXAMPLES = {
    "attention": {"heads": 2, "seq": 5, "dim": 3, "causal": True},
    "conv": {
        "n": 2,
        "c": 4,
        "h": 6,
        "w": 5,
        "k": 2,
        "r": 3,
        "s": 3,
        "bias": True,
        "passes": ["fw", "bw", "fwbw"],
    },
    "gemm": {"m": 3, "n": 4, "k": 5},
    "gemm_bin": {"m": 3, "n": 4, "k": 5},
    "layer_norm": {"shape": [3, 4, 5]},
    "reduce": {"shape": [3, 4, 5], "axis": 1},
    "softmax": {"shape": [3, 4, 5]},
}


def test_each_problem_has_a_file_and_an_example():
    kinds = set(get_args(Problem)) - {Network, UserProblem}
    assert {each.op for each in kinds} == set(operators.NAMES) == set(EXAMPLES)


@pytest.mark.parametrize("op", operators.NAMES)
def test_an_operators_calls_take_its_inputs_and_give_its_answers(op):
    (cell,) = missing(operators=[{"op": op, **EXAMPLES[op]}])
    definition = definition_of(cell.problem)
    assert cell.problem.op == op and cell.passes == definition.passes and definition.is_sound(cell.passes)
    inputs = definition.inputs(Streams(0), cell.passes)
    first, second, *_ = definition.answers(cell.passes, 0)
    for name in cell.passes:
        calls = definition.calls(name)
        assert {each for call in calls for each in call.arguments if isinstance(each, str)} <= inputs.keys()
        made = {output for output, expected in first.items() if name in ("fwbw", expected.made_by)}
        assert {each for call in calls for each in call.outputs} == made
    assert all((first[name].values != second[name].values).any() for name in first)


@pytest.mark.parametrize("op", operators.NAMES)
def test_an_operator_refuses_keys_that_are_not_its_own(op):
    with pytest.raises(InputError, match="unknown key 'tails'"):
        missing(operators=[{"op": op, **EXAMPLES[op], "tails": 2}])


def test_each_layer_has_a_type_whose_keys_an_entry_can_hold():
    assert set(LAYER_TYPES) == set(get_args(LayerOp))
    assert set().union(*map(keys_of, LAYER_TYPES)) == set(LayerEntry.model_fields)


def test_an_engine_skips_a_layer_that_it_does_not_declare(monkeypatch):
    source, network = registry.built_in("numba-cpu"), catalogue.network("alexnet").problem
    assert source.obstacle_to(network) is None
    monkeypatch.setitem(BUILT_IN, "numba-cpu", replace(BUILT_IN["numba-cpu"], layers=("conv", "fc")))
    assert source.obstacle_to(network) == "this engine has no layer maxpool"
