import numpy as np
import pytest
from benchbook.kernels import cpu, reference
from benchbook.kernels.cpu import winograd
from benchbook.kernels.cpu.memory import Workspace
from benchbook.kernels.cpu.operators import conv_operator
from benchbook.kernels.cpu.plan import Plan
from benchbook.kernels.cpu.sink import Sink
from benchbook.kernels.problems import Conv, Window
from cpu_checks import assert_close, examples, normal, seeds
from hypothesis import given
from hypothesis import strategies as st

VARIANTS = [(4, 3), (6, 3), (4, 5), (2, 7)]


def nhwc(array, spare_channels=0):
    """As a slice of a wider buffer, whose other channels must be neither read nor written."""
    n, c, h, w = array.shape
    buffer = np.full((n, h, w, c + spare_channels), np.nan, np.float32)
    buffer[..., :c] = array.transpose(0, 2, 3, 1)
    return buffer[..., :c]


def check_fused_step(conv, m, seed):
    """y with bias and ReLU, dx masked and accumulated, and the weights updated in place."""
    x, w, bias, dy, earlier = normal(seed, conv.x_shape, conv.w_shape, (conv.k,), conv.y_shape, conv.x_shape)
    algorithm = winograd.Winograd(Workspace(2), conv, m, conv.window.kernel[0])
    maps, filters, y, dx = nhwc(x), w.transpose(2, 3, 1, 0).copy(), nhwc(dy, 3), nhwc(earlier)
    update = Sink(filters, np.full(1, -0.5, np.float32), beta=1)
    stages = algorithm.forward(maps, filters, Sink(y, bias=bias, relu=True))
    stages += algorithm.backward(maps, filters, nhwc(dy, 5), Sink(dx, beta=1, mask=maps), update)
    Plan(stages, 2).run()

    exact_dx, exact_dw, _ = reference.conv2d_backward(x, w, dy, conv.window)
    scale = np.sqrt(w[0].size)
    assert_close(y, nhwc(np.maximum(reference.conv2d(x, w, bias, conv.window), 0)), scale=scale)
    assert_close(dx, nhwc(earlier + exact_dx * (x > 0)), scale=np.sqrt(w[:, 0].size))
    assert_close(filters, (w - 0.5 * exact_dw).transpose(2, 3, 1, 0), scale=np.sqrt(dy[:, 0].size))
    assert np.isnan(y.base[..., conv.k :]).all()


@pytest.mark.parametrize(("m", "r"), VARIANTS)
@examples(25)
@given(st.data(), seeds)
def test_any_size_padding_and_channels(m, r, data, seed):
    pad = data.draw(st.tuples(st.integers(0, r), st.integers(0, r)))
    h, w = (max(r - 2 * each, 1) + data.draw(st.integers(0, 15)) for each in pad)
    c, k = (data.draw(st.sampled_from([3, 16, 21, 70])) for _ in range(2))
    check_fused_step(Conv(data.draw(st.integers(1, 3)), c, h, w, k, Window((r, r), pad=pad)), m, seed)


@pytest.mark.parametrize(
    "conv",
    [
        pytest.param(Conv(9, 20, 33, 35, 24, Window((3, 3), pad=(1, 1))), id="chunks of tiles"),
        pytest.param(Conv(2, 150, 7, 9, 140, Window((3, 3), pad=(1, 1))), id="slabs of filters"),
    ],
)
def test_work_that_outgrows_the_cache(conv, monkeypatch):
    monkeypatch.setattr(winograd, "_CACHED", 1 << 14)
    check_fused_step(conv, 4, 0)


def test_it_is_chosen_where_it_saves_work_and_applies():
    def chosen(c, window, groups=1):
        return conv_operator(Conv(4, c, 30, 30, 128, window, groups), 2, ("fwbw",)).algorithms["convolution"]

    assert "Winograd" in chosen(128, Window((3, 3)))
    assert "Winograd" in chosen(64, Window((5, 5), pad=(2, 2)))
    assert "Winograd" not in chosen(128, Window((3, 3)), groups=2)
    for window in Window((3, 3), (2, 2)), Window((3, 5)), Window((3, 3), dilation=(2, 2)), Window((1, 1)):
        assert "Winograd" not in chosen(128, window)


@pytest.mark.parametrize("r", [3, 5, 7])
def test_the_library_stays_accurate_on_a_large_layer(r):
    conv = Conv(3, 96, 30, 30, 80, Window((r, r), pad=(1, 1)))
    x, w, dy = normal(0, conv.x_shape, conv.w_shape, conv.y_shape)
    exact = (reference.conv2d(x, w, None, conv.window), *reference.conv2d_backward(x, w, dy, conv.window))
    results = (cpu.conv2d(x, w, pad=1), *cpu.conv2d_backward(x, w, dy, pad=1))
    for actual, expected in zip(results, exact, strict=True):
        assert np.linalg.norm(actual - expected) <= 1e-5 * np.linalg.norm(expected)
