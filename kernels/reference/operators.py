"""Operators in float64. Convolutions go image by image and filter row by filter row, to bound memory."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from ..problems import Shape, Window

Array = NDArray[Any]
Exact = NDArray[np.float64]


def gemm(a: Array, b: Array) -> Exact:
    return np.asarray(a, np.float64) @ np.asarray(b, np.float64)


def gemm_bin(flags: Array, b: Array) -> Exact:
    return gemm(np.where(flags != 0, 1.0, -1.0), b)


def reduce(a: Array, axis: int, fn: str = "sum") -> Exact:
    return np.asarray(getattr(np, fn)(np.asarray(a, np.float64), axis=axis))


def row_blocks(w: Array) -> Iterator[tuple[slice, Exact]]:
    """A matrix in float64, a few rows at a time, with their place. All of it at once may take gigabytes."""
    step = max(8, (1 << 19) // w.shape[1])
    for start in range(0, len(w), step):
        yield slice(start, start + step), np.asarray(w[start : start + step], np.float64)


def padded(x: Array, window: Window, fill: float = 0.0) -> Exact:
    widths = [(0, 0)] * (x.ndim - 2) + list(zip(window.pad, window.pad_after, strict=True))
    return np.pad(np.asarray(x, np.float64), widths, constant_values=fill)


def unpadded(x: Exact, window: Window) -> Exact:
    (top, left), (bottom, right) = window.pad, window.pad_after
    return x[..., top : x.shape[-2] - bottom, left : x.shape[-1] - right]


def taps(x: Exact, window: Window) -> Exact:
    """A writable view (..., r, s, oh, ow) of a padded x(..., h, w): what each tap of the window reads."""
    (r, s), (sh, sw), (dh, dw) = window.kernel, window.stride, window.dilation
    spans = ((r - 1) * dh + 1, (s - 1) * dw + 1)
    view = sliding_window_view(x, spans, axis=(-2, -1), writeable=True)
    return np.moveaxis(view[..., ::sh, ::sw, ::dh, ::dw], (-2, -1), (-4, -3))


def conv2d(x: Array, w: Array, bias: Array | None, window: Window, groups: int = 1) -> Exact:
    k, (oh, ow) = len(w), window.output_size(*x.shape[2:])
    rows = _filter_rows(w, groups)
    y = np.zeros((len(x), groups, k // groups, oh * ow))
    for image, out in zip(x, y, strict=True):
        view = taps(padded(image, window), window)
        for r, row in enumerate(rows):
            out += row @ view[:, r].reshape(groups, row.shape[2], oh * ow)
    result = y.reshape(len(x), k, oh, ow)
    if bias is not None:
        result += bias[:, None, None]
    return result


def conv2d_dx(x_shape: Shape, w: Array, dy: Array, window: Window, groups: int = 1) -> Exact:
    k, oh, ow = dy.shape[1:]
    rows = _filter_rows(w, groups)
    dx = padded(np.zeros(x_shape), window)
    for image, gradient in zip(dx, dy, strict=True):
        view = taps(image, window)
        grouped = np.asarray(gradient, np.float64).reshape(groups, k // groups, oh * ow)
        for r, row in enumerate(rows):
            spread = (row.mT @ grouped).reshape(view[:, r].shape)
            for s in range(window.kernel[1]):
                view[:, r, s] += spread[:, s]
    return unpadded(dx, window)


def conv2d_dw(x: Array, dy: Array, window: Window, groups: int = 1) -> Exact:
    (k, oh, ow), (height, width) = dy.shape[1:], window.kernel
    c = x.shape[1] // groups
    rows = np.zeros((height, groups, k // groups, c * width))
    for image, gradient in zip(x, dy, strict=True):
        view = taps(padded(image, window), window)
        grouped = np.asarray(gradient, np.float64).reshape(groups, k // groups, oh * ow)
        for r, row in enumerate(rows):
            row += grouped @ view[:, r].reshape(groups, c * width, oh * ow).mT
    return rows.reshape(height, k, c, width).transpose(1, 2, 0, 3)


def conv2d_backward(
    x: Array, w: Array, dy: Array, window: Window, groups: int = 1
) -> tuple[Exact, Exact, Exact]:
    dbias = np.asarray(dy.sum(axis=(0, 2, 3), dtype=np.float64))
    return conv2d_dx(x.shape, w, dy, window, groups), conv2d_dw(x, dy, window, groups), dbias


def _filter_rows(w: Array, groups: int) -> Exact:
    """w(k, c, r, s) as (r, groups, k / groups, c × s)."""
    k, c, r, s = w.shape
    return np.ascontiguousarray(w.transpose(2, 0, 1, 3), np.float64).reshape(r, groups, k // groups, c * s)
