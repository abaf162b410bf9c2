"""Modules and number types on a GPU: the real one where there is one, and otherwise the stand-in.

Each test starts one process, which runs its programs directly.
"""

from textwrap import dedent

from with_gpu import python, use_any_gpu, use_stand_in

PRELUDE = """
from types import SimpleNamespace
import numpy as np
from benchbook.kernels.problems import Call, Gemm, UserProblem
from benchbook.workflow.engines import user_cuda
from benchbook.workflow.engines.interface import Setup, Unsupported
from benchbook.workflow.workloads.dtypes import TYPES
from modules import MadeUpModule

MODULE, X = UserProblem("module", "made-up"), np.arange(6, dtype=np.float32).reshape(2, 3)

def users(problem, setup, **names):
    user_cuda.import_user_module = lambda _: SimpleNamespace(**names)
    return user_cuda.prepare(problem, setup)
"""


def run(source):
    return python(PRELUDE + dedent(source))


def test_a_module_is_timed_in_a_graph_unless_it_waits_for_the_gpu(monkeypatch):
    use_any_gpu(monkeypatch, "torch")
    source = """
        import torch
        from benchbook.workflow.engines import torch_compiled, torch_engine

        def plain(self, x):
            return x * self.weight, self.offset

        def waiting(self, x):
            return x * self.weight * self.offset[0].item(), self.offset

        def way(prepare, forward, dtype):
            program = prepare(MODULE, MadeUpModule(forward, dtype).setup(("y", "kept"), device="cuda"))
            program.load({"x": TYPES[dtype].stored(X)})
            call = program.runner("fw", 2)
            call()
            program.rewrite({"x": TYPES[dtype].stored(X + 1)})
            program.poison()
            assert np.isnan(program.read("y").astype(float)).all()
            call()
            assert program.read("y").dtype.name == TYPES[dtype].stored_as
            assert (program.read("y") == 2 * (X + 1)).all() and (program.read("kept") == 1).all()
            for library in (torch.backends.cuda.matmul, torch.backends.cudnn):
                assert library.allow_tf32 == (dtype == "tf32")
            return [program.algorithms().get(key) for key in ("mode", "launch")]

        def mine(forward):
            kind = type("ModelNew", (torch.nn.Module,), {"forward": forward})
            return lambda problem, setup: users(problem, setup, ModelNew=kind)

        answer([
            way(torch_compiled.prepare, plain, "float32"),
            way(torch_engine.prepare, plain, "tf32"),
            way(mine(plain), None, "bfloat16"),
            way(torch_engine.prepare, waiting, "float16"),
            way(mine(waiting), None, "float64"),
        ])
        """
    graphs = [["compiled", "graph"], ["eager", "graph"], [None, "graph"]]
    assert run(source) == [*graphs, ["eager", "from Python"], [None, "from Python"]]


def test_each_library_gets_arrays_of_every_type_and_of_no_dimensions(monkeypatch):
    use_stand_in(monkeypatch)
    source = """
        import cupy, ml_dtypes
        kinds = ("float16", "bfloat16", "float64", "int64", "int32", "uint8", "bool")
        inputs = {kind: X.astype(kind) for kind in kinds} | {"number": np.array(1.5, "bfloat16")}
        inputs |= {"count": np.array(7), "many": np.arange(8.0).reshape(1, 2, 1, 2, 2)}
        outputs = tuple(f"{name} again" for name in inputs)
        setup = Setup(1, ("fw",), "cuda", calls={"fw": (Call("same", tuple(inputs), outputs),)})

        def seen_by(library):
            seen = []
            def same(*arrays):
                seen[:] = [[str(each.dtype).removeprefix("torch."), list(each.shape)] for each in arrays]
                return arrays
            program = users(Gemm(2, 2, 3), setup, same=same, BENCHBOOK_ARRAYS=library)
            program.load(inputs)
            program.poison()
            for name, values in inputs.items():
                got = program.read(f"{name} again")
                assert got.dtype == values.dtype and np.array_equal(got, values), (library, name, got)
            return seen

        class Promise:
            reads = 0
            def __init__(self, array):
                self._array = array
            @property
            def __cuda_array_interface__(self):
                Promise.reads += 1
                return self._array.__cuda_array_interface__

        promised = Setup(1, ("fw",), "cuda", calls={"fw": (Call("same", ("x",), ("y",)),)})
        program = users(Gemm(2, 2, 3), promised, same=Promise, BENCHBOOK_ARRAYS="numba")
        program.load({"x": X})
        Promise.reads = 0
        program.runner("fw", 9)()
        assert Promise.reads >= 9, "an object that works when it is read must be read in each timed call"

        seen = [seen_by(library) for library in ("numba", "cupy", "torch")]
        cupy.__version__ = "13.6.0"
        try:
            seen_by("cupy")
        except Unsupported as error:
            answer([seen, [[each.dtype.name, list(each.shape)] for each in inputs.values()], str(error)])
        """
    seen, given, reason = run(source)
    assert seen == [given] * 3
    assert reason.startswith("CuPy 13.6.0 has no bfloat16")
