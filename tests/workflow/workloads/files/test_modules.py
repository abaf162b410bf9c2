"""A PyTorch module is a deterministic oracle, and a `ModelNew` gets its weights."""

from importlib.util import find_spec

import pytest
from benchbook.workflow.base.errors import BadWorkload, Unfit
from benchbook.workflow.measure.checks import WrongAnswer
from running import needs
from workload_files import Surveyed, module

pytestmark = needs(find_spec("torch"), "needs the extra torch")
if find_spec("torch"):
    import torch
    from benchbook.workflow.engines import torch_engine
    from torch import nn

BLOCK = module(
    "return self.drop(self.norm(self.fc(x))) * self.gain",
    "self.fc, self.norm, self.drop = nn.Linear(40, 40), nn.BatchNorm1d(40), nn.Dropout(); "
    "self.gain = torch.randn(40)",
)


def model_new(forward, **parts):
    class ModelNew(nn.Module):
        def __init__(self):
            super().__init__()
            for name, make in parts.items():
                setattr(self, name, make())

    ModelNew.forward = forward
    return ModelNew


def test_keys_replace_assignments_and_derived_constants_follow():
    source = (
        module("return x", inputs="[torch.randn(shape)]") + "a = b = 2\nc, d = 3, 4\nshape = (a, b, c * d)\n"
    )
    assert Surveyed(source, b=5, d=6).problem.outline.inputs[0].shape == (2, 5, 18)


def test_dropout_and_batch_norm_are_deterministic_and_are_counted():
    work = Surveyed(BLOCK)
    assert work.check(torch_engine.prepare, whole=True).checks and not work.reference.doubts
    assert work.problem.outline.flops == 2 * 4 * 40 * 40


def test_weights_are_found_by_name_by_value_or_by_order(monkeypatch):
    work, norm, gain = Surveyed(BLOCK), lambda: nn.BatchNorm1d(40), lambda: torch.randn(40)
    by_name = model_new(
        lambda s, x: s.norm(s.fc(x)) * s.gain, gain=gain, norm=norm, fc=lambda: nn.Linear(40, 40)
    )
    renamed = model_new(lambda s, x: s.b(s.a(x)) * s.c, a=lambda: nn.Linear(40, 40), b=norm, c=gain)
    for kind in (by_name, renamed):
        work.check_class(kind, monkeypatch)
    linear = Surveyed(module("return self.fc(x)", "self.fc = nn.Linear(40, 40, bias=False)"))
    zeros = model_new(lambda s, x: x @ s.w.T, w=lambda: nn.Parameter(torch.zeros(40, 40)))
    turned = model_new(
        lambda s, x: x @ s.w, w=lambda: nn.Linear(40, 40, bias=False).weight.detach().T.contiguous()
    )
    for kind in (zeros, turned):
        linear.check_class(kind, monkeypatch)


def test_leaving_out_a_batch_norm_fails(monkeypatch):
    parts = {
        "fc": lambda: nn.Linear(40, 40),
        "norm": lambda: nn.BatchNorm1d(40),
        "gain": lambda: torch.randn(40),
    }
    with pytest.raises(WrongAnswer, match="relative error"):
        Surveyed(BLOCK).check_class(model_new(lambda s, x: s.fc(x) * s.gain, **parts), monkeypatch)


def test_leaving_out_a_parameter_of_ones_fails(monkeypatch):
    work = Surveyed(module("return x.tanh() * self.gain", "self.gain = nn.Parameter(torch.ones(40))"))
    with pytest.raises(WrongAnswer, match="relative error"):
        work.check_class(model_new(lambda s, x: x.tanh()), monkeypatch)


