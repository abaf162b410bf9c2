"""The engine as the harness drives it, and the trials behind its choices."""

import numpy as np
import pytest
from benchbook.kernels import reference
from benchbook.kernels.cuda import toolchain, tuning
from benchbook.kernels.cuda.ordering import dependencies
from benchbook.kernels.cuda.plans import Planner, plan_problem
from benchbook.kernels.problems import Conv, Gemm, GemmBin, Reduce, Window
from benchbook.workflow.engines import numba_cuda
from benchbook.workflow.engines.interface import Setup, Unsupported
from making import make_inputs
from networks import builtin, every_inference_layer, every_layer


def prepared(problem, *passes):
    return numba_cuda.prepare(problem, Setup(1, passes or ("fw",), "cuda"))


def assert_close(result, exact):
    assert np.shape(result) == np.shape(exact)
    assert np.linalg.norm(result - exact) <= 1e-4 * np.linalg.norm(exact)


def test_a_graph_of_two_calls_takes_two_steps_of_the_size_loaded_last(device):
    network, step = every_layer(2), 0.01
    inputs, program = make_inputs(network, seed=2), prepared(network, "fw", "fwbw")
    program.load(inputs)
    twice = program.runner("fwbw", 2)
    program.load({"step_size": np.array(step, np.float32)})
    program.poison()
    twice()

    state = dict(inputs)
    for _ in range(2):
        exact = reference.Evaluation(network, state)
        gradients = dict(exact.gradients())
        state |= {name: state[name] - step * gradients[name] for name in network.parameters}
    assert_close(program.read("logits"), exact.logits)
    assert_close(program.read("loss"), exact.loss)
    assert_close(program.read("ddata"), gradients["data"])
    for name in network.parameters:
        assert_close(program.read(name) - inputs[name], state[name] - inputs[name])

    program.poison()
    program.runner("fw", 1)()
    assert_close(program.read("logits"), reference.Evaluation(network, state).logits)
    assert np.isnan(program.read("ddata")).all()

    times = program.layer_times("fwbw")
    if device.real:
        assert {"stem", "residual", "loss"} <= set(times) and min(times.values()) > 0
    else:
        assert times == {}
    assert program.algorithms()["fwbw b"].startswith(("implicit", "winograd"))


@pytest.mark.parametrize("make", [every_inference_layer, every_layer])
@pytest.mark.parametrize("winograd", [False, True])
def test_the_forward_pass_alone_is_right_twice_over_and_on_new_weights(device, make, winograd):
    def choose(task, names):
        return max(names, key=lambda name: winograd and "winograd" in name)

    network = make(2)
    program = numba_cuda.CudaProgram(device, plan_problem(Planner(device.device, choose), network, ["fw"]))
    twice = program.runner("fw", 2)
    for draw in (0, 1):
        inputs = make_inputs(network, 5, draw)
        program.load(inputs)
        program.poison()
        twice()
        assert_close(program.read("logits"), reference.logits(network, inputs))
    assert ("winograd" in str(program.algorithms())) == winograd


@pytest.mark.parametrize("channels", [8, 5])
def test_a_depthwise_convolution_has_a_kernel_of_its_own(device, channels):
    window = Window((3, 5), stride=(2, 1), pad=(1, 3), dilation=(1, 2))
    conv = Conv(2, channels, 7, 6, channels, window, groups=channels, bias=True)
    inputs, program = make_inputs(conv, seed=6), prepared(conv, "fwbw")
    program.load(inputs)
    program.poison()
    program.runner("fwbw", 1)()
    assert program.algorithms()["fwbw"].startswith("depthwise")
    assert_close(
        program.read("y"), reference.conv2d(inputs["x"], inputs["w"], inputs["bias"], window, channels)
    )
    assert_close(program.read("dw"), reference.conv2d_dw(inputs["x"], inputs["dy"], window, channels))


@pytest.mark.parametrize(
    "problem",
    [Gemm(5, 6, 7, True, True), GemmBin(33, 4, 5), Reduce((3, 4, 5), 1), Conv(2, 3, 5, 6, 4, Window((3, 2)))],
    ids=lambda problem: problem.op,
)
def test_inputs_read_back_as_they_were_loaded(device, problem):
    inputs, program = (
        make_inputs(problem, seed=3),
        prepared(problem, "fwbw" if problem.op == "conv" else "fw"),
    )
    program.load(inputs)
    program.poison()
    for name, array in inputs.items():
        np.testing.assert_array_equal(program.read(name), array, strict=True)


