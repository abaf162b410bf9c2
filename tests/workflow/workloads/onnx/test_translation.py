"""Graphs beyond the node tests, against ONNX Runtime on the file as it stands."""

from pathlib import Path

import numpy as np
import pytest
from benchbook.kernels import reference
from benchbook.workflow.engines.interface import Unsupported
from benchbook.workflow.measure.checks import WrongAnswer, compare
from making import make_answers, make_inputs
from models import make_model, node, run_engine, run_file, saved, weights

IMAGE = (1, 4, 7, 6)
CONSTANTS = weights(w=(4, 4, 3, 3), c=(4, 1, 1), row=6, plane=(7, 6), m=(6, 5)) | {"pads": [0, 0, 1, 2] * 2}


def read(model, batch=3):
    from benchbook.workflow.workloads.onnx.reader import read_model

    workload = read_model(saved(model, Path("model.onnx"))).at_batch(batch)
    network = workload.problem
    return network, make_inputs(network, 0, model=workload.model), workload.model


def chain(*steps, **options):
    """Each step is an operator, its inputs and its attributes. Step i gives the tensor "i"."""
    names = [*map(str, range(len(steps) - 1)), "y"]
    nodes = [node(op, xs.split(), [y], **keys) for (op, xs, keys), y in zip(steps, names, strict=True)]
    return make_model(nodes, IMAGE, CONSTANTS, **options)


def assert_all_agree(model):
    from benchbook.workflow.engines import numba_cpu

    network, inputs, path = read(model)
    right = run_file(path, inputs["data"])
    for got in (reference.logits(network, inputs), run_engine(numba_cpu, network, inputs)):
        np.testing.assert_allclose(got, right, rtol=0, atol=2e-5 * np.abs(right).max())


CONV = ("Conv", "x w", {"pads": [1] * 4})
GRAPHS = {
    "a scale of an output that is also read unscaled": [CONV, ("Mul", "0 c", {}), ("Add", "0 1", {})],
    "a relu of an output that is read again": [
        CONV,
        ("Identity", "0", {}),
        ("Relu", "1", {}),
        ("Sub", "2 0", {}),
    ],
    "a scale after an activation": [CONV, ("Relu", "0", {}), ("Sub", "c 1", {}), ("HardSigmoid", "2", {})],
    "a gate that is no hardswish": [CONV, ("HardSigmoid", "0", {}), ("Mul", "0 1", {})],
    "a gate that is read again": [CONV, ("Sigmoid", "0", {}), ("Mul", "0 1", {}), ("Add", "1 2", {})],
    "a residual that its convolution reads": [CONV, ("Conv", "0 w", CONV[2]), ("Add", "0 1", {})],
    "a residual that is read later": [CONV, CONV, ("Add", "0 1", {}), ("Mul", "2 0", {})],
    "a sum with itself": [CONV, ("Add", "0 0", {})],
    "constants of other shapes": [("Mul", "row x", {}), ("Add", "0 plane", {}), ("Div", "1 c", {})],
    "zeros that may win a pool": [("Pad", "x pads", {}), ("MaxPool", "0", {"kernel_shape": [2, 2]})],
    "zeros that count in an average": [("Pad", "x pads", {}), ("AveragePool", "0", {"kernel_shape": [4, 4]})],
    "padding and then a sum": [
        ("Pad", "x pads", {}),
        ("Add", "0 0", {}),
        ("Add", "0 c", {}),
        ("Mul", "1 2", {}),
    ],
    "padding and then a mean": [("Pad", "x pads", {}), ("ReduceMean", "0", {"axes": [1, 3], "keepdims": 0})],
    "a product of rows": [("MatMul", "x m", {}), ("Softmax", "0", {})],
    "a join along the width": [
        CONV,
        ("Concat", "0 x 0", {"axis": 3}),
        ("Flatten", "1", {}),
        ("Softmax", "2", {}),
    ],
    "channels last": [("Transpose", "x", {"perm": [0, 2, 3, 1]}), ("ReduceMean", "0", {"axes": [1, 2]})],
    "a dead branch": [CONV, ("Sigmoid", "0", {}), ("Relu", "0", {})],
    "nothing at all": [("Identity", "x", {})],
}


