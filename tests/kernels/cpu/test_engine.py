import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from benchbook.kernels import reference
from benchbook.kernels.cpu.network.executor import Executor
from benchbook.kernels.cpu.runtime.plan import Plan, allowed_threads
from benchbook.kernels.problems import Conv, Gemm, GemmBin, Layer, Network, Reduce, Window
from benchbook.workflow.engines import numba_cpu
from benchbook.workflow.engines.interface import Setup, Unsupported
from cpu_checks import assert_close, examples, seeds
from hypothesis import given
from hypothesis import strategies as st
from making import make_inputs
from networks import builtin, every_layer

STEP = 2.0**20  # With so large a step, a float32 weight holds the digits of the update and not the old value.


def prepare(problem, *passes):
    return numba_cpu.prepare(problem, Setup(allowed_threads(), passes))


def assert_one_step_was_taken(network, inputs, read):
    exact = reference.Evaluation(network, inputs)
    assert_close(read("logits"), exact.logits)
    assert_close(read("loss"), np.array(exact.loss), scale=1)
    for name, gradient in exact.gradients():
        if name == "data":
            assert_close(read("ddata"), gradient, scale=1e-3)
        else:
            assert_close(read(name), inputs[name] - STEP * gradient, scale=1e-3 * STEP)


def check_training(network, seed=0):
    program = prepare(network, "fw", "fwbw")
    run = program.runner("fwbw", 1)
    for draw in (0, 1):  # nothing may linger from the first step
        inputs = make_inputs(network, seed, draw) | {"step_size": np.array(STEP, np.float32)}
        program.load(inputs)
        program.poison()
        run()
        assert_one_step_was_taken(network, inputs, program.read)


def chain(batch, shape, *layers):
    """Builds a network from a tuple (op, outputs or None, window, relu) for each layer."""
    built, name, input_shape = [], "data", shape
    for index, (op, outputs, window, relu) in enumerate(layers):
        out = (outputs,) if op == "fc" else (outputs or shape[0], *window.output_size(*shape[1:]))
        built.append(Layer(f"{op}{index}", op, (name,), shape, out, window or Window((1, 1)), relu=relu))
        name, shape = built[-1].name, out
    return Network(batch, input_shape, tuple(built))


@pytest.mark.parametrize("batch", [1, 2, 5, 7, 20])
def test_a_training_step_through_every_kind_of_layer(batch):
    check_training(every_layer(batch))


def test_a_training_step_of_the_mlp():
    check_training(builtin("mlp", 5))


@examples(40)
@given(st.integers(1, 22), st.sampled_from([1, 5, 33, 1100, 2300]), st.integers(1, 45), st.booleans(), seeds)
def test_fully_connected_layers_of_any_size(batch, features, hidden, relu, seed):
    layers = ("fc", features, None, relu), ("fc", hidden, None, False), ("fc", 7, None, relu)
    check_training(chain(batch, (hidden,), *layers), seed)


