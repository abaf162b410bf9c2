"""Offers the kernels as functions of NumPy arrays. Each call checks its arguments, plans, and runs."""

from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import arguments
from ..arguments import PerAxis
from ..problems import Conv, Pass, ReduceFn
from .layers import reduction
from .layers.attention import attention as plan_attention
from .layers.layer_norm import layer_norm as plan_layer_norm
from .layers.softmax import softmax as plan_softmax
from .matmul import strided
from .matmul.binary import pack_flags, signed_product
from .operators import conv_operator
from .runtime.memory import Array, Workspace, empty, steps
from .runtime.plan import Plan, Stage, allowed_threads
from .runtime.sink import Sink


def gemm(a: Array, b: Array, *, alpha: float = 1.0, beta: float = 0.0, out: Array | None = None) -> Array:
    """Returns alpha × a(m, k) b(k, n) + beta × out. Pass a transposed operand as a view: `gemm(a.T, b)`.

    The result is written to `out` if that is given. With beta = 0, what `out` held is ignored, even NaN.
    Without `out`, beta is ignored.
    """
    problem = arguments.gemm_problem(a, b, out)
    scale, beta = np.full(1, float(alpha), np.float32), float(beta)
    a, b, space = _readable("a", a), _readable("b", b), Workspace(allowed_threads())
    c = _destination(out, (problem.m, problem.n), a, b)
    _run(space, strided.gemm(space, a, b, Sink(c, scale, 0.0 if out is None else beta)))
    return _delivered(c, out)


def gemm_bin(flags: NDArray[Any], b: Array, *, out: Array | None = None) -> Array:
    """Returns s(m, k) b(k, n), plus `out` if given. s is +1 for a nonzero flag, and −1 for zero."""
    problem = arguments.gemm_bin_problem(flags, b, out)
    bits, b, space = pack_flags(_readable("flags", flags)), _readable("b", b), Workspace(allowed_threads())
    c = _destination(out, (problem.m, problem.n), b)
    _run(space, signed_product(space, bits, b, Sink(c, beta=float(out is not None))))
    return _delivered(c, out)


def conv2d(
    x: Array,
    w: Array,
    bias: Array | None = None,
    *,
    pad: PerAxis = 0,
    stride: PerAxis = 1,
    dilation: PerAxis = 1,
    groups: int = 1,
) -> Array:
    """Returns the cross-correlation of x(n, c, h, w) with w(k, c / groups, r, s), plus bias(k)."""
    conv = arguments.conv_problem(x, w, bias, pad, stride, dilation, groups)
    if not (x.size and w.size):
        y = np.zeros(conv.y_shape, np.float32)
        return y if bias is None else y + _readable("bias", bias)[:, None, None]
    return _convolve(conv, "fw", {"x": x, "w": w} | ({} if bias is None else {"bias": bias}))["y"]


def conv2d_backward(
    x: Array,
    w: Array,
    dy: Array,
    *,
    pad: PerAxis = 0,
    stride: PerAxis = 1,
    dilation: PerAxis = 1,
    groups: int = 1,
) -> tuple[Array, Array, Array]:
    """Returns the gradients (dx, dw, dbias) of `conv2d`, given the gradient dy of its result."""
    conv = arguments.conv_problem(x, w, None, pad, stride, dilation, groups)
    arguments.expect_shape("dy", dy, conv.y_shape)
    if not (x.size and w.size):
        by_channel = np.moveaxis(_readable("dy", dy), 1, 0).reshape(conv.k, conv.n * prod(conv.y_shape[2:]))
        return np.zeros(x.shape, np.float32), np.zeros(w.shape, np.float32), reduce(by_channel, 1)
    gradients = _convolve(conv, "bw", {"x": x, "w": w, "dy": dy})
    return gradients["dx"], gradients["dw"], gradients["dbias"]


