"""Checks the arguments of the kernel library, so that every device refuses the same calls in the same way."""

import operator
from collections.abc import Sequence
from typing import Any, get_args

import numpy as np

from .problems import (
    Attention,
    Conv,
    Gemm,
    GemmBin,
    LayerNorm,
    Pair,
    Reduce,
    ReduceFn,
    Shape,
    Softmax,
    Window,
)

Array = Any  # This is anything that has a shape and a NumPy dtype, on the host or on a device.
PerAxis = int | Sequence[int]


def float32_shape(name: str, array: Array, ndim: int | None = None) -> Shape:
    shape = _shape(name, array, ndim)
    if array.dtype != np.float32:
        raise TypeError(f"{name} must be float32, not {array.dtype}")
    return shape


def expect_shape(name: str, array: Array, shape: Shape) -> None:
    if float32_shape(name, array) != shape:
        raise ValueError(f"{name} must have shape {shape}, not {tuple(array.shape)}")


def gemm_problem(a: Array, b: Array, out: Array | None) -> Gemm:
    """Returns a problem that has only the sizes. The caller finds any transposes from the strides."""
    return Gemm(*_product_sizes("a", float32_shape("a", a, 2), b, out))


def gemm_bin_problem(flags: Array, b: Array, out: Array | None) -> GemmBin:
    shape = _shape("flags", flags, 2)
    if flags.dtype.kind not in "biuf":
        raise TypeError(f"flags must be booleans or real numbers, not {flags.dtype}")
    return GemmBin(*_product_sizes("flags", shape, b, out))


def conv_problem(
    x: Array, w: Array, bias: Array | None, pad: PerAxis, stride: PerAxis, dilation: PerAxis, groups: int
) -> Conv:
    n, c, h, width = float32_shape("x", x, 4)
    k, per_group, r, s = float32_shape("w", w, 4)
    window = Window((r, s), _pair("stride", stride), _pair("pad", pad), _pair("dilation", dilation))
    problem = Conv(n, c, h, width, k, window, _integer("groups", groups), bias is not None)
    if per_group * problem.groups != c:
        raise ValueError(f"x has {c} channels, but w takes {per_group} in each of {groups} group(s)")
    if bias is not None:
        expect_shape("bias", bias, (k,))
    return problem


def reduce_problem(a: Array, axis: int, fn: ReduceFn) -> Reduce:
    shape = float32_shape("a", a)
    if fn not in get_args(ReduceFn):
        raise ValueError(f"fn must be one of {', '.join(get_args(ReduceFn))}, not {fn!r}")
    axis = np.lib.array_utils.normalize_axis_index(_integer("axis", axis), len(shape))
    if shape[axis] == 0 and fn in ("max", "min"):
        raise ValueError(f"axis {axis} is empty, so it has no {fn}")
    return Reduce(shape, axis, fn)


def softmax_problem(x: Array, axis: int) -> Softmax:
    shape = float32_shape("x", x)
    return Softmax(shape, np.lib.array_utils.normalize_axis_index(_integer("axis", axis), len(shape)))


def layer_norm_problem(x: Array, weight: Array, bias: Array, eps: float) -> LayerNorm:
    if not (shape := float32_shape("x", x)):
        raise ValueError("x must have at least one dimension")
    expect_shape("weight", weight, shape[-1:])
    expect_shape("bias", bias, shape[-1:])
    if not 0 <= float(eps) < np.inf:
        raise ValueError(f"eps must be finite and not negative, not {eps!r}")
    return LayerNorm(shape, float(eps))


def attention_problem(q: Array, k: Array, v: Array, causal: bool) -> Attention:
    """Returns a problem that has only the sizes of q. The keys and values may be of another length."""
    n, heads, queries, dim = float32_shape("q", q, 4)
    keys = float32_shape("k", k, 4)[2]
    expect_shape("k", k, (n, heads, keys, dim))
    expect_shape("v", v, (n, heads, keys, dim))
    if queries and not keys:
        raise ValueError("k has no keys to attend to")
    return Attention(n, heads, queries, dim, bool(causal))


def _shape(name: str, array: Array, ndim: int | None) -> Shape:
    if not (hasattr(array, "shape") and isinstance(getattr(array, "dtype", None), np.dtype)):
        raise TypeError(f"{name} must be an array, not {type(array).__name__}")
    if ndim is not None and len(array.shape) != ndim:
        raise ValueError(f"{name} must have {ndim} dimensions, not shape {tuple(array.shape)}")
    return tuple(array.shape)


def _product_sizes(name: str, left: Shape, b: Array, out: Array | None) -> tuple[int, int, int]:
    m, k = left
    rows, n = float32_shape("b", b, 2)
    if rows != k:
        raise ValueError(f"{name} has {k} columns, but b has {rows} rows")
    if out is not None:
        expect_shape("out", out, (m, n))
    return m, n, k


def _integer(name: str, value: Any) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {value!r}") from None


def _pair(name: str, value: Any) -> Pair:
    values = [value, value] if np.ndim(value) == 0 else list(value)
    if len(values) != 2:
        raise ValueError(f"{name} must be one integer or (height, width), not {value!r}")
    return _integer(name, values[0]), _integer(name, values[1])