@examples(60)
@given(st.data(), st.sampled_from(["maxpool", "avgpool"]), st.sampled_from([1, 5, 70]), st.booleans(), seeds)
def test_pooling_with_any_window(data, op, channels, relu, seed):
    kernel, stride = (data.draw(st.tuples(st.integers(1, 4), st.integers(1, 4))) for _ in range(2))
    pad = tuple(data.draw(st.integers(0, size // 2)) for size in kernel)
    layers = ("conv", channels, Window((1, 1)), relu), (op, None, Window(kernel, stride, pad), False)
    check_training(chain(2, (3, 7, 9), *layers, ("fc", 4, None, False)), seed)


@pytest.mark.parametrize(
    ("algorithm", "window", "groups"),
    [("Winograd", Window((3, 3), pad=(1, 1)), 1), ("depthwise", Window((3, 3), (2, 1), (1, 1)), 48)],
)
def test_training_through_the_special_convolutions(algorithm, window, groups):
    # Without ReLU, so that no decision can flip on a rounding error.
    layers = ("conv", 48, Window((1, 1)), False), ("conv", 48, window, False), ("fc", 5, None, False)
    network = chain(3, (3, 16, 16), *layers)
    first, special, last = network.layers
    network = replace(network, layers=(first, replace(special, groups=groups), last))
    assert algorithm in prepare(network, "fwbw").algorithms()[special.name]
    check_training(network)


@pytest.mark.parametrize("relu", [False, True])
@pytest.mark.parametrize(("taps", "pool", "side"), [(3, 2, 25), (3, 3, 24), (9, 2, 23)])
def test_a_pool_is_fused_into_the_convolution_before_it(taps, pool, side, relu):
    conv = ("conv", 70, Window((taps, taps), pad=(1, 1)), relu)
    pooling = ("maxpool", None, Window((pool, pool), (pool, pool)), False)
    network = chain(4, (40, side, side), conv, pooling, ("fc", 5, None, False))
    assert "with its pool" in prepare(network, "fwbw").algorithms()["conv0"]
    check_training(network)


def test_forward_follows_the_weights_that_training_has_changed():
    network = chain(
        3, (40, 12, 12), ("conv", 40, Window((3, 3)), True), ("fc", 50, None, True), ("fc", 20, None, False)
    )
    inputs, program = make_inputs(network, 0), prepare(network, "fw", "fwbw")
    assert "weights prepared" in program.algorithms()["conv0"]
    program.load(inputs | {"step_size": np.array(0.01, np.float32)})
    for name in ("fw", "fwbw", "fw"):
        program.runner(name, 1)()
    trained = inputs | {name: program.read(name).copy() for name in network.parameters}
    assert not np.allclose(trained["conv0.weight"], inputs["conv0.weight"], atol=1e-4)
    assert_close(program.read("logits"), reference.Evaluation(network, trained).logits)


def test_a_step_allocates_nothing():
    program = prepare(network := every_layer(20), "fw", "fwbw")
    program.load(make_inputs(network, 0))
    runs = [program.runner(name, 1) for name in ("fw", "fwbw")]
    tracemalloc.start()
    for run in runs:
        run()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 2000  # a few Python objects


def test_a_tie_in_max_pooling_goes_to_the_first():
    network = chain(1, (2, 4, 4), ("maxpool", None, Window((3, 3)), False), ("fc", 3, None, False))
    inputs = make_inputs(network, 0) | {"step_size": np.array(STEP, np.float32)}
    inputs["data"][...] = -1
    program = prepare(network, "fwbw")
    program.load(inputs)
    program.runner("fwbw", 1)()
    assert_one_step_was_taken(network, inputs, program.read)


@pytest.mark.parametrize("threads", [1, 3, 32])
def test_work_may_be_cut_for_any_number_of_threads(threads):
    conv, pool = ("conv", 40, Window((3, 3), (2, 2)), True), ("avgpool", None, Window((2, 2)), False)
    network = chain(3, (3, 31, 29), conv, pool, ("fc", 90, None, False), ("fc", 9, None, False))
    inputs, executor = make_inputs(network, 0), Executor(network, threads, ("fwbw",))
    executor.labels, executor.step_size = inputs["labels"], STEP
    for name in ("data", *network.parameters):
        executor.arrays[name][...] = inputs[name]
    executor.run("fwbw")
    assert_one_step_was_taken(network, inputs, (executor.arrays | {"logits": executor.logits}).get)


@pytest.mark.parametrize("passes", [("fw",), ("fw", "fwbw")])
def test_forward_changes_no_input(passes):
    network = every_layer(3)
    inputs = make_inputs(network, 0) | {"step_size": np.array(STEP, np.float32)}
    program = prepare(network, *passes)
    program.load(inputs)
    program.poison()
    assert np.isnan(program.read("logits")).all()
    program.runner("fw", 2)()
    assert_close(program.read("logits"), reference.Evaluation(network, inputs).logits)
    for name, array in inputs.items():
        np.testing.assert_array_equal(program.read(name), array, strict=True)


def test_layers_are_timed_and_their_algorithms_named():
    network = every_layer(2)
    program = prepare(network, "fw", "fwbw")
    program.load(make_inputs(network, 0))
    assert {"stem", "pool", "residual", "hidden", "loss"} <= program.layer_times("fwbw").keys()
    assert {"tile", "layout", "stem", "branch"} <= program.algorithms().keys()


def test_timing_the_layers_takes_one_training_step_and_builds_nothing_again(monkeypatch):
    network = every_layer(2)
    inputs = make_inputs(network, 0) | {"step_size": np.array(STEP, np.float32)}
    program = prepare(network, "fw", "fwbw")
    monkeypatch.delattr(Plan, "__init__")
    program.load(inputs)
    first = program.layer_times("fwbw")
    monkeypatch.delattr(Plan, "reading_clock")
    program.load(inputs)
    program.poison()
    assert program.layer_times("fwbw").keys() == first.keys()
    assert_one_step_was_taken(network, inputs, program.read)


def test_weights_are_prepared_again_after_a_new_parameter_but_not_after_new_data(monkeypatch):
    network = every_layer(2)
    inputs, program = make_inputs(network, 0), prepare(network, "fw")
    program.load(inputs)
    program.runner("fw", 1)()
    plans, run = [], Plan.run
    monkeypatch.setattr(Plan, "run", lambda plan: plans.append(plan) or run(plan))
    for name, expected in (("data", 1), ("stem.weight", 2)):
        inputs[name] = make_inputs(network, 0, 1)[name]
        program.load({name: inputs[name]})
        plans.clear()
        program.runner("fw", 1)()
        assert len(plans) == expected
        assert_close(program.read("logits"), reference.Evaluation(network, inputs).logits)


@pytest.mark.parametrize("label", [-1, 10])
def test_a_label_that_is_no_class_is_refused(label):
    with pytest.raises(ValueError, match="labels must be from 0 to 9"):
        prepare(every_layer(1), "fw").load({"labels": np.array([label], np.int32)})


def test_more_threads_than_the_pool_has_are_unsupported():
    with pytest.raises(Unsupported, match="threads"):
        numba_cpu.prepare(Gemm(1, 1, 1), Setup(allowed_threads() + 1, ("fw",)))


def test_an_unknown_operator_is_unsupported_even_if_it_has_the_fields_of_a_known_one():
    with pytest.raises(Unsupported, match="no kernel for the operator deconv"):
        prepare(Conv(1, 2, 4, 4, 2, Window((3, 3)), op="deconv"), "fw")


@pytest.mark.parametrize("op", ["lppool", "sigmoid"])
def test_a_layer_that_cannot_be_trained_is_refused_and_not_run_as_a_pool(op):
    network = chain(1, (2, 4, 4), (op, None, Window((1, 1)), False), ("fc", 3, None, False))
    with pytest.raises(ValueError, match=f"layer '{op}0': the op '{op}' cannot be scheduled for training"):
        prepare(network, "fwbw")


def exact_outputs(problem, inputs):
    if problem.op == "conv":
        x, w, window = inputs["x"], inputs["w"], problem.window
        dx, dw, dbias = reference.conv2d_backward(x, w, inputs["dy"], window)
        return {"y": reference.conv2d(x, w, inputs["bias"], window), "dx": dx, "dw": dw, "dbias": dbias}
    if problem.op == "reduce":
        return {"out": reference.reduce(inputs["a"], problem.axis, problem.fn)}
    if problem.op == "gemm":
        return {"c": reference.gemm(inputs["a"], inputs["b"])}
    return {"c": reference.gemm_bin(inputs["flags"], inputs["b"])}


@pytest.mark.parametrize(
    "problem",
    [
        Gemm(70, 90, 50),
        Gemm(70, 90, 50, trans_a=True, trans_b=True),
        GemmBin(30, 90, 75),
        Reduce((50, 3000, 3), 1, "max"),
        Reduce((9000,), 0, "mean"),
        Conv(2, 3, 20, 21, 5, Window((3, 4), pad=(1, 2)), bias=True),
    ],
    ids=repr,
)
def test_operators_follow_new_inputs_and_leave_them_alone(problem):
    passes = ("fw", "bw") if problem.op == "conv" else ("fw",)
    program = prepare(problem, *passes)
    runners = [program.runner(name, 2) for name in passes]
    for draw in (0, 1):
        inputs = make_inputs(problem, 0, draw)
        exact = exact_outputs(problem, inputs)
        program.load(inputs)
        program.poison()
        assert all(np.isnan(program.read(name)).all() for name in exact)
        for run in runners:
            run()
        for name, expected in exact.items():
            assert_close(program.read(name), expected)
        for name, array in inputs.items():
            np.testing.assert_array_equal(program.read(name), array, strict=True)
    for name, array in make_inputs(problem, 0, 2).items():  # An input may also come alone.
        inputs[name] = array
        program.load({name: array})
        for run in runners:
            run()
        for output, expected in exact_outputs(problem, inputs).items():
            assert_close(program.read(output), expected)
