"""ONNX Runtime and OpenVINO on models of any kind, and on the exports of PyTorch modules."""

from pathlib import Path

import numpy as np
import pytest
from benchbook.kernels.problems import Outline, Tensor, UserProblem
from benchbook.workflow.engines.interface import Setup, Unsupported
from benchbook.workflow.measure.checks import WrongAnswer
from models import (
    ADAPTERS,
    adapter,
    classifier,
    encoder,
    graph_model,
    read,
    repeat_model,
    saved,
    steps,
    weights,
)

pytestmark = pytest.mark.parametrize("engine", ADAPTERS)


def assert_checked(done, *outputs):
    assert (done.unchecked, list(done.projections)) == (None, list(outputs)) and done.checks


def test_an_encoder_is_checked_and_bound_once(engine):
    done = repeat_model(engine, *read(encoder(), batch=11, sequence=9))
    assert_checked(done, "hidden", "best")
    assert done.algorithms["binding"] == "once" and 0 < done.compile_s <= done.setup_s


def test_an_ignored_mask_fails(engine):
    network, path = read(encoder(), sequence=9)
    with pytest.raises(WrongAnswer, match="hidden has a relative error"):
        repeat_model(engine, network, path, runs=saved(encoder(masks=False), Path("wrong.onnx")))


def test_shapes_that_depend_on_the_data_are_checked(engine):
    nodes = steps("a = Relu x", "places = NonZero a", "data = Erf x")
    done = repeat_model(engine, *read(graph_model(nodes, {"x": ["batch", 50]}, ["places", "data"]), 2))
    assert_checked(done, "places", "data (output)")
    assert done.algorithms["binding"] == "each call"


@pytest.mark.parametrize(("second", "key"), [("x", "x (output)"), ("y", "y")])
def test_an_output_may_be_an_input_or_another_output(engine, second, key):
    model = graph_model(steps("y = Erf x"), {"x": ["batch", "seq", 5]}, ["y", second])
    assert_checked(repeat_model(engine, *read(model, 2)), *dict.fromkeys(["y", key]))


def test_a_sequence_is_checked_or_else_refused(engine):
    nodes = steps("a = Erf x", "b = Tanh x", "y = SequenceConstruct a b")
    network, path = read(graph_model(nodes, {"x": ["batch", 50]}), 2)
    if engine == "onnxruntime_cpu":
        assert_checked(repeat_model(engine, network, path), "y")
    else:
        with pytest.raises(Unsupported, match="Sequence"):
            repeat_model(engine, network, path)


@pytest.mark.parametrize(("opset", "activation"), [(7, "Tanh"), (8, "Relu"), (9, "Tanh"), (17, "Relu")])
def test_a_fixed_batch_carries_over_in_every_opset(engine, opset, activation):
    model = classifier(activation=activation)
    model.opset_import[0].version = opset
    assert_checked(repeat_model(engine, *read(model, 3)), "logits" if activation == "Relu" else "y")


def test_a_fixed_batch_carries_over_for_several_inputs(engine):
    nodes = steps("a = Gather table ids", "b = Reshape a rows", "y = Add b x")
    inputs, constants = {"ids": (np.int32, [2, 3]), "x": [2, 12]}, weights(table=(9, 4)) | {"rows": [2, 12]}
    assert_checked(repeat_model(engine, *read(graph_model(nodes, inputs, constants=constants), 5)), "y")


def test_a_fixed_batch_whose_rows_would_mix_is_skipped_with_its_opset(engine):
    nodes = steps(("m = ReduceMean x", {"axes": [0]}), "y = Add x m")
    with pytest.raises(Unsupported, match=r"\(opset 9\).*fixed batch of 1, and does not carry over to 3"):
        repeat_model(engine, *read(graph_model(nodes, {"x": [1, 40]}, opset=9), 3))


def test_a_sequence_longer_than_the_models_positions_is_skipped(engine):
    model = graph_model(steps("y = Add x places"), {"x": ["batch", "n"]}, constants=weights(places=8))
    with pytest.raises(Unsupported, match=r"refuses the model.*Add"):
        repeat_model(engine, *read(model, sequence=9))


def test_a_random_model_runs_unchecked(engine):
    nodes = steps("r = RandomUniformLike x", "y = Add x r")
    done = repeat_model(engine, *read(graph_model(nodes, {"x": ["batch", 8]})))
    assert "RandomUniformLike" in done.unchecked and not done.checks


def exported(engine, model, inputs, outputs):
    """Prepares a hand-made export, with its weights in a file beside it."""
    path = saved(model, Path("module.onnx").absolute(), save_as_external_data=True, size_threshold=64)
    tensors = tuple(Tensor(name, x.shape, x.dtype.name) for name, x in inputs.items())
    outline = Outline(tensors, tuple(Tensor(name, (), "float32") for name in outputs))
    program = adapter(engine).prepare(
        UserProblem("module", "", outline=outline), Setup(1, ("fw",), model=path)
    )
    program.load(inputs)
    return program


@pytest.mark.parametrize("with_places", [False, True])
def test_an_export_follows_new_inputs_and_gives_every_kind_of_output(engine, with_places):
    lines = ["a = MatMul x w", "y = Mul a k", ("total = ReduceSum y", {"keepdims": 0}), "same = Identity x"]
    lines += [
        ("best = ArgMax y", {"axis": 1, "keepdims": 0}),
        "above = Greater y k",
        "places = NonZero above",
    ]
    names = ["y", "total", "same", "best", "above", *["places"] * with_places]
    w = weights(w=(6, 5))
    model = graph_model(steps(*lines), {"x": [4, 6], "k": []}, names, w)
    rng = np.random.default_rng(0)

    def draw():
        x, unused = rng.standard_normal((6, 4), np.float32).T, rng.integers(0, 9, 3)
        return {"unused": unused, "x": x, "k": np.array(rng.uniform(0.1, 0.5), np.float32)}

    program = exported(engine, model, draw(), names)
    run = program.runner("fw", 2)
    for inputs in (draw(), draw(), draw()):
        program.load(inputs)
        program.poison()
        run()
        y = inputs["x"] @ w["w"] * inputs["k"]
        above = y > inputs["k"]
        right = {"y": y, "total": y.sum(), "same": inputs["x"], "best": y.argmax(1), "above": above}
        right |= inputs | ({"places": np.array(above.nonzero())} if with_places else {})
        for name, values in right.items():
            np.testing.assert_allclose(program.read(name), values, atol=1e-5, strict=True, err_msg=name)


def test_an_export_that_cannot_run_names_the_operator(engine):
    model = graph_model(steps(("y = Unheard x", {"domain": "example"})), {"x": [2]})
    model.graph.output[0].type.CopyFrom(model.graph.input[0].type)
    with pytest.raises(Unsupported, match="Unheard"):
        exported(engine, model, {"x": np.zeros(2, np.float32)}, ["y"])
