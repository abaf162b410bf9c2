import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from benchbook.kernels import cpu, reference
from benchbook.kernels.cpu.operators import conv_operator
from benchbook.kernels.cpu.runtime.plan import Plan
from benchbook.kernels.problems import Conv, Window
from cpu_checks import assert_close, examples, layouts, normal, seeds
from hypothesis import given
from hypothesis import strategies as st


def pairs(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


@st.composite
def convs(draw):
    window = Window(draw(pairs(1, 6)), draw(pairs(1, 4)), draw(pairs(0, 5)), draw(pairs(1, 3)))
    spans = zip(window.kernel, window.dilation, window.pad, strict=True)
    h, w = (max((taps - 1) * gap + 1 - 2 * pad, 1) + draw(st.integers(0, 14)) for taps, gap, pad in spans)
    groups = draw(st.sampled_from([1, 1, 1, 2, 3]))
    c, k = (groups * draw(st.sampled_from([1, 2, 3, 7, 16, 21, 40])) for _ in range(2))
    return Conv(draw(st.integers(1, 4)), c, h, w, k, window, groups, draw(st.booleans()))


def options(conv):
    window = conv.window
    return {"pad": window.pad, "stride": window.stride, "dilation": window.dilation, "groups": conv.groups}


def arrays(conv, seed=0):
    return normal(seed, conv.x_shape, conv.w_shape, (conv.k,), conv.y_shape)


@examples(200)
@given(convs(), layouts, seeds)
def test_forward(conv, layout, seed):
    x, w, bias, _ = arrays(conv, seed)
    y = cpu.conv2d(layout(x), layout(w), layout(bias) if conv.bias else None, **options(conv))
    assert_close(y, reference.conv2d(x, w, bias if conv.bias else None, conv.window, conv.groups), scale=1)


@examples(200)
@given(convs(), layouts, seeds)
def test_backward(conv, layout, seed):
    x, w, _, dy = arrays(conv, seed)
    gradients = cpu.conv2d_backward(layout(x), layout(w), layout(dy), **options(conv))
    exact = reference.conv2d_backward(x, w, dy, conv.window, conv.groups)
    for actual, expected in zip(gradients, exact, strict=True):
        assert_close(actual, expected, scale=1)


@examples(120)
@given(
    convs(),
    st.sampled_from([2, 16, 37, 130]),
    st.sampled_from([(1, 1), (1, 1), (1, 2), (4, 4), (3, 5)]),
    seeds,
)
def test_depthwise_and_other_narrow_groups(conv, channels, sizes, seed):
    conv = replace(conv, c=channels * sizes[0], k=channels * sizes[1], groups=channels)
    x, w, bias, dy = arrays(conv, seed)
    y = reference.conv2d(x, w, bias, conv.window, channels)
    exact = (y, *reference.conv2d_backward(x, w, dy, conv.window, channels))
    results = (cpu.conv2d(x, w, bias, **options(conv)), *cpu.conv2d_backward(x, w, dy, **options(conv)))
    for actual, expected in zip(results, exact, strict=True):
        assert_close(actual, expected, scale=1)


@examples(80)
@given(st.data(), st.sampled_from([5, 48, 203]), st.sampled_from([1, 2, 64]), seeds)
def test_depthwise_passes_for_any_stride_and_number_of_threads(data, channels, threads, seed):
    kernel = data.draw(st.integers(3, 5)), data.draw(st.integers(2, 3))
    stride = data.draw(st.integers(1, 3)), data.draw(st.integers(1, 2))
    window = Window(kernel, stride, data.draw(pairs(0, 3)))
    conv = Conv(
        data.draw(st.integers(1, 2)), channels, *data.draw(pairs(5, 30)), channels, window, channels, True
    )
    operator, (x, w, bias, dy) = conv_operator(conv, threads, ("fwbw",)), arrays(conv, seed)
    assert operator.algorithms["convolution"] == "depthwise"
    for name, array in operator.inputs.items():
        array[...] = {"x": x, "w": w, "bias": bias, "dy": dy}[name]
    Plan(operator.stages["fwbw"] * 2, threads).run()
    y = reference.conv2d(x, w, bias, window, channels)
    exact = (y, *reference.conv2d_backward(x, w, dy, window, channels))
    for name, expected in zip(("y", "dx", "dw", "dbias"), exact, strict=True):
        assert_close(operator.outputs[name], expected, scale=1, limit=1e-5)


@pytest.mark.parametrize("threads", [1, 2, 16])
@pytest.mark.parametrize(
    "conv",
    [
        pytest.param(Conv(2, 3, 67, 67, 32, Window((11, 11), (4, 4), (2, 2)), bias=True), id="first layer"),
        pytest.param(Conv(2, 3, 40, 47, 3, Window((24, 31), pad=(2, 0)), bias=True), id="few filters"),
        pytest.param(Conv(5, 3, 140, 140, 40, Window((7, 7))), id="patches of a few images at a time"),
        pytest.param(Conv(2, 3, 70, 70, 3, Window((34, 34), dilation=(2, 2))), id="tiny output"),
        pytest.param(Conv(40, 32, 8, 8, 20, Window((8, 8))), id="filter as large as the input"),
        pytest.param(Conv(60, 32, 8, 8, 32, Window((8, 8), (2, 2), (5, 5))), id="mostly padding"),
        pytest.param(Conv(1, 2, 3, 3, 2, Window((2, 2), (200, 200), (1000, 1000))), id="vast padding"),
        pytest.param(
            Conv(1, 2, 3, 3, 2, Window((2, 2), (200, 200), (1000, 1000)), 2), id="vast padding in groups"
        ),
        pytest.param(Conv(2, 24, 19, 23, 24, Window((3, 3), pad=(1, 1)), 24, True), id="depthwise"),
        pytest.param(Conv(3, 300, 9, 9, 270, Window((1, 1)), bias=True), id="wide"),
        pytest.param(Conv(2, 300, 1, 2, 270, Window((1, 1)), bias=True), id="few pixels"),
    ],
)
def test_plans_for_any_number_of_threads_can_be_run_again(conv, threads):
    operator = conv_operator(conv, threads, ("fwbw",))
    plan = Plan(operator.stages["fwbw"], threads)
    for seed in (0, 1):
        x, w, bias, dy = arrays(conv, seed)
        for name, array in operator.inputs.items():
            array[...] = {"x": x, "w": w, "bias": bias, "dy": dy}[name]
        plan.run()
    y = reference.conv2d(x, w, bias if conv.bias else None, conv.window, conv.groups)
    exact = (y, *reference.conv2d_backward(x, w, dy, conv.window, conv.groups))
    for name, expected in zip(("y", "dx", "dw", "dbias"), exact, strict=True):
        assert_close(operator.outputs[name], expected)


@pytest.mark.parametrize(
    ("conv", "name", "algorithm"),
    [
        (Conv(2, 3, 64, 64, 2, Window((26, 26))), "fw", "bands"),
        (Conv(2, 2, 64, 64, 2, Window((26, 26))), "bw", "bands"),
        (Conv(2, 128, 9, 9, 128, Window((3, 3)), 64), "fwbw", "lanes over the groups"),
        (Conv(2, 3, 70, 70, 3, Window((34, 34), dilation=(2, 2))), "bw", "patches"),
    ],
)
def test_few_channels_do_not_leave_the_lanes_idle(conv, name, algorithm):
    assert algorithm in conv_operator(conv, 2, (name,)).algorithms["convolution"]


@pytest.mark.parametrize("groups", [1, 32])
def test_vast_padding_takes_no_memory(groups):
    conv = Conv(1, 32, 3, 3, 32, Window((2, 2), (400, 400), (2000, 2000)), groups)
    tracemalloc.start()
    conv_operator(conv, 2, ("fwbw",))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 50e6  # the padded map would take 2 GB


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("channels", [2, 64])
def test_a_value_that_is_not_finite_reaches_only_its_windows(bad, channels):
    conv = Conv(2, channels, 24, 24, channels, Window((3, 3)))
    x, w, _, dy = arrays(conv)
    x[1, 0, 9, 9] = dy[0, 1, 4, 13] = bad
    with np.errstate(invalid="ignore"):
        exact = (reference.conv2d(x, w, None, conv.window), *reference.conv2d_backward(x, w, dy, conv.window))
    for actual, expected in zip((cpu.conv2d(x, w), *cpu.conv2d_backward(x, w, dy)), exact, strict=True):
        np.testing.assert_array_equal(np.isfinite(actual), np.isfinite(expected))


@pytest.mark.parametrize(("n", "c", "h", "k"), [(0, 2, 4, 3), (2, 0, 4, 3), (2, 2, 0, 3), (2, 2, 4, 0)])
def test_empty_axes_give_empty_sums(n, c, h, k):
    conv = Conv(n, c, h, 5, k, Window((2, 2), pad=(1, 1)))
    x, w, bias, dy = arrays(conv)
    np.testing.assert_array_equal(cpu.conv2d(x, w, bias, pad=1), np.zeros_like(dy) + bias[:, None, None])
    dx, dw, dbias = cpu.conv2d_backward(x, w, dy, pad=1)
    assert (dx.shape, dw.shape, dx.any(), dw.any()) == (x.shape, w.shape, False, False)
    assert_close(dbias, dy.sum(axis=(0, 2, 3), dtype=np.float64), scale=1)
