"""PyTorch's layer times, on a clock that counts operators, inputs that are loaded alone, and number types."""

from importlib.util import find_spec

import numpy as np
import pytest
from benchbook.kernels.problems import Conv, Gemm, GemmBin, Window
from benchbook.workflow.engines.interface import Setup
from making import make_cell, make_inputs
from networks import every_layer
from running import needs, repeat_here
from threadpoolctl import threadpool_limits

pytestmark = needs(find_spec("torch"), "needs the extra torch")


def loaded(problem, inputs, passes, way, scratch):
    from benchbook.workflow.engines import torch_engine

    (scratch / "layout").write_text(way)
    program = torch_engine.prepare(problem, Setup(1, passes, scratch=scratch))
    program.load(inputs)
    return program


@pytest.mark.parametrize(("way", "name"), [("contiguous", "fw"), ("contiguous", "fwbw"), ("fused", "fw")])
def test_layer_times_cover_one_plain_call_and_leave_no_hook(way, name, tmp_path, monkeypatch):
    from benchbook.workflow.engines import torch_engine
    from torch.overrides import TorchFunctionMode

    class Counter(TorchFunctionMode):
        calls = readings = 0

        def __torch_function__(self, function, types, args=(), kwargs=None):
            self.calls += function.__name__ != "__get__"  # Reading an attribute is no work.
            return function(*args, **(kwargs or {}))

        def now(self):
            self.readings += 1
            return self.calls

    network, counter = every_layer(2), Counter()
    inputs = make_inputs(network, 0) | {"step_size": np.array(0.01, np.float32)}
    timed, plain = (loaded(network, inputs, (name,), way, tmp_path) for _ in range(2))
    monkeypatch.setattr(torch_engine.TorchProgram, "_now", counter.now)
    with counter:
        times = timed.layer_times(name)
    others = {"loss", "update"} if name == "fwbw" else {"loss"}
    assert times.keys() == {layer.name for layer in network.layers} | others
    assert counter.readings > len(network.layers) * (2 if name == "fwbw" else 1)

    counter.calls = counter.readings = 0
    with counter:
        timed.runner(name, 1)()
    assert (counter.calls, counter.readings) == (sum(times.values()), 0)
    plain.runner(name, 2)()
    np.testing.assert_array_equal(timed.read("logits"), plain.read("logits"))


@pytest.mark.parametrize(
    "problem",
    [Gemm(5, 6, 7, trans_a=True), GemmBin(5, 6, 7), Conv(2, 3, 5, 6, 4, Window((3, 2)), bias=True)],
    ids=lambda problem: problem.op,
)
def test_one_input_may_be_loaded_alone(problem, tmp_path):
    name, outputs = ("fwbw", ("y", "dx", "dw")) if problem.op == "conv" else ("fw", ("c",))
    old, new = (make_inputs(problem, 0, draw) for draw in (0, 1))
    piecemeal, whole = (loaded(problem, each, (name,), "channels_last", tmp_path) for each in (old, new))
    run = piecemeal.runner(name, 1)
    for key, array in new.items():
        piecemeal.load({key: array})
        run()
    whole.runner(name, 1)()
    for output in outputs:
        np.testing.assert_array_equal(piecemeal.read(output), whole.read(output))


@pytest.mark.parametrize(
    ("problem", "dtype"),
    [
        (Gemm(5, 6, 70, trans_b=True), "bfloat16"),
        (GemmBin(5, 6, 70), "float16"),
        (Conv(2, 3, 5, 6, 4, Window((3, 2)), bias=True), "float64"),
        (every_layer(2), "bfloat16"),
    ],
    ids=lambda each: getattr(each, "op", each),
)
def test_other_types_than_float32_pass_their_checks(problem, dtype):
    from benchbook.workflow.engines import torch_engine

    passes = ("fw", "bw") if problem.op == "conv" else ("fw",)
    cell = make_cell(problem=problem, passes=passes, dtype=dtype, threads=1)
    with threadpool_limits(1):
        done = repeat_here(cell, lambda: torch_engine.prepare(problem, Setup(1, passes, dtype=dtype)))
    assert all(0 < each.rel_error <= each.limit for each in done.checks) and done.checks