def test_an_engine_may_pack_the_weights_in_its_own_ways(monkeypatch):
    class Hooked(nn.Module):
        def __init__(self):
            super().__init__()
            self.fc, self.scratch = nn.Linear(40, 40), torch.empty(4, 40)
            self.register_load_state_dict_post_hook(lambda m, _: setattr(m, "wt", m.fc.weight.T.contiguous()))

        def forward(self, x):
            torch.addmm(self.fc.bias.float(), x.float(), self.wt.float(), out=self.scratch)
            assert self.wt.dtype == x.dtype
            return self.scratch.to(x.dtype)

    class Turned(nn.Module):
        def __init__(self):
            super().__init__()
            self.fc, self.scale = nn.Linear(40, 40), torch.ones(40)
            self.packed = torch.stack([self.fc.bias.detach()])
            self.fc.weight, self.fc.bias = nn.Parameter(self.fc.weight.T.contiguous()), None

        def forward(self, x):
            return (x @ self.fc.weight + self.packed) * self.scale

    source = module("return self.fc(x)", "self.fc = nn.Linear(40, 40)")
    Surveyed(source, "bfloat16").check_class(Hooked, monkeypatch)
    Surveyed(source).check_class(Turned, monkeypatch)


def test_the_outputs_of_a_dictionary_are_matched_by_key(monkeypatch):
    work = Surveyed(module("return {'a': x.sin(), 'b': x.cos()}"))
    work.check_class(model_new(lambda s, x: {"b": x.cos(), "a": x.sin()}), monkeypatch)


def test_inputs_that_never_reach_half_of_an_activation_are_a_weak_check():
    assert not Surveyed(module("return x.abs() * 2")).reference.doubts
    (doubt,) = Surveyed(module("return x.abs() * 2", inputs="[torch.rand(9)]")).reference.doubts
    assert doubt == "work.py, line 5: the input x is never negative, so half of abs goes unchecked"


def test_a_module_that_names_float32_still_has_a_float64_oracle():
    source = module(
        "return self.fc(x.float() + torch.ones(40, dtype=torch.float32))", "self.fc = nn.Linear(40, 9)"
    )
    values = Surveyed(source).reference.draws[0]["output"].values
    assert (values != values.astype("float32")).all()


def test_constants_integers_and_nested_outputs():
    inputs = "[torch.randn(9, 5), torch.randint(9, (30,)), 0.5]"
    source = module(
        "return {'a': x[ids] * s, 'b': (x.argmax(1), None, x > 0)}", inputs=inputs, arguments="x, ids, s"
    )
    work = Surveyed(source)
    assert [each.dtype for each in work.problem.outline.outputs] == ["float32", "int64", "bool"]
    work.check(torch_engine.prepare)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64"])
@pytest.mark.parametrize("forward", ["x @ y", "x.softmax(1)", "nn.functional.layer_norm(x, (1000,))"])
def test_pytorch_passes_in_each_type(forward, dtype):
    source = module(
        f"return {forward}", inputs="[torch.randn(8, 1000), torch.randn(1000, 8)]", arguments="x, y"
    )
    Surveyed(source, dtype).check(torch_engine.prepare)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (module("return x + torch.rand(1)"), "line 5: the reference is not deterministic"),
        (
            module("self.n += 1; return x * self.n", "self.n = 0"),
            "line 5: the reference is not deterministic",
        ),
        (module("return x.relu_()"), "line 5: `forward` changes its input x"),
        (module("return x @ x"), "line 6: RuntimeError: mat1 and mat2"),
        (module("return 3"), "line 5: `forward` must return tensors"),
        (module("return x", "1 / 0"), "line 4: ZeroDivisionError"),
        (module("return x", inputs="None"), "line 7: `get_inputs` must return a list"),
    ],
)
def test_a_fault_of_the_module_has_its_line(source, message):
    with pytest.raises(BadWorkload, match=f"^work.py, {message}"):
        Surveyed(source)


def test_a_type_in_which_pytorch_cannot_run_it_is_a_skip():
    with pytest.raises(Unfit, match=r"gives no bfloat16 baseline.*work.py, line 6"):
        Surveyed(module("return torch.linalg.inv(x)", inputs="[torch.randn(4, 4)]"), "bfloat16")
