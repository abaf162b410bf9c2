"""The reference agrees with PyTorch's autograd in float64."""

from importlib.util import find_spec

import numpy as np
import pytest
from benchbook.kernels import reference
from benchbook.kernels.problems import Layer, Network, Window
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from making import make_inputs
from networks import builtin, every_layer
from running import needs

pytestmark = needs(find_spec("torch"), "needs the extra torch")


def pairs(least, most):
    return st.tuples(st.integers(least, most), st.integers(least, most))


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(
    st.builds(Window, pairs(1, 4), pairs(1, 3), pairs(0, 3), pairs(1, 2)),
    pairs(1, 9),
    pairs(1, 3),
    st.integers(1, 3),
)
def test_convolution(window, size, channels, groups):
    import torch

    try:
        window.output_size(*size)
    except ValueError:
        assume(False)
    rng, (c, k) = np.random.default_rng(0), channels
    x, w, bias = (
        rng.normal(size=s) for s in [(2, c * groups, *size), (k * groups, c, *window.kernel), k * groups]
    )
    leaves = [torch.tensor(each, requires_grad=True) for each in (x, w, bias)]
    y = torch.conv2d(*leaves, window.stride, window.pad, window.dilation, groups)
    dy = rng.normal(size=y.shape)
    ours = [
        reference.conv2d(x, w, bias, window, groups),
        *reference.conv2d_backward(x, w, dy, window, groups),
    ]
    for got, expected in zip(ours, [y, *torch.autograd.grad(y, leaves, torch.tensor(dy))], strict=True):
        np.testing.assert_allclose(got, expected.detach().numpy(), atol=1e-11)


@pytest.mark.parametrize(
    "network", [every_layer(3), builtin("mlp", 2), builtin("inception", 1)], ids=range(3)
)
def test_network(network):
    import torch
    from benchbook.workflow.engines.torch_model import NetworkModel

    inputs = make_inputs(network, seed=1)
    names = ["data", *network.parameters]
    model = NetworkModel(network, torch.device("cpu"), torch.contiguous_format, torch.float64)
    model.inputs = {
        name: torch.tensor(inputs[name], dtype=torch.float64, requires_grad=True) for name in names
    }
    model.inputs["labels"] = torch.tensor(inputs["labels"], dtype=torch.int64)
    loss = model._loss(None)
    expected = dict(
        zip(names, torch.autograd.grad(loss, [model.inputs[name] for name in names]), strict=True)
    )

    evaluation = reference.Evaluation(network, inputs)
    assert evaluation.loss == pytest.approx(loss.item(), rel=1e-12)
    for name, gradient in evaluation.gradients():
        np.testing.assert_allclose(gradient, expected.pop(name).numpy(), atol=1e-11, err_msg=name)
    assert not expected


@pytest.mark.parametrize(
    ("margin", "fragile"), [(1e-7, {"data", "hidden.weight", "hidden.bias"}), (0.5, set())]
)
def test_only_gradients_behind_a_close_call_are_fragile(margin, fragile):
    hidden = Layer("hidden", "fc", ("data",), (2,), (2,), relu=True)
    network = Network(1, (2,), (hidden, Layer("out", "fc", ("hidden",), (2,), (3,))))
    inputs = make_inputs(network, 0) | {"hidden.weight": np.eye(2), "hidden.bias": np.zeros(2)}
    evaluation = reference.Evaluation(network, inputs | {"data": np.array([[1.0, margin]])})
    list(evaluation.gradients())
    assert set(evaluation.fragile) == fragile
