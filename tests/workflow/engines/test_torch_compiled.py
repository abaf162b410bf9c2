"""The engine torch-compile-cpu. Inductor is slow, so all tests but the first stop after PyTorch's tracer."""

import os
from importlib.util import find_spec

import numpy as np
import pytest
from benchbook.kernels.problems import Conv, Gemm, GemmBin, Reduce, Softmax, UserProblem, Window
from benchbook.workflow.engines.interface import Setup, Unsupported
from making import make_cell, make_inputs
from modules import MadeUpModule
from networks import every_layer
from running import CHECKOUT, measure, needs, repeat_here
from threadpoolctl import threadpool_limits

pytestmark = needs(find_spec("torch"), "needs the extra torch")
MODULE = UserProblem("module", "made-up")
X = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.fixture
def graphs(monkeypatch):
    """Has each traced graph run as it is, and lists those that would have gone to Inductor."""
    import torch

    real, seen = torch.compile, []

    def note(graph, _inputs):
        seen.append(graph)
        return graph.forward

    def traced(function, backend=note, options=None, **keys):
        return real(function, backend=backend, **keys)

    monkeypatch.setattr(torch, "compile", traced)
    monkeypatch.setattr(os, "environ", dict(os.environ))
    yield seen
    torch.compiler.reset()


def prepare(problem, setup):
    from benchbook.workflow.engines import torch_compiled

    return torch_compiled.prepare(problem, setup)


def compiled_module(forward):
    program = prepare(MODULE, MadeUpModule(forward).setup())
    program.load({"x": X})
    return program


def test_inductor_compiles_a_network_with_frozen_weights_and_passes_a_workers_checks(monkeypatch, tmp_path):
    monkeypatch.setenv("TORCHDYNAMO_DISABLE", "1")  # It must not turn the row into an eager one.
    # These two save most of the time of a first compilation.
    monkeypatch.setenv("TORCHINDUCTOR_VEC_ISA_OK", "1")
    monkeypatch.setenv("TORCHINDUCTOR_CPP_CACHE_PRECOMPILE_HEADERS", "0")
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path / "inductor"))
    network = str(CHECKOUT / "tests/support/small_network.yaml")
    keys = {"networks": [network], "batch_sizes": [2], "passes": ["fw"], "operators": None}
    (record,) = measure(engines=["torch-compile-cpu"], **keys)
    assert record.status == "ok", f"{record.reason}\n{record.log}"
    (repetition,) = record.repetitions
    assert repetition.algorithms.items() >= {"weights": "frozen", "graph breaks": "none"}.items()
    assert repetition.setup_s > repetition.compile_s > 10 * repetition.timings["fw"].first_call_s


@pytest.mark.parametrize(
    ("problem", "passes", "dtype", "count"),
    [
        (Gemm(5, 6, 7, trans_a=True), ("fw",), "bfloat16", 1),
        (GemmBin(5, 6, 7), ("fw",), "float16", 1),
        (Reduce((3, 4, 5), 1, "max"), ("fw",), "float64", 1),
        (Softmax((3, 4), 0), ("fw",), "float32", 1),
        (Conv(2, 3, 5, 6, 4, Window((3, 2)), bias=True), ("fw", "bw", "fwbw"), "float32", 3),
        (every_layer(2), ("fw", "fwbw"), "float32", 3),
    ],
    ids=lambda each: getattr(each, "op", ""),
)
def test_each_pass_is_right_and_is_compiled_whole_and_once(problem, passes, dtype, count, graphs, tmp_path):
    (tmp_path / "layout").write_text("channels_last")
    cell = make_cell(problem=problem, passes=passes, dtype=dtype, threads=1)
    with threadpool_limits(1):
        done = repeat_here(cell, lambda: prepare(problem, Setup(1, passes, scratch=tmp_path, dtype=dtype)))
    assert (done.algorithms["graph breaks"], len(graphs)) == ("none", count)
    assert "weights" not in done.algorithms


def test_new_weights_are_compiled_again_and_new_data_is_not(graphs):
    network = every_layer(1)
    program, inputs = prepare(network, Setup(1, ("fw",))), make_inputs(network, 0)
    program.load(inputs)
    run, first_s = program.runner("fw", 1), program.compile_s
    program.load({"data": -inputs["data"]})
    run()
    assert len(graphs) == 1
    program.load(inputs)
    run()
    assert (len(graphs), program.compile_s) == (2, first_s)


def test_a_module_is_compiled_as_it_loads_and_its_graph_breaks_are_noted(graphs):
    def forward(self, x):
        y = x * self.weight
        print(end="")
        return y + 1

    program = compiled_module(forward)
    assert len(graphs) == 2 and program.algorithms()["graph breaks"].startswith("2 graphs, and the rest")
    program.rewrite({"x": X + 1})
    program.runner("fw", 2)()
    np.testing.assert_array_equal(program.read("y"), 2 * X + 3)
    assert len(graphs) == 2


def test_a_module_that_would_run_eagerly_is_skipped(graphs):
    import torch

    with pytest.raises(Unsupported, match="would run all of this eagerly"):
        compiled_module(torch.compiler.disable(lambda self, x: x + 1))


def test_a_module_that_would_compile_in_a_timed_call_is_skipped(graphs):
    program = compiled_module(lambda self, x: x + 1 if x.sum() > 0 else x - 1)
    program.rewrite({"x": -X})
    with pytest.raises(Unsupported, match="would compile again in a timed call"):
        program.runner("fw", 1)()


def test_a_missing_compiler_is_a_skip_with_the_remedy(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(Unsupported, match="no-such-compiler is not found; install one, or set CXX"):
        prepare(Gemm(5, 6, 7), Setup(1, ("fw",)))
