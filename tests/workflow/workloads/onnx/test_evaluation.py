"""The float64 evaluation of a model's own graph: right, precise, and frank about what it cannot check."""

import contextlib
import math
import time

import numpy as np
import pytest
from benchbook.workflow.base.errors import Unfit
from benchbook.workflow.measure.checks import WrongAnswer, compare
from benchbook.workflow.workloads.definitions import definition_of
from making import make_inputs
from models import FLOAT, encoder, graph_model, onnx, onnxruntime, read, steps, weights

SHAPE = [2, 4, 5, 6]
CONSTANTS = weights(a=4, b=4, c=6, w=(4, 3, 3, 2), d=6) | {
    "variance": np.float32([1, 2, 3, 4]),
    "scales": np.float32([1, 1, 2, 3]),
    "trips": np.array(3),
}
WINDOW = {"kernel_shape": [3, 2], "pads": [1, 0, 2, 1]}


def body(lines, inputs, outputs):
    """`inputs` and `outputs` map names to element types."""
    declared = [
        [onnx.helper.make_tensor_value_info(*each, None) for each in part.items()]
        for part in (inputs, outputs)
    ]
    graph = onnx.helper.make_graph(steps(*lines), "body", *declared)
    for each in graph.input[:2]:  # A loop's step and condition are scalars.
        each.type.tensor_type.shape.SetInParent()
    return graph


BOOL, INT64 = onnx.TensorProto.BOOL, onnx.TensorProto.INT64
LOOP = body(
    ["on = Identity go", "t = Add h x", "n = Erf t", "s = Neg n"],
    {"i": INT64, "go": BOOL, "h": FLOAT},
    {"on": BOOL, "n": FLOAT, "s": FLOAT},
)
BRANCHES = {
    f"{name}_branch": body([f"{name} = {op} x"], {}, {name: FLOAT})
    for name, op in (("then", "Erf"), ("else", "Neg"))
}
GRAPHS = {
    "an old softmax": (11, ("y = Softmax x", {"axis": 2})),
    "an old log-softmax": (11, "y = LogSoftmax x"),
    "an old hardmax": (11, "y = Hardmax x"),
    "an old batch norm": (9, "y = BatchNormalization x a b a variance"),
    "an old unsqueeze": (11, ("y = Unsqueeze x", {"axes": [2, 0]})),
    "an upsample": (9, ("y = Upsample x scales", {"mode": "linear"})),
    "an old resize": (10, "y = Resize x scales"),
    "a resize": (13, "y = Resize x _ scales"),
    "a gelu": (20, "y = Gelu x"),
    "a gelu by tanh": (20, ("y = Gelu x", {"approximate": "tanh"})),
    "a layer norm": (17, "y = LayerNormalization x c d"),
    "an RMS norm": (23, "y = RMSNormalization x c"),
    "a group norm": (21, ("y = GroupNormalization x a b", {"num_groups": 2})),
    "a max-pool": (17, ("y = MaxPool x", WINDOW)),
    "an average": (19, ("y = AveragePool x", WINDOW | {"strides": [2, 2], "ceil_mode": 1})),
    "a transposed convolution": (17, ("y = ConvTranspose x w c", WINDOW | {"strides": [2, 3], "group": 2})),
    "a cast": (17, ("t = Cast x", {"to": FLOAT}), ("k = Constant", {"value_float": 0.1}), "y = Mul t k"),
    "a loop": (17, ("last y = Loop trips _ x", {"body": LOOP})),
    "a branch": (17, ("on = Cast trips", {"to": BOOL}), ("y = If on", BRANCHES)),
}


def evaluated(model, x):
    from benchbook.workflow.workloads.onnx.evaluation import Evaluator

    return Evaluator(model, 1 << 30).run({"x": x})[0]


