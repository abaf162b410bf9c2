"""The operators layer_norm and attention, from a grid to a record, and the faults that they expose."""

from contextlib import suppress
from importlib.util import find_spec

import numpy as np
import pytest
from benchbook.kernels.problems import Attention, LayerNorm
from benchbook.workflow.measure.checks import WrongAnswer, compare
from benchbook.workflow.workloads.definitions import definition_of
from making import make_answers, make_inputs
from running import measure, needs, write_engine

NORMS = [{"op": "layer_norm", "shape": [7, 130]}, {"op": "layer_norm", "shape": [2, 3, 19], "eps": "1e-3"}]
ATTENTION = {"op": "attention", "n": 2, "heads": 3, "seq": 37, "dim": 10, "causal": [False, True]}
TORCH = pytest.param("torch-cpu", marks=needs(find_spec("torch"), "needs the extra torch"))


def layer_norm(x, weight, bias, eps=1e-5, summed=slice(None), rows=slice(None), outside=0, ddof=0):
    mean, variance = (
        x[rows, summed].mean(-1, keepdims=True),
        x[rows, summed].var(-1, keepdims=True, ddof=ddof),
    )
    return (x - mean) / (np.sqrt(variance + eps) + outside) * weight + bias


def attention(q, k, v, shift=lambda s: s.max(-1, keepdims=True), power=0.5, diagonal=0, keys=slice(None)):
    with np.errstate(all="ignore"):
        scores = np.where(np.tri(q.shape[2], k=diagonal), q @ k.mT / q.shape[3] ** power, -np.inf)[..., keys]
        weights = np.exp(scores - shift(scores))
        return weights / weights.sum(-1, keepdims=True) @ v[..., keys, :]


NORM_FAULTS = {
    "no eps": {"eps": 0},
    "eps outside the root": {"eps": 0, "outside": 1e-5},
    "sums without the last": {"summed": slice(-1)},
    "sums without the first": {"summed": slice(1, None)},
    "the first row's moments": {"rows": slice(1)},
    "the sample variance": {"ddof": 1},
}
ATTENTION_FAULTS = {
    "no shift": {"shift": lambda s: 0},
    "a maximum that starts from zero": {"shift": lambda s: s.max(-1, keepdims=True, initial=0)},
    "no scale": {"power": 0},
    "one key too many": {"diagonal": 1},
    "without the last key": {"keys": slice(-1)},
}


@pytest.mark.parametrize("name", ["numba-cpu", TORCH, "numpy"])
def test_built_in_engines_are_right(name):
    records = measure(operators=[*NORMS, ATTENTION], engines=[name])
    assert [(each.log or each.status, each.checked) for each in records] == [("ok", True)] * 4
    assert {each.cell.workload for each in records} == {
        *("layer_norm-7x130", "layer_norm-2x3x19-eps0.001"),
        *("attention-n2-heads3-seq37-dim10", "attention-n2-heads3-seq37-dim10-causal"),
    }


def test_a_users_attention_needs_causal_only_where_it_is_set():
    source = """def attention(q, k, v):
    scores = q @ k.mT / q.shape[3] ** 0.5
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True) @ v"""
    whole, causal = measure(operators=[ATTENTION], engines=[write_engine("mine", source)])
    assert whole.checked and causal.reason == "this engine's attention does not take causal"


@pytest.mark.parametrize(
    ("problem", "function", "faults"),
    [
        *((LayerNorm(shape), layer_norm, NORM_FAULTS) for shape in ((4, 50), (512, 768))),
        *((Attention(1, 2, seq, 64, True), attention, ATTENTION_FAULTS) for seq in (9, 1024)),
    ],
)
def test_the_check_passes_a_right_kernel_and_finds_each_usual_fault(problem, function, faults):
    draws = [
        (*each.values(), make_inputs(problem, 0, i))
        for i, each in enumerate(make_answers(problem, ("fw",), 0))
    ]

    def passes(**fault):
        with suppress(WrongAnswer):
            return all(compare(expected, function(**inputs, **fault)) for expected, inputs in draws)

    assert passes() and [name for name, fault in faults.items() if passes(**fault)] == []


def test_causal_attention_counts_only_the_pairs_that_it_sees():
    assert [definition_of(Attention(1, 2, 4, 8, causal)).flops() for causal in (False, True)] == [1024, 640]