def reduce(a: Array, axis: int, fn: ReduceFn = "sum") -> Array:
    """Returns the sum, mean, max or min along one axis. NaN and empty axes are treated as in NumPy."""
    problem = arguments.reduce_problem(a, axis, fn)
    a = _readable("a", a)
    if a.flags.f_contiguous and not a.flags.c_contiguous:
        return reduce(a.T, a.ndim - 1 - problem.axis, fn).T
    out, space = empty(problem.out_shape), Workspace(allowed_threads())
    _run(space, reduction.reduce(space, np.ascontiguousarray(a).reshape(problem.extents), out, fn))
    return out


def softmax(x: Array, axis: int = -1) -> Array:
    """Returns exp(x − max) / Σ exp(x − max) along one axis. NaN and infinity act as in that formula."""
    problem = arguments.softmax_problem(x, axis)
    x = _readable("x", x)
    if x.flags.f_contiguous and not x.flags.c_contiguous:
        return softmax(x.T, x.ndim - 1 - problem.axis).T
    x, y, space = np.ascontiguousarray(x), empty(problem.shape), Workspace(allowed_threads())
    _run(space, plan_softmax(space, x.reshape(problem.extents), y.reshape(problem.extents)))
    return y


def layer_norm(x: Array, weight: Array, bias: Array, eps: float = 1e-5) -> Array:
    """Returns (x − mean) / √(variance + eps) × weight + bias, along the last axis."""
    problem = arguments.layer_norm_problem(x, weight, bias, eps)
    x, weight, bias = (_packed(*each) for each in (("x", x), ("weight", weight), ("bias", bias)))
    y, space = empty(problem.shape), Workspace(allowed_threads())
    rows = x.reshape(problem.extents), y.reshape(problem.extents)
    _run(space, plan_layer_norm(space, *rows, weight, bias, problem.eps))
    return y


def attention(q: Array, k: Array, v: Array, *, causal: bool = False) -> Array:
    """Returns softmax(q kᵀ / √dim) v, for arrays (n, heads, seq, dim).

    With `causal`, query i sees keys 0 to i. k and v may have another `seq` than q.
    """
    problem = arguments.attention_problem(q, k, v, causal)
    q, k, v = (_packed(*each) for each in (("q", q), ("k", k), ("v", v)))
    out, space = empty(q.shape), Workspace(allowed_threads())
    _run(space, plan_attention(space, q, k, v, out, causal=problem.causal))
    return out


def _packed(name: str, array: Array) -> Array:
    return np.ascontiguousarray(_readable(name, array))


def _run(space: Workspace, stages: list[Stage]) -> None:
    Plan(stages, space.threads).run()


def _convolve(conv: Conv, name: Pass, inputs: dict[str, Array]) -> dict[str, Array]:
    inputs = {key: _readable(key, array) for key, array in inputs.items()}
    finite = all(np.isfinite(array).all() for array in inputs.values())
    threads = allowed_threads()
    operator = conv_operator(conv, threads, (name,), plain=not finite)
    for key, array in inputs.items():
        operator.inputs[key][...] = array
    Plan(operator.stages[name], threads).run()
    return {key: np.ascontiguousarray(array) for key, array in operator.outputs.items()}


def _readable(name: str, array: NDArray[Any]) -> NDArray[Any]:
    """Returns the array, or an aligned copy if it is not aligned, since kernels count addresses in floats."""
    if not isinstance(array, np.ndarray):
        raise TypeError(f"{name} must be a NumPy array, not {type(array).__name__}")
    return np.asarray(array) if array.flags.aligned else np.array(array)


def _destination(out: Array | None, shape: tuple[int, int], *inputs: Array) -> Array:
    """Returns `out` if a kernel can write to it while reading the inputs, or else a new array or a copy."""
    if out is None:
        return empty(shape)
    readable = _readable("out", out)
    if not out.flags.writeable:
        raise ValueError("out is read-only")
    row_step, column_step = steps(readable)
    plain_rows = column_step == 1 and abs(row_step) >= shape[1]
    if plain_rows and not any(np.may_share_memory(readable, each) for each in inputs):
        return readable
    return np.array(readable, order="C")


def _delivered(result: Array, out: Array | None) -> Array:
    """Returns `out`, after copying the result there if it was computed elsewhere, or else the result."""
    if out is None:
        return result
    if not np.may_share_memory(result, out):
        out[...] = result
    return out