@pytest.mark.parametrize("name", GRAPHS)
def test_an_operator_agrees_with_onnx_runtime_and_keeps_the_digits_of_float64(name):
    opset, *lines = GRAPHS[name]
    model = graph_model(steps(*lines), {"x": SHAPE}, constants=CONSTANTS, opset=opset)
    x, step = np.random.default_rng(0).standard_normal((2, *SHAPE), np.float32)
    (theirs,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": x})
    ours = evaluated(model, x)
    np.testing.assert_allclose(ours, theirs.astype(np.float64), atol=1e-5, strict=True)
    # Rounding to float32 anywhere would swallow a step this small, or make a jump of it.
    near, far = (evaluated(model, x + size * step.astype(np.float64)) - ours for size in (1e-10, 1e-6))
    np.testing.assert_allclose(near * 1e10, far * 1e6, atol=1e-3)


def test_erf_has_every_digit():
    got = evaluated(graph_model(steps("y = Erf x"), {"x": [1]}), np.float32([0.5]))
    assert got[0] == pytest.approx(math.erf(0.5), abs=1e-15)


def reference(*lines, shape=("batch", 40), batch=2, outputs=("y",), **constants):
    constants = {name: np.float32(each) for name, each in constants.items()}
    network, path = read(graph_model(steps(*lines), {"x": list(shape)}, outputs, constants), batch)
    return definition_of(network, path).reference(("fw",), 0), make_inputs(network, 0, model=path)["data"]


@pytest.mark.parametrize(
    ("lines", "reason"),
    [
        (["r = RandomNormalLike x", "y = Add x r"], "cannot repeat the random numbers of RandomNormalLike"),
        ([("y = Gelu x", {"domain": "com.microsoft"})], "lacks com.microsoft.Gelu"),
        (["y = Log x"], "the right y has NaN"),
        (["a = Erf x", "b = Add a big", "y = Sub b big"], "rounding to float32 alone moves y"),
        (["a = Erf x", "b = Add a big", ("y = ArgSort b", {})], "fails at ArgSort 'y'"),
    ],
)
def test_what_cannot_be_checked_is_unchecked_with_the_reason(lines, reason):
    found, _ = reference(*lines, big=1e6)
    assert reason in found.unchecked and found.draws == [{}, {}]


def test_an_output_that_rounding_decides_leaves_the_others_checked():
    lines = ["y = Erf x", "a = Add y big", "z = Greater a big"]
    found, _ = reference(*lines, outputs=["y", "z"], big=1e8)
    assert "moves z" in found.unchecked and [list(each) for each in found.draws] == [["y"]] * 2


ENDLESS = ("y z = Loop _ _ x", {"body": LOOP})


@pytest.fixture
def little_time(monkeypatch):
    from benchbook.workflow.workloads.onnx import checking

    reference("t = Neg x", "y = Erf t")  # An interruption could leave the first call's imports half done.
    monkeypatch.setattr(checking, "MOST_CPU_S", 0.1)


def spin(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end:
        sum(range(1000))


def test_an_endless_loop_is_stopped(little_time):
    assert "takes more than 0.1 s" in reference(ENDLESS, shape=(2, 3))[0].unchecked


def test_one_slow_node_is_interrupted(little_time, monkeypatch):
    from benchbook.workflow.workloads.onnx.mended import MENDED

    finished = []
    monkeypatch.setitem(MENDED, "Neg", lambda *_: finished.append(spin(30)))
    assert "takes more than 0.1 s" in reference("y = Neg x")[0].unchecked
    assert not finished


def test_the_time_limit_holds_if_the_interruption_is_lost(little_time, monkeypatch):
    from benchbook.workflow.workloads.onnx.mended import MENDED

    def swallowing(*_):
        with contextlib.suppress(BaseException):  # Python does this around a callback of the collector.
            spin(1)

    monkeypatch.setitem(MENDED, "Neg", swallowing)
    assert "takes more than 0.1 s" in reference("y = Neg x")[0].unchecked


@pytest.mark.parametrize(("line", "most_bytes"), [("y = Erf x", 1000), (ENDLESS, 100_000)])
def test_memory_is_bounded_and_counts_what_a_loop_collects(monkeypatch, line, most_bytes):
    from benchbook.workflow.workloads.onnx import definition

    monkeypatch.setattr(definition, "MOST_LIVE_BYTES", most_bytes)
    assert "needs more than" in reference(line)[0].unchecked


def test_an_output_that_ignores_the_input_is_a_weak_check():
    lines = ["y = Erf x", "a = Mul y gain", "z = Add a one"]
    assert not reference(*lines, outputs=["y", "z"], gain=0.1, one=1)[0].doubts
    (doubt,) = reference(*lines, outputs=["y", "z"], gain=1e-6, one=1)[0].doubts
    assert "the output z barely depends on the input" in doubt


@pytest.mark.parametrize("axis", [0, 1], ids=["rows that affect each other", "rows that do not"])
def test_a_large_batch_is_right_whether_or_not_its_rows_can_be_evaluated_apart(axis):
    found, x = reference(
        ("m = ReduceMax x", {"axes": [axis]}),
        "e = Sub x m",
        ("s = Softmax e", {"axis": axis}),
        "y = Tanh s",
        batch=20,
    )
    shares = np.exp(x.astype(np.float64))
    np.testing.assert_allclose(found.draws[0]["y"].values, np.tanh(shares / shares.sum(axis, keepdims=True)))


def test_a_fixed_batch_whose_outputs_have_no_rows_is_skipped():
    with pytest.raises(Unfit, match=r"\(opset 17\) was exported at a fixed batch of 1.*over to 2"):
        reference(("y = ReduceMax x", {"keepdims": 0}), shape=(1, 40))


def test_a_saturated_softmax_still_shows_a_wrong_logit():
    expected = reference("a = Erf x", "b = Mul a k", "y = Softmax b", k=15)[0].draws[0]["y"]
    shares = expected.plain_values.astype(np.float32)
    compare(expected, shares)
    shares[0, shares[0].argmin()] *= 1.1
    with pytest.raises(WrongAnswer):
        compare(expected, shares)


def test_an_encoder_is_held_to_the_usual_limits():
    found = definition_of(*read(encoder(), 2, sequence=6)).reference(("fw",), 0)
    hidden, best = found.draws[0].values()
    assert (found.unchecked, found.doubts) == (None, ())
    assert (hidden.limit, hidden.element_limit, best.misses) == (1e-4, 1e-3, 0)


def test_more_positions_than_the_models_table_has_is_a_skip():
    inputs = {"position_ids": (np.int64, ["batch", "n"])}
    model = graph_model(steps("y = Gather table position_ids"), inputs, constants=weights(table=(8, 4)))
    assert not definition_of(*read(model, sequence=8)).reference(("fw",), 0).unchecked
    with pytest.raises(Unfit, match="at Gather 'y', index 8 is out of bounds"):
        definition_of(*read(model, sequence=9)).reference(("fw",), 0)
