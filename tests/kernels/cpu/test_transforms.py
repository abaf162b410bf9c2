from dataclasses import replace

import numpy as np
import pytest
from benchbook.kernels import cpu, reference
from benchbook.kernels.cpu.conv import fourier, winograd
from benchbook.kernels.cpu.conv.convolution import Convolution
from benchbook.kernels.cpu.conv.transform_cost import Cut
from benchbook.kernels.cpu.operators import conv_operator
from benchbook.kernels.cpu.runtime.memory import Workspace
from benchbook.kernels.cpu.runtime.plan import Plan
from benchbook.kernels.cpu.runtime.sink import Sink
from benchbook.kernels.cpu.simd.target import LANES
from benchbook.kernels.problems import Conv, Window
from cpu_checks import assert_close, examples, fenced, normal, seeds
from hypothesis import given
from hypothesis import strategies as st

WINOGRAD = [basis for r in range(1, 12) for basis in winograd.bases((r, r))]
SIZES = [basis.n for basis in fourier.bases((2, 2))]
channels = st.sampled_from([3, 16, 21, 70])
cuts = st.builds(
    Cut,
    st.just(0),
    st.integers(1, 3),
    st.integers(1, 3),
    st.integers(1, 13),
    st.sampled_from(["inline", "shared"]),
)


def nhwc(array, spare_channels=0):
    """Returns the array in NHWC as a slice of a wider buffer, whose other channels must not be touched."""
    n, c, h, w = array.shape
    buffer = np.full((n, h, w, c + spare_channels), np.nan, np.float32)
    buffer[..., :c] = array.transpose(0, 2, 3, 1)
    return buffer[..., :c]


class Forced(Convolution):
    def __init__(self, conv, name, cut):
        super().__init__(Workspace(2), conv)
        self.name, self.cut = name, cut

    def _best(self, **options):
        (method,) = [each for each in self.methods(**options) if each.basis.name == self.name]
        return method._replace(cut=self.cut)


def check_fused_step(conv, name, cut, seed):
    """Checks y with a bias and a ReLU, dx masked and accumulated, and the parameters updated in place."""
    x, w, bias, dy, earlier = normal(seed, conv.x_shape, conv.w_shape, (conv.k,), conv.y_shape, conv.x_shape)
    maps, filters = (fenced(each, at_end=seed % 2) for each in (nhwc(x), w.transpose(2, 3, 1, 0)))
    y, dx, biases, rate = nhwc(dy, 3), nhwc(earlier), bias.copy(), np.full(1, -0.5, np.float32)
    algorithm, updates = Forced(conv, name, cut), (Sink(filters, rate, beta=1), Sink(biases, rate, beta=1))
    stages = algorithm.forward(maps, filters, Sink(y, bias=biases, low=0))
    stages += algorithm.backward(maps, filters, nhwc(dy, 5), Sink(dx, beta=1, mask=maps), *updates)
    Plan(stages, 2).run()

    exact_dx, exact_dw, exact_dbias = reference.conv2d_backward(x, w, dy, conv.window)
    exact_y, pixels = np.maximum(reference.conv2d(x, w, bias, conv.window), 0), dy[:, 0].size
    assert_close(y, nhwc(exact_y), scale=np.sqrt(w[0].size))
    assert_close(dx, nhwc(earlier + exact_dx * (x > 0)), scale=np.sqrt(w[:, 0].size))
    assert_close(filters, (w - 0.5 * exact_dw).transpose(2, 3, 1, 0), scale=np.sqrt(pixels))
    assert_close(biases, bias - 0.5 * exact_dbias, scale=np.sqrt(pixels))
    assert np.isnan(y.base[..., conv.k :]).all()


def draw_conv(data, taps, most):
    """Draws a convolution whose filter has `taps` taps, after any stride is turned into phases."""
    stride = data.draw(st.sampled_from([(1, 1), (1, 1), (2, 2), (1, 3)]))
    kernel = tuple(
        each * step - data.draw(st.integers(0, step - 1)) for each, step in zip(taps, stride, strict=True)
    )
    pad = tuple(data.draw(st.integers(0, each)) for each in kernel)
    h, w = (
        max(each - 2 * side, 1) + data.draw(st.integers(0, most))
        for each, side in zip(kernel, pad, strict=True)
    )
    c, k = data.draw(channels), data.draw(channels)
    return Conv(data.draw(st.integers(1, 3)), c, h, w, k, Window(kernel, stride, pad))


@pytest.mark.parametrize("basis", WINOGRAD, ids=lambda basis: basis.name)
@examples(15)
@given(st.data(), cuts, seeds)
def test_winograd_at_any_size_padding_stride_and_cut(basis, data, cut, seed):
    check_fused_step(draw_conv(data, (basis.r, basis.r), 15), basis.name, cut, seed)