@pytest.mark.parametrize("name", GRAPHS)
def test_a_graph_keeps_its_meaning(name):
    assert_all_agree(chain(*GRAPHS[name]))


def test_an_old_softmax_runs_over_all_later_axes():
    assert_all_agree(chain(("Softmax", "x", {"axis": 2}), opset=11))


@pytest.mark.parametrize("op", ["Conv", "MaxPool", "AveragePool"])
def test_windows_of_every_kind(op):
    rng = np.random.default_rng(0)
    for _ in range(40):
        kernel = [3, 3] if op == "Conv" else rng.integers(2, 4, 2).tolist()
        keys = {"kernel_shape": kernel, "strides": rng.integers(1, 3, 2).tolist()}
        if rng.random() < 0.3:
            keys["auto_pad"] = str(rng.choice(["SAME_UPPER", "SAME_LOWER", "VALID"]))
        else:
            keys |= {
                "pads": rng.integers(0, kernel * 2).tolist(),
                "dilations": rng.integers(1, 3, 2).tolist(),
            }
        if op != "Conv":
            keys["ceil_mode"] = int(rng.integers(2))
        if op == "AveragePool":
            keys["count_include_pad"] = int(rng.integers(2))
        assert_all_agree(chain((op, "x w" if op == "Conv" else "x", keys), opset=19))


def test_everything_that_is_lacking_is_named_but_no_shape_arithmetic():
    steps = [("Sin", "x", {}), ("Cos", "0", {}), ("Shape", "1", {}), ("Abs", "2", {})]
    steps += [("Reshape", "1 3", {}), ("Cos", "4", {}), ("Gelu", "5", {"domain": "com.microsoft"})]
    network, _, _ = read(chain(*steps))
    assert network.model.lacking == ("Sin", "Cos", "com.microsoft.Gelu")
    assert not network.layers


def test_onnx_runtime_carries_a_fixed_batch_over_in_shapes_and_joined_constants():
    from benchbook.workflow.engines import onnxruntime_cpu

    nodes = [node("Concat", ["token", "x"], ["a"], axis=1), node("Reshape", ["a", "rows"], ["y"])]
    network, inputs, path = read(make_model(nodes, (1, 2, 3), weights(token=(1, 1, 3)) | {"rows": [1, -1]}))
    right = run_file(path, inputs["data"].reshape(3, 2, 3))
    np.testing.assert_array_equal(run_engine(onnxruntime_cpu, network, inputs, path), right)


def test_onnx_runtime_skips_a_batch_size_at_which_the_model_would_compute_something_else():
    from benchbook.workflow.engines import onnxruntime_cpu

    with pytest.raises(Unsupported, match="fixed batch of 1, and does not carry over to 3"):
        run_engine(onnxruntime_cpu, *read(chain(("Softmax", "x", {"axis": 0}))))


def test_a_few_small_outputs_are_held_to_their_own_scale():
    model = make_model([node("Mul", ["x", "tiny"], ["y"])], (1, 3), {"tiny": np.float32(1e-6)})
    network, _, path = read(model, batch=1)
    expected = make_answers(network, ("fw",), 0, path)[0]["logits"]
    compare(expected, expected.values.astype(np.float32))
    with pytest.raises(WrongAnswer, match="all zeros"):
        compare(expected, np.zeros((1, 3), np.float32))


def test_a_saturated_softmax_still_shows_a_wrong_logit():
    model = make_model(
        [node("Mul", ["x", "k"], ["z"]), node("Softmax", ["z"], ["y"])], (1, 50), {"k": np.float32(9)}
    )
    network, inputs, path = read(model, batch=1)
    expected, shares = make_answers(network, ("fw",), 0, path)[0]["logits"], run_file(path, inputs["data"])
    compare(expected, shares)
    shares[0, np.argsort(shares[0])[25]] *= 1.1
    with pytest.raises(WrongAnswer):
        compare(expected, shares)
