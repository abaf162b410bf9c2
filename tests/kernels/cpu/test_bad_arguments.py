import numpy as np
import pytest
from benchbook.kernels import cpu


def ones(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


X, W = ones(1, 4, 8, 8), ones(6, 4, 3, 3)
READ_ONLY = np.frombuffer(bytes(16), np.float32).reshape(2, 2)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: cpu.gemm(ones(2, 3), ones(4, 2)), ValueError, "3 columns, but b has 4 rows"),
        (lambda: cpu.gemm(ones(3), ones(3, 2)), ValueError, "a must have 2 dimensions"),
        (lambda: cpu.gemm(ones(2, 2, dtype=float), ones(2, 2)), TypeError, "a must be float32"),
        (lambda: cpu.gemm(ones(2, 2), ones(2, 2, dtype=">f4")), TypeError, "b must be float32"),
        (lambda: cpu.gemm([[1.0]], ones(1, 1)), TypeError, "a must be an array"),
        (lambda: cpu.gemm(ones(2, 2), ones(2, 2), out=ones(2, 3)), ValueError, "out must have shape"),
        (lambda: cpu.gemm(ones(2, 2), ones(2, 2), out=READ_ONLY), ValueError, "out is read-only"),
        (lambda: cpu.gemm_bin(ones(2, 3, dtype=bool), ones(2, 2)), ValueError, "flags has 3 columns"),
        (lambda: cpu.gemm_bin(ones(2, 2, dtype=complex), ones(2, 2)), TypeError, "flags must be"),
        (lambda: cpu.gemm_bin(ones(2, 2), ones(2, 2), out=READ_ONLY), ValueError, "out is read-only"),
        (lambda: cpu.conv2d(X, ones(6, 3, 3, 3)), ValueError, "x has 4 channels"),
        (lambda: cpu.conv2d(X, W, ones(5)), ValueError, "bias must have shape"),
        (lambda: cpu.conv2d(X, W, dilation=4), ValueError, "output would be empty"),
        (lambda: cpu.conv2d(X, W, stride=0), ValueError, "stride must be at least 1"),
        (lambda: cpu.conv2d(X, W, pad=(1, -1)), ValueError, "pad must be at least 0"),
        (lambda: cpu.conv2d(X, W, pad=0.5), TypeError, "pad must be an integer"),
        (lambda: cpu.conv2d(X, W, groups=4), ValueError, "must divide"),
        (lambda: cpu.conv2d_backward(X, W, ones(1, 6, 8, 8)), ValueError, "dy must have shape"),
        (lambda: cpu.reduce(ones(2, 2), 2), ValueError, "axis 2 is out of bounds"),
        (lambda: cpu.reduce(ones(2, 2), 0, "median"), ValueError, "fn must be one of"),
        (lambda: cpu.reduce(ones(2, 2, dtype=int), 0), TypeError, "a must be float32"),
        (lambda: cpu.softmax(ones(2, 2), -3), ValueError, "axis -3 is out of bounds"),
        (lambda: cpu.softmax(ones()), ValueError, "axis -1 is out of bounds"),
        (lambda: cpu.softmax(ones(2, 2), 0.5), TypeError, "axis must be an integer"),
        (lambda: cpu.softmax(ones(2, dtype=float)), TypeError, "x must be float32"),
        (lambda: cpu.softmax([1.0]), TypeError, "x must be an array"),
    ],
)
def test_is_refused_with_the_cause(call, error, message):
    with pytest.raises(error, match=message):
        call()
