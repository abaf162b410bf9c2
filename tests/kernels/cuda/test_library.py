"""The public functions, on NumPy arrays and on device arrays."""

from dataclasses import replace

import numpy as np
import pytest
from benchbook.kernels import cuda, reference
from benchbook.kernels.cuda import arrays, library, tuning
from benchbook.kernels.problems import Window

pytestmark = pytest.mark.usefixtures("device")


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def assert_close(result, exact):
    assert isinstance(result, np.ndarray) and result.dtype == np.float32
    assert result.shape == exact.shape
    np.testing.assert_allclose(result, exact, rtol=1e-4, atol=1e-4)


def fetched(array):
    assert isinstance(array, cuda.DeviceArray) and array.__cuda_array_interface__["strides"] is None
    return array.copy_to_host()


class Foreign:
    """Another library's array: a view of a copy of `base` on the device, known only by the interface."""

    def __init__(self, driver, base, view=lambda whole: whole, read_only=False):
        self.whole, part = arrays.dense(driver, base.shape), view(base)
        if base.size:
            driver.upload(self.whole.address, base)
        self.__cuda_array_interface__ = {
            "version": 3,
            "shape": part.shape,
            "typestr": part.dtype.str,
            "strides": None if part.flags.c_contiguous else part.strides,
            "data": (self.whole.address + part.ctypes.data - base.ctypes.data, read_only),
        }


