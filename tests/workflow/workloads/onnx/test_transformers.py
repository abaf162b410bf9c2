"""Exports of transformers become layers that give PyTorch's answer, or are skipped with the node named."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import small_transformers as small
from benchbook.kernels import reference
from benchbook.workflow.engines import numba_cpu, registry
from benchbook.workflow.engines.interface import Setup
from benchbook.workflow.workloads.definitions import definition_of
from benchbook.workflow.workloads.streams import Streams
from models import graph_model, optional, read, saved, steps, weights
from running import benchbook, measure
from small_transformers import torch

WAYS = {
    "opset 14": {"dynamo": False, "opset_version": 14},
    "opset 17, fixed": {"dynamo": False, "opset_version": 17, "is_open": False},
    "dynamo": {"dynamo": True},
    "dynamo, opset 23": {"dynamo": True, "opset_version": 23},
}
# For each family, these are how often some layers occur, and its attention's (causal, inputs).
FAMILIES = {
    small.Bert: ({"layer_norm": 2, "gelu": 1, "linear": 7, "tanh": 1, "reshape": 0, "scale": 0}, (False, 4)),
    small.Roberta: ({"embedding": 2, "linear": 6, "reshape": 0, "scale": 0}, (False, 4)),
    small.Gpt: ({"gelu_tanh": 1, "linear": 7, "slice": 1, "reshape": 0, "scale": 0}, (True, 3)),
    small.Vit: ({"conv": 1, "concat": 1, "linear": 6, "slice": 0}, (False, 3)),
    small.BiasedVit: ({"matmul": 2, "softmax": 1}, None),
    small.MpNet: ({"matmul": 2, "softmax": 1}, None),
    small.MaskedFirst: ({"matmul": 2, "softmax": 1}, None),
    small.Stock: ({"linear": 6, "layer_norm": 2, "reshape": 0}, (False, 4)),
    small.ConvNext: ({"layer_norm": 2, "gelu": 1, "linear": 2}, None),
}
CASES = [(family, way) for family in FAMILIES for way in list(WAYS)[:3]] + [(small.Gpt, "dynamo, opset 23")]
CASES.remove((small.Stock, "opset 14"))  # That exporter writes the example's sequence length into the graph.


def exported(family, way, **options):
    from benchbook.workflow.workloads.onnx.reader import read_model

    if WAYS[way]["dynamo"]:
        optional("onnxscript")
    model = small.trained(family)
    return model, read_model(small.export(model, Path("model.onnx"), **WAYS[way], **options))


@pytest.mark.parametrize(("family", "way"), CASES, ids=lambda each: getattr(each, "__name__", each))
def test_an_export_gives_pytorchs_answer_at_other_sizes(family, way):
    model, workload = exported(family, way)
    for each in workload.at_batch(3).at_sequences([1, 11] if family is not small.Stock else [11]):
        network, definition = each.problem, definition_of(each.problem, each.model)
        assert not network.model.lacking and definition.is_sound(("fw",)), network.model.lacking
        inputs = definition.inputs(Streams(0), ("fw",))
        right = model(*(torch.from_numpy(inputs[name]) for name in network.feeds))
        program = numba_cpu.prepare(network, Setup(1, ("fw",)))
        program.load(inputs)
        program.runner("fw", 1)()
        exact = reference.outputs(network, inputs)
        for name, values in zip(exact, right if isinstance(right, tuple) else [right], strict=True):
            for got in exact[name], program.read(name):
                np.testing.assert_allclose(got, values.detach(), rtol=0, atol=2e-5, strict=False)
                assert got.shape == values.shape
    (counts, attention), found = FAMILIES[family], Counter(layer.op for layer in network.layers)
    assert {op: found[op] for op in counts} == counts
    fused = [(layer.causal, len(layer.inputs)) for layer in network.layers if layer.op == "attention"]
    assert fused == [attention] * bool(attention)


def test_every_engine_is_checked_against_the_models_own_graph_and_replays():
    exported(small.Bert, "opset 14", output_names=["last_hidden_state", "logits"])
    engines = ["numba-cpu", "torch-cpu", "onnxruntime-cpu"]
    records = measure(networks=["model.onnx"], batch_sizes=[9], sequence_lengths=[5, 41], engines=engines)
    short, long = ([each for each in records if each.cell.sequence_length == length] for length in (5, 41))
    assert [(each.log or each.status, each.checked) for each in short] == [("ok", True)] * 3
    assert all(len(each.repetitions[0].projections) == 2 for each in short)
    assert [each.status for each in long] == ["skipped"] * 3, "the table has 40 positions"
    (ours,) = (each for each in short if each.cell.engine.name == "numba-cpu")
    assert "other layers" not in benchbook("replay", ours.id, "--stored", "--budget", 1, status=None).stderr


def test_a_wrong_guess_of_the_translator_skips_the_row_and_blames_no_kernel():
    """The translator takes an open batch to be 2, so it misses that this model depends on its size."""
    lines = "size = Shape x", "n = Gather size zero", ("count = Cast n", {"to": 1}), "y = Div x count"
    saved(graph_model(steps(*lines), {"x": ["batch", "seq", 4]}, constants={"zero": 0}), "model.onnx")
    records = measure(
        networks=["model.onnx"], batch_sizes=[2, 3], engines=["numba-cpu", "onnxruntime-cpu"], operators=None
    )
    assert [each.status for each in records] == ["ok", "ok", "skipped", "ok"]
    assert "layers for this model do not compute its output 'y'" in records[2].reason


def assert_layers_fit_graph(model, sequence):
    """This is also what lets a wrong kernel fail, and not be skipped."""
    network, path = read(model, 3, sequence=sequence)
    assert not network.model.lacking
    definition = definition_of(network, path)
    answers = definition.reference(("fw",), 0)
    assert not answers.unchecked
    definition.require_faithful_layers(answers, 0)


@pytest.mark.parametrize("last", ["y = MatMul square w", "y = Reshape square flat"])
def test_a_product_of_two_tensors_need_not_be_scores(last):
    nodes = steps(("turned = Transpose x", {"perm": [0, 2, 1]}), "square = MatMul turned x", last)
    constants = weights(w=(4, 3)) | {"flat": [0, -1]}
    assert_layers_fit_graph(graph_model(nodes, {"x": ["batch", "seq", 4]}, constants=constants), 5)


def attending(*mask_steps, **constants):
    nodes = steps(
        "x = Gather table ids",
        ("keys = Transpose x", {"perm": [0, 2, 1]}),
        "scores = MatMul x keys",
        "wide = Unsqueeze mask one",
        ("row = Cast wide", {"to": 1}),
        *mask_steps,
        ("shares = Softmax masked", {"name": "/softmax"}),
        "y = MatMul shares x",
    )
    inputs = dict.fromkeys(("ids", "mask"), (np.int64, ["batch", "seq"]))
    numbers = {name: np.float32(value) for name, value in constants.items()}
    return graph_model(nodes, inputs, constants=weights(table=(9, 4)) | {"one": [1]} | numbers)


HIDE = "gap = Sub unit row", "bias = Mul gap low"
ADD = "masked = Add scores bias", {"name": "/hide"}


def test_a_mask_that_hides_keys_is_recognised():
    network, _ = read(attending(*HIDE, ADD, unit=1, low=-1e9), sequence=6)
    assert [layer.inputs[-1] for layer in network.layers if layer.op == "attention"] == ["mask"]


def test_a_mask_that_marks_the_padding_is_not_fused_where_it_hides_the_only_key():
    model = attending("bias = Mul row low", ADD, low=-1e9)
    assert_layers_fit_graph(model, 6)
    assert read(model, sequence=1)[0].model.nodes == ("/hide",)


@pytest.mark.parametrize(
    "model",
    [
        attending(*HIDE, ADD, unit=1, low=-3),
        attending(
            *HIDE[:1],
            ("turned = Transpose gap", {"perm": [0, 2, 1]}),
            "bias = Mul turned low",
            ADD,
            unit=1,
            low=-1e9,
        ),
        attending("late = CumSum row two", "gap = Sub row late", "bias = Mul gap high", ADD, high=1e9),
        attending(*HIDE, "tilted = Add scores unit", ("masked = Add tilted bias", ADD[1]), unit=1, low=-3),
    ],
    ids=["too mild", "on the queries", "another pattern", "too mild, after a bias"],
)
def test_anything_else_on_the_scores_is_not_taken_for_a_mask(model):
    if "two" in str(model.graph.node):
        model.graph.initializer.append(optional("onnx").numpy_helper.from_array(np.array(2), "two"))
    obstacle = registry.built_in("numba-cpu").obstacle_to(read(model, sequence=6)[0])
    assert "no layer for Add of a tensor and a mask or tokens (node '/hide')" in obstacle


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (["y = Erf x"], "Erf"),
        (["e = Erf x", "y = Mul x e"], "Erf"),
        (["s = Mul x x", ("m = ReduceMean s", {"axes": [-1]}), "r = Sqrt m", "y = Div x r"], "Sqrt"),
        ([("y = Softmax x", {"axis": 0})], "Softmax across the batch"),
        (["f = Reshape x flat", "s = Softmax f", "z = Shape x", "y = Reshape s z"], "Softmax over the batch"),
        ([("y = Transpose x", {"perm": [1, 0, 2]})], "the output 'y', whose first axis is not the batch"),
    ],
)
def test_what_only_resembles_a_pattern_or_mixes_the_batch_has_no_layers(lines, cause):
    model = graph_model(steps(*lines), {"x": ["batch", "seq", 4]}, constants={"flat": [1, -1]})
    network, _ = read(model, sequence=3)
    assert not network.layers and cause in network.model.lacking


@pytest.mark.parametrize("change", [{"layer": "ids"}, {"layer": "none"}, {"shape": (6, 5)}])
def test_a_record_whose_output_does_not_fit_its_layers_is_unsound(change):
    network, _ = read(attending(*HIDE, ADD, unit=1, low=-1e9), sequence=6)
    assert definition_of(network).is_sound(("fw",))
    assert not definition_of(replace(network, outputs=(replace(network.outputs[0], **change),))).is_sound(
        ("fw",)
    )
