"""PyTorch modules and tensors on the CPU: the peer's run of a module, and users' engines."""

from importlib.util import find_spec
from types import SimpleNamespace

import numpy as np
import pytest
from benchbook.kernels.problems import Call, Gemm, UserProblem
from benchbook.workflow.engines import user_cpu
from benchbook.workflow.engines.interface import Setup, Unsupported
from benchbook.workflow.workloads.dtypes import TYPES
from modules import MadeUpModule
from running import needs
from with_gpu import python

pytestmark = needs(find_spec("torch"), "needs the extra torch")
MODULE = UserProblem("module", "made-up")
X = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.fixture
def torch():
    import torch

    return torch


def users_program(monkeypatch, problem, setup, **names):
    monkeypatch.setattr(user_cpu, "import_user_module", lambda _: SimpleNamespace(**names))
    return user_cpu.prepare(problem, setup)


def peers_program(forward, outputs=("y",), dtype="float32"):
    from benchbook.workflow.engines import torch_engine

    program = torch_engine.prepare(MODULE, MadeUpModule(forward, dtype).setup(outputs))
    program.load({"x": TYPES[dtype].stored(X)})
    return program


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "bfloat16"])
def test_a_module_runs_without_autograd_in_the_cells_type(dtype, torch):
    def forward(self, x):
        assert not torch.is_grad_enabled()
        return x * self.weight

    program = peers_program(forward, dtype=dtype)
    run = program.runner("fw", 2)
    program.rewrite({"x": TYPES[dtype].stored(X + 1)})
    run()
    assert program.read("y").dtype.name == dtype and program.algorithms() == {"mode": "eager"}
    np.testing.assert_array_equal(program.read("y").astype(float), 2 * (X + 1))
    program.poison()
    assert np.isnan(program.read("y").astype(float)).all()


def test_poison_spares_what_the_outputs_alias():
    def forward(self, x):
        return x[1], {"kept": [self.weight[1:], self.offset]}, (x + 1,)

    program = peers_program(forward, tuple("abcd"))
    program.runner("fw", 1)()
    program.poison()
    assert [bool(np.isnan(program.read(name)).any()) for name in "xabcd"] == [False] * 4 + [True]


def test_integer_and_boolean_outputs_are_poisoned():
    program = peers_program(lambda self, x: (x.argmax(), x > 9), ("index", "mask"))
    program.runner("fw", 1)()
    program.poison()
    assert program.read("index") == np.iinfo(np.int64).max and program.read("mask").all()


@pytest.mark.parametrize("count", [0, 2])
def test_a_wrong_number_of_outputs_is_named(count):
    with pytest.raises(TypeError, match=f"must return 1 tensor, .* its list has {count}"):
        peers_program(lambda self, x: [x] * count).runner("fw", 1)()


@pytest.mark.parametrize("kind", ["tensor", "list"])
def test_work_that_an_output_puts_off_is_done_in_every_timed_call(kind, torch):
    done = []

    class LazyTensor(torch.Tensor):
        @classmethod
        def __torch_function__(cls, function, types, args=(), kwargs=None):
            if function.__name__ == "__get__":
                return super().__torch_function__(function, types, args, kwargs)
            done.append(function)
            return function(*(torch.ones(2, 3) if type(each) is cls else each for each in args))

    class LazyList(list):
        def __iter__(self):
            done.append(self)
            yield torch.ones(2, 3)

    program = peers_program(lambda self, x: x.as_subclass(LazyTensor) if kind == "tensor" else LazyList())
    program.runner("fw", 1)()
    done.clear()
    program.runner("fw", 5)()
    assert len(done) == 5
    assert (program.read("y") == 1).all() and len(done) == 5


def test_a_users_model_gets_its_params_and_the_references_weights(monkeypatch, torch):
    class ModelNew(torch.nn.Module):
        def __init__(self, shift):
            super().__init__()
            self.weight, self.shift = torch.nn.Parameter(torch.zeros(3)), shift

        def forward(self, x):
            return x * self.weight + self.shift

    setup = MadeUpModule(None).setup(params={"shift": 5})
    program = users_program(monkeypatch, MODULE, setup, ModelNew=ModelNew)
    program.load({"x": X})
    program.runner("fw", 1)()
    np.testing.assert_array_equal(program.read("y"), 2 * X + 5)
    with pytest.raises(Unsupported, match="defines no ModelNew"):
        users_program(monkeypatch, MODULE, setup)


@pytest.mark.parametrize("arrays", ["numpy", "torch"])
def test_a_function_takes_the_arrays_that_it_names_and_may_return_bfloat16(arrays, monkeypatch, torch):
    def gemm(a, b):
        assert type(a).__module__ == arrays
        return a @ b if arrays == "torch" else torch.tensor(a.astype("f") @ b.astype("f")).bfloat16()

    setup = Setup(1, ("fw",), calls={"fw": (Call("gemm", ("a", "b"), ("c",)),)}, dtype="bfloat16")
    program = users_program(monkeypatch, Gemm(2, 2, 3), setup, gemm=gemm, BENCHBOOK_ARRAYS=arrays)
    program.load({"a": TYPES["bfloat16"].stored(X), "b": TYPES["bfloat16"].stored(X.T)})
    program.runner("fw", 1)()
    assert program.read("c").dtype.name == "bfloat16"
    np.testing.assert_array_equal(program.read("c").astype(float), X @ X.T)
    program.poison()
    assert np.isnan(program.read("c").astype(float)).all()


def test_the_adapters_of_users_engines_do_not_import_pytorch():
    assert python("import benchbook.workflow.engines.user_cuda; answer('torch' in sys.modules)") is False


def test_an_operator_that_pytorch_lacks_in_a_type_is_a_skip(torch):
    program = peers_program(lambda self, x: torch.linalg.cholesky(x[:, :2]), dtype="float16")
    with pytest.raises(Unsupported, match=r"in float16: .*Half"):
        program.runner("fw", 1)()
