from dataclasses import replace

import numpy as np
import pytest
from benchbook.kernels.cpu.layers import elementwise
from benchbook.kernels.cpu.network.placement import place
from benchbook.kernels.cpu.runtime.memory import Workspace
from benchbook.kernels.cpu.runtime.plan import Plan
from benchbook.kernels.problems import Layer, Network, Window
from cpu_checks import examples, seeds
from cpu_inference import check
from hypothesis import given
from hypothesis import strategies as st
from networks import builtin, every_inference_layer


@pytest.mark.parametrize(("batch", "threads"), [(1, 2), (3, 1), (7, 5)])
def test_every_kind_of_layer(batch, threads):
    check(every_inference_layer(batch), threads)


@pytest.mark.parametrize(("name", "batch"), [("resnet18", 1), ("mobilenet-v2", 4)])
def test_built_in_networks(name, batch):
    assert "weights prepared" in " ".join(check(builtin(name, batch), draws=[0]).algorithms().values())


def pairs(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


@examples(120)
@given(st.data(), st.sampled_from([2, 12, 16, 37, 70, 150]), st.booleans(), st.integers(1, 4), seeds)
def test_a_convolution_of_any_shape_added_to_a_residual(data, k, depthwise, threads, seed):
    kernel, stride, pad = data.draw(pairs(1, 3)), data.draw(pairs(1, 2)), data.draw(pairs(0, 2))
    extra = tuple(data.draw(st.integers(-each, 1)) for each in pad)
    window = Window(kernel, stride, pad, data.draw(st.sampled_from([(1, 1), (1, 1), (2, 1)])), extra)
    shape = (k if depthwise else data.draw(st.sampled_from([3, 20, 130])), *data.draw(pairs(5, 18)))
    out = (k, *window.output_size(*shape[1:]))
    first = Layer("first", "conv", ("data",), shape, out, window, k if depthwise else 1)
    total = Layer("total", "sum", ("first", "second"), out, out, clip=(-1.0, 2.0))
    layers = replace(first, relu=True), replace(first, name="second"), total
    check(Network(data.draw(st.integers(1, 3)), shape, layers, inference=True), threads, seed)


@pytest.mark.parametrize(
    ("function", "exact"),
    [
        ("sigmoid", lambda x: 1 / (1 + np.exp(-x))),
        ("silu", lambda x: x / (1 + np.exp(-x))),
        ("hardswish", lambda x: x * np.clip(x / 6 + 0.5, 0, 1)),
    ],
)
def test_gates_are_accurate_over_the_whole_range(function, exact):
    x = np.float32([*np.linspace(-120, 120, 20001), np.nan]).reshape(1, 1, 2, -1)
    y = np.empty_like(x)
    Plan([[elementwise.apply(Workspace(1), x, y, None, None, (-np.inf, np.inf), function)]], 1).run()
    np.testing.assert_allclose(
        y, exact(x.astype(np.float64)), rtol=1e-6, atol=2e-7 if function == "hardswish" else 1e-35
    )


@examples(100)
@given(st.lists(st.integers(1, 99), min_size=8, max_size=8), st.lists(st.sets(st.sampled_from("abcdefgh"))))
def test_buffers_that_are_live_together_never_overlap(lengths, uses):
    sizes = dict(zip("abcdefgh", lengths, strict=True))
    offsets, total = place(sizes, [sorted(names) for names in uses])
    for step in range(len(uses)):
        live = set().union(*uses[: step + 1]) & set().union(*uses[step:])
        floats = [offsets[name] + i for name in live for i in range(sizes[name])]
        assert len(set(floats)) == len(floats) and max(floats, default=-1) < total


def test_a_chain_needs_room_for_two_buffers():
    assert place(dict.fromkeys("abcde", 160), ["ab", "bc", "cd", "de"])[1] == 320


@pytest.mark.parametrize(("batch", "algorithm"), [(1, "streamed"), (8, "weights prepared")])
def test_the_record_names_what_a_fully_connected_layer_ran(batch, algorithm):
    network = Network(batch, (40,), (Layer("only", "fc", ("data",), (40,), (50,)),), inference=True)
    assert check(network).algorithms() == {"fully connected": algorithm}