@pytest.mark.parametrize("basis", winograd.strided_bases((3, 3), (2, 2)), ids=lambda basis: basis.name)
@examples(25)
@given(st.data(), cuts, st.booleans(), seeds)
def test_winograd_at_stride_two_for_any_size_padding_and_cut(basis, data, cut, prepared, seed):
    pad, size = (data.draw(st.tuples(each, each)) for each in (st.integers(0, 3), st.integers(3, 25)))
    conv = Conv(2, data.draw(channels), *size, data.draw(channels), Window((3, 3), (2, 2), pad))
    x, w, bias, earlier = normal(seed, conv.x_shape, conv.w_shape, (conv.k,), conv.y_shape)
    maps, filters = (fenced(each, at_end=seed % 2) for each in (nhwc(x), w.transpose(2, 3, 1, 0)))
    algorithm = Forced(conv, basis.name, cut._replace(filters="prepared") if prepared else cut)
    y = nhwc(earlier, 3)
    stages = algorithm.forward(maps, filters, Sink(y, beta=1, bias=bias))
    Plan(algorithm._space.preparation + stages, 2).run()
    exact = earlier + reference.conv2d(x, w, bias, conv.window)
    assert_close(y, nhwc(exact), scale=np.sqrt(w[0].size), limit=2e-5)
    assert np.isnan(y.base[..., conv.k :]).all()


@pytest.mark.parametrize("n", SIZES)
@examples(20)
@given(st.data(), cuts, seeds)
def test_fft_at_any_size_padding_stride_and_cut(n, data, cut, seed):
    taps = data.draw(st.tuples(st.integers(1, 7), st.integers(2, 9)))
    check_fused_step(draw_conv(data, taps, n + 2), f"FFT {n}x{n}", cut, seed)


@pytest.mark.parametrize("side", [10, 11, 12])
@pytest.mark.parametrize("pad", [0, 1, 2, 5])
def test_fft_where_one_tile_just_holds_the_map_and_where_it_just_does_not(side, pad):
    check_fused_step(
        Conv(2, 5, side, side, 6, Window((5, 5), pad=(pad, pad))), "FFT 12x12", Cut(0, 1, 1, 6, "inline"), 0
    )


@pytest.mark.parametrize("filters", ["inline", "shared"])
def test_sums_over_many_channels_and_many_chunks(filters):
    check_fused_step(
        Conv(9, 300, 7, 9, 270, Window((3, 3), pad=(1, 1))), "Winograd F(4,3)", Cut(0, 1, 2, 7, filters), 0
    )


@pytest.mark.parametrize(
    ("conv", "algorithm"),
    [
        (Conv(4, 128, 30, 30, 128, Window((3, 3))), "Winograd"),
        (Conv(4, 3, 224, 224, 64, Window((11, 11), (4, 4))), "on the phases of the stride"),
        (Conv(8, 128, 56, 56, 128, Window((3, 3), (2, 2), (1, 1))), "at stride 2"),
        (Conv(32, 64, 32, 32, 64, Window((9, 9))), "FFT"),
        (Conv(32, 3, 64, 64, 64, Window((11, 7))), "FFT"),
        (Conv(4, 128, 30, 30, 128, Window((3, 3)), groups=2), "direct"),
        (Conv(4, 128, 30, 30, 128, Window((3, 3), dilation=(2, 2))), "direct"),
        (Conv(4, 128, 30, 30, 128, Window((1, 1))), "direct"),
        (Conv(1, 256, 3, 3, 256, Window((3, 3))), "direct"),
        # These channels fill too little of a vector to repay a transform.
        (Conv(8, max(LANES // 8, 1), 64, 64, LANES // 2, Window((12, 12))), "direct"),
    ],
)
def test_the_algorithm_that_saves_most_work_is_chosen(conv, algorithm):
    assert algorithm in conv_operator(conv, 2, ("fw",)).algorithms["convolution"]
    assert "direct" in conv_operator(replace(conv, n=1), 2, ("fw",), plain=True).algorithms["convolution"]


@pytest.mark.parametrize("r", [3, 5, 7, 11])
def test_the_library_stays_accurate_on_a_large_layer(r):
    conv = Conv(3, 96, 30, 30, 80, Window((r, r), pad=(1, 1)))
    x, w, dy = normal(0, conv.x_shape, conv.w_shape, conv.y_shape)
    exact = (reference.conv2d(x, w, None, conv.window), *reference.conv2d_backward(x, w, dy, conv.window))
    results = (cpu.conv2d(x, w, pad=1), *cpu.conv2d_backward(x, w, dy, pad=1))
    for actual, expected in zip(results, exact, strict=True):
        assert np.linalg.norm(actual - expected) <= 1e-5 * np.linalg.norm(expected)