def test_one_input_may_be_loaded_alone(device):
    problem = Gemm(5, 6, 7)
    inputs, program = make_inputs(problem, seed=3), prepared(problem)
    program.load(inputs)
    run = program.runner("fw", 1)
    for name, array in make_inputs(problem, seed=3, draw=1).items():
        inputs[name] = array
        program.load({name: array})
        run()
        assert_close(program.read("c"), reference.gemm(inputs["a"], inputs["b"]))


def test_the_graphs_of_the_layers_are_built_once(device, monkeypatch):
    program = numba_cuda.CudaProgram(device, plan_problem(Planner(device.device), every_layer(2), ["fwbw"]))
    monkeypatch.setattr(device, "real", True)
    monkeypatch.setattr(device, "replay", lambda graph: None)
    monkeypatch.setattr(device, "time", lambda graphs: [1.0] * len(graphs))
    first = program.layer_times("fwbw")
    assert (first["stem"], first["loss"]) == (2.0, 1.0)
    monkeypatch.setattr(device, "build_graph", None)
    assert program.layer_times("fwbw") == first


def test_the_backward_pass_alone_needs_no_forward_pass_before_it(device):
    conv = Conv(1, 8, 6, 6, 8, Window((3, 3)))
    planner = Planner(device.device, lambda task, names: max(names, key=lambda name: "winograd" in name))
    inputs = make_inputs(conv, seed=4)
    program = numba_cuda.CudaProgram(device, plan_problem(planner, conv, ["bw"]))
    program.load(inputs)
    program.poison()
    program.runner("bw", 1)()
    assert "winograd" in program.algorithms()["bw"]
    assert_close(program.read("dw"), reference.conv2d_dw(inputs["x"], inputs["dy"], conv.window))


def test_branches_and_weight_gradients_may_overlap(device):
    launches = plan_problem(Planner(device.device), builtin("inception", 5), ["fwbw"]).launches
    depths = []
    for earlier in dependencies(launches):
        depths.append(1 + max((depths[i] for i in earlier), default=0))
    assert max(depths) < len(launches) / 2


def test_too_little_memory_skips_the_cell_with_an_estimate(device, monkeypatch):
    monkeypatch.setattr(device, "free_bytes", lambda: 100 * 2**20)
    with pytest.raises(Unsupported, match=r"too little GPU memory: this needs about 192 MiB.* 100 MiB free"):
        prepared(Gemm(4096, 4096, 4096))


def test_short_of_memory_the_plan_does_without_winograd(device, monkeypatch):
    conv = Conv(8, 64, 32, 32, 64, Window((3, 3)))

    def plan():
        return tuning.tuned(device, lambda planner: plan_problem(planner, conv, ["fw"]), prefer_winograd)

    def prefer_winograd(task, names):
        return max(names, key=lambda name: "winograd" in name)

    ample = plan()
    monkeypatch.setattr(device, "free_bytes", lambda: ample.nbytes - 1)
    assert "winograd" in ample.choices["fw"] and "implicit" in plan().choices["fw"]


def test_a_missing_extra_skips_the_cell(device, monkeypatch):
    monkeypatch.setattr(toolchain, "versions", dict)
    with pytest.raises(Unsupported, match="numba-cuda is not installed; install benchbook's extra cu1"):
        prepared(Gemm(4, 4, 4))


def test_a_trial_picks_the_fastest_once_and_again_after_damage(device, monkeypatch, tmp_path):
    def launches(size):
        return plan_problem(Planner(device.device), Reduce((size, 64), 1), ["fw"]).launches

    asked = []
    candidates = {"long": lambda: asked.append(1) or launches(8) * 12, "short": lambda: launches(8)}
    monkeypatch.setattr(tuning, "_folder", lambda device: tmp_path)
    assert [tuning.Trials(device)("task", candidates) for _ in range(2)] == ["short", "short"]
    assert len(asked) == 1
    (kept,) = tmp_path.iterdir()
    kept.write_bytes(kept.read_bytes()[:-3])
    assert tuning.Trials(device)("task", candidates) == "short"
    assert len(asked) == 2