VIEWS = {
    "plain": lambda a: a,
    "transposed": lambda a: a.T,
    "stepped": lambda a: a[::2, 1::2],
    "reversed": lambda a: a[::-1, ::-1],
    "unaligned": lambda a: a.ravel()[1:145].reshape(12, 12),
    "broadcast": lambda a: np.broadcast_to(a[0], a.shape),
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_gemm_takes_any_view(device, view):
    a, b = normal(16, 16), normal(16, 16) ** 2
    exact = reference.gemm(view(a), view(b))
    assert_close(fetched(cuda.gemm(Foreign(device, a, view), Foreign(device, b, view))), exact)
    a.flags.writeable = False
    assert_close(cuda.gemm(view(a), view(b)), exact)


def test_gemm_scales_and_adds_to_out():
    a, b, whole = normal(17, 10), normal(10, 9), normal(17, 18)
    exact, out = whole.astype(np.float64), whole[:, ::2]
    exact[:, ::2] = -2 * reference.gemm(a, b) + 0.5 * out
    assert cuda.gemm(a, b, alpha=-2, beta=0.5, out=out) is out
    assert_close(whole, exact)


@pytest.mark.parametrize("view", ["plain", "transposed", "stepped"])
def test_gemm_writes_only_the_view_that_is_out(device, view):
    view, whole = VIEWS[view], normal(16, 16)
    a = normal(*view(whole).shape)
    out, exact = Foreign(device, whole, view), whole.astype(np.float64)
    view(exact)[...] = reference.gemm(a, a) + 3 * view(whole)
    assert cuda.gemm(a, a, beta=3, out=out) is out
    assert_close(out.whole.copy_to_host(), exact)


def test_gemm_ignores_what_out_held_when_beta_is_zero(device):
    a, out = normal(8, 8), Foreign(device, np.full((8, 8), np.nan, np.float32))
    cuda.gemm(a, a, out=out)
    assert_close(out.whole.copy_to_host(), reference.gemm(a, a))


def test_out_may_be_an_input(device):
    a = normal(132, 132) / 8
    both = Foreign(device, a)
    cuda.gemm(both, both, out=both)
    assert_close(both.whole.copy_to_host(), reference.gemm(a, a))


def test_a_read_only_out_is_refused(device):
    a, frozen = normal(4, 4), normal(4, 4)
    frozen.flags.writeable = False
    for out in (frozen, Foreign(device, a, read_only=True)):
        with pytest.raises(ValueError, match="out is read-only"):
            cuda.gemm(a, a, out=out)


@pytest.mark.parametrize("dtype", [bool, np.int8, np.float32])
def test_gemm_bin_counts_any_nonzero_flag_and_adds_to_out(dtype):
    flags, b, out = np.round(normal(37, 11)).astype(dtype), normal(11, 6), normal(37, 6)
    product = reference.gemm_bin(flags, b)
    exact = out + product
    assert_close(cuda.gemm_bin(flags, b), product)
    assert_close(cuda.gemm_bin(flags, b, out=out), exact)


def test_gemm_bin_takes_flags_on_the_device(device):
    flags, b = np.round(normal(12, 36)), normal(12, 8)
    assert_close(
        fetched(cuda.gemm_bin(Foreign(device, flags, np.transpose), b)), reference.gemm_bin(flags.T, b)
    )


@pytest.mark.parametrize("on_device", [False, True])
def test_convolution_with_unequal_axes_and_groups(device, on_device):
    x, w, bias = normal(2, 6, 9, 11), normal(4, 3, 3, 2), normal(4)
    options = {"pad": (2, 0), "stride": (1, 3), "dilation": (2, 1), "groups": 2}
    window = Window((3, 2), options["stride"], options["pad"], options["dilation"])
    exact = reference.conv2d(x, w, bias, window, 2)
    dy = normal(*exact.shape)
    give, take = (lambda a: Foreign(device, a), fetched) if on_device else (np.asarray, np.asarray)
    assert_close(take(cuda.conv2d(give(x), give(w), give(bias), **options)), exact)
    gradients = cuda.conv2d_backward(give(x), give(w), give(dy), **options)
    for result, exact in zip(gradients, reference.conv2d_backward(x, w, dy, window, 2), strict=True):
        assert_close(take(result), exact)


@pytest.mark.parametrize("on_device", [False, True])
def test_a_nan_reaches_only_the_outputs_whose_window_holds_it(device, monkeypatch, on_device):
    def prefer_winograd(task, candidates):
        return max(candidates, key=lambda name: "winograd" in name)

    monkeypatch.setattr(library, "tuned", lambda gpu, plan: tuning.tuned(gpu, plan, prefer_winograd))
    x, w = normal(1, 8, 8, 8), normal(8, 8, 3, 3)
    x[0, 3, 1, 1] = np.nan
    y = fetched(cuda.conv2d(Foreign(device, x), w)) if on_device else cuda.conv2d(x, w)
    assert_close(y, reference.conv2d(x, w, None, Window((3, 3))))


@pytest.mark.parametrize("fn", ["sum", "mean", "max", "min"])
@pytest.mark.parametrize("axis", [0, -1])
def test_reduce_treats_nan_and_infinity_as_numpy_does(fn, axis):
    a = normal(9, 40)
    a[0, 0] = a[8, 39] = a[4, 17] = np.nan
    a[2, 5], a[3, 6], a[2, 6] = np.inf, -np.inf, np.inf
    with np.errstate(invalid="ignore"):
        assert_close(cuda.reduce(a, axis, fn), reference.reduce(a, axis, fn))


def test_reduce_of_a_vector_and_of_a_permuted_array_of_many_axes(device):
    assert_close(cuda.reduce(normal(1), 0, "min"), normal(1).reshape(()))
    a = normal(2, 3, 2, 2, 3, 2)
    assert_close(fetched(cuda.reduce(Foreign(device, a, np.transpose), 1)), reference.reduce(a.T, 1))


def test_a_result_can_be_the_next_argument(device):
    a = normal(8, 12)
    assert_close(fetched(cuda.reduce(cuda.gemm(Foreign(device, a), a.T), 0)), reference.gemm(a, a.T).sum(0))


def test_empty_axes(device):
    assert_close(cuda.gemm(normal(3, 0), normal(0, 2)), np.zeros((3, 2)))
    assert_close(cuda.gemm(normal(3, 0), normal(0, 2), beta=2, out=normal(3, 2)), 2 * normal(3, 2))
    assert_close(cuda.gemm_bin(normal(0, 4), normal(4, 2)), np.zeros((0, 2)))
    assert_close(fetched(cuda.reduce(Foreign(device, normal(0, 3)), 0)), np.zeros(3))
    assert_close(cuda.reduce(normal(0, 3), 0, "mean"), np.full(3, np.nan))
    assert_close(cuda.reduce(normal(0, 3), 1, "max"), np.zeros(0))
    x, w, dy = normal(2, 0, 3, 3), normal(5, 0, 2, 2), normal(2, 5, 2, 2)
    assert_close(cuda.conv2d(x, w, normal(5)), np.zeros(dy.shape) + normal(5)[:, None, None])
    assert_close(cuda.conv2d_backward(x, w, dy)[2], dy.sum(axis=(0, 2, 3)))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: cuda.gemm(normal(2, 3), normal(4, 2)), ValueError, "3 columns, but b has 4 rows"),
        (lambda: cuda.gemm(np.ones((2, 2)), normal(2, 2)), TypeError, "a must be float32"),
        (lambda: cuda.gemm([[1.0]], normal(1, 1)), TypeError, "a must be a NumPy array or a device array"),
        (lambda: cuda.conv2d(normal(1, 1, 2, 2), normal(1, 1, 3, 3)), ValueError, "would be empty"),
        (lambda: cuda.conv2d_backward(*[normal(1, 1, 2, 2)] * 3), ValueError, "dy must have shape"),
        (lambda: cuda.reduce(normal(0, 2), 0, "max"), ValueError, "has no max"),
        (lambda: cuda.reduce(np.broadcast_to(normal(1), (2**16, 2**16)), 0), cuda.TooLarge, "32-bit"),
    ],
)
def test_bad_arguments_are_refused(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_a_device_array_of_another_dtype_is_refused(device):
    with pytest.raises(TypeError, match="a must be float32, not int32"):
        cuda.reduce(Foreign(device, normal(4, 4), lambda a: a.view(np.int32)), 0)


def test_too_old_a_gpu_is_named(device, monkeypatch):
    monkeypatch.setattr(device, "device", replace(device.device, capability=(5, 2)))
    with pytest.raises(cuda.OldGpu, match="too old: it is sm_52"):
        cuda.reduce(normal(4), 0)
