"""The kernels as functions of arrays. Each call checks its arguments, plans, runs, and waits for the GPU.

If any argument is a device array (`__cuda_array_interface__`), the results are `DeviceArray`s. Otherwise
they are NumPy arrays.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from .. import arguments
from ..arguments import Array, PerAxis
from ..problems import Conv, Pass, ReduceFn, Shape
from . import driver
from .arrays import DeviceArray, adopt, dense
from .launch import WORD
from .operands import VECTOR
from .plans import Plan, Planner, operators
from .plans.plan import Stored
from .rearranging import assign
from .runtime import Memory
from .tuning import tuned


def gemm(a: Array, b: Array, *, alpha: float = 1.0, beta: float = 0.0, out: Array | None = None) -> Array:
    """alpha × a(m, k) b(k, n) + beta × out. A transposed operand is a view: `gemm(a.T, b)`.

    With beta = 0, what `out` held is ignored, NaN included. Without `out`, beta has nothing to scale.
    """
    a, b, c = _arrays(a=a, b=b, out=out)
    problem = arguments.gemm_problem(a, b, c)
    alpha, beta = float(alpha), 0.0 if out is None else float(beta)
    problem = replace(problem, trans_a=_is_transposed(a), trans_b=_is_transposed(b))
    result = _product(
        lambda planner: operators.gemm(planner, problem, alpha, beta), {"a": a, "b": b}, c, beta
    )
    return result if out is None else out


def gemm_bin(flags: Array, b: Array, *, out: Array | None = None) -> Array:
    """s(m, k) b(k, n), where s is +1 for a nonzero flag and −1 for zero. Adds to `out` when it is given."""
    flags, b, c = _arrays(flags=flags, b=b, out=out)
    problem, beta = arguments.gemm_bin_problem(flags, b, c), float(out is not None)
    result = _product(
        lambda planner: operators.gemm_bin(planner, problem, beta), {"flags": flags, "b": b}, c, beta
    )
    return result if out is None else out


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
    """Cross-correlation of x(n, c, h, w) with w(k, c / groups, r, s), plus bias(k)."""
    x, w, bias = _arrays(x=x, w=w, bias=bias)
    conv = arguments.conv_problem(x, w, bias, pad, stride, dilation, groups)
    if not (x.size and w.size):
        return _constant_result(
            conv.y_shape, 0 if bias is None else _on_host(bias)[:, None, None], x, w, bias
        )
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
    """The gradients (dx, dw, dbias) of `conv2d`, given that of its result."""
    x, w, dy = _arrays(x=x, w=w, dy=dy)
    conv = arguments.conv_problem(x, w, None, pad, stride, dilation, groups)
    arguments.expect_shape("dy", dy, conv.y_shape)
    if not (x.size and w.size):
        dbias = _on_host(reduce(reduce(reduce(dy, 3), 2), 0))
        return (
            _constant_result(x.shape, 0, x, w, dy),
            _constant_result(w.shape, 0, x, w, dy),
            _constant_result((conv.k,), dbias, x, w, dy),
        )
    gradients = _convolve(conv, "bw", {"x": x, "w": w, "dy": dy})
    return gradients["dx"], gradients["dw"], gradients["dbias"]


def reduce(a: Array, axis: int, fn: ReduceFn = "sum") -> Array:
    """The sum, mean, max or min along one axis. NaN and empty axes are treated as in NumPy."""
    (a,) = _arrays(a=a)
    problem = arguments.reduce_problem(a, axis, fn)
    if not a.size:
        return _constant_result(problem.out_shape, np.nan if fn == "mean" else 0, a)
    return _run(lambda planner: operators.reduce(planner, problem), {"a": a})["out"]


def softmax(x: Array, axis: int = -1) -> Array:
    """exp(x − max) / Σ exp(x − max) along one axis. NaN and infinity act as in that formula."""
    (x,) = _arrays(x=x)
    problem = arguments.softmax_problem(x, axis)
    return (
        _run(lambda _: operators.softmax(problem), {"x": x})["y"]
        if x.size
        else _constant_result(x.shape, 0, x)
    )


def layer_norm(x: Array, weight: Array, bias: Array, eps: float = 1e-5) -> Array:
    """(x − mean) / √(variance + eps) × weight + bias, along the last axis."""
    x, weight, bias = _arrays(x=x, weight=weight, bias=bias)
    problem = arguments.layer_norm_problem(x, weight, bias, eps)
    if not x.size:
        return _constant_result(x.shape, 0, x, weight, bias)
    return _run(lambda _: operators.layer_norm(problem), {"x": x, "weight": weight, "bias": bias})["y"]


def attention(q: Array, k: Array, v: Array, *, causal: bool = False) -> Array:
    """softmax(q kᵀ / √dim) v, for arrays (n, heads, seq, dim).

    With `causal`, query i sees keys 0 to i. k and v may have another `seq` than q.
    """
    q, k, v = _arrays(q=q, k=k, v=v)
    problem = arguments.attention_problem(q, k, v, causal)
    if not q.size:
        return _constant_result(q.shape, 0, q, k, v)
    return _run(lambda _: operators.attention(problem, k.shape[2]), {"q": q, "k": k, "v": v})["out"]


def _arrays(**given: Array) -> list[Array]:
    """Checks the arguments' types, and wraps device arrays as `DeviceArray`s once their writers are done."""
    arrays = []
    for name, array in given.items():
        if hasattr(array, "__cuda_array_interface__"):
            array = adopt(driver.current(), name, array)
            array.driver.synchronize()
        elif array is not None and not isinstance(array, np.ndarray):
            raise TypeError(f"{name} must be a NumPy array or a device array, not {type(array).__name__}")
        arrays.append(np.asarray(array) if isinstance(array, np.ndarray) else array)
    return arrays


def _on_host(array: Array) -> Array:
    return array.copy_to_host() if isinstance(array, DeviceArray) else array


def _any_on_device(*arrays: Array) -> bool:
    return any(isinstance(array, DeviceArray) for array in arrays)


def _is_transposed(matrix: Array) -> bool:
    return bool(min(matrix.shape) > 1 and matrix.strides[0] == WORD)


def _constant_result(shape: Shape, values: Any, *given: Array) -> Array:
    """Returns `values` broadcast to `shape`, on the device if any of the `given` arrays is there."""
    gpu, result = driver.current(), np.full(shape, values, np.float32)
    if not _any_on_device(*given):
        return result
    array = dense(gpu, shape)
    if result.size:
        gpu.upload(array.address, result)
    return array


def _product(
    plan: Callable[[Planner], Plan], inputs: dict[str, Array], out: Array | None, beta: float
) -> Array:
    """Runs a matrix product, stores the result in `out` if that is given, and returns the result."""
    left, right = inputs.values()
    if out is not None and not (out.writeable if isinstance(out, DeviceArray) else out.flags.writeable):
        raise ValueError("out is read-only")
    if left.size and right.size:
        old = {"c": out} if out is not None and (beta or isinstance(out, DeviceArray)) else {}
        result = _run(plan, inputs | old)["c"]
    else:
        values = np.float32(beta) * _on_host(out) if beta else 0
        result = _constant_result((left.shape[0], right.shape[1]), values, left, right, out)
    if isinstance(out, DeviceArray) and result.address != out.address:
        assign(out, result)
        out.driver.synchronize()
    elif isinstance(out, np.ndarray):
        out[...] = _on_host(result)
    return result


def _convolve(conv: Conv, name: Pass, inputs: dict[str, Array]) -> dict[str, Array]:
    # Winograd would spread a NaN or an infinity over its whole tile, and a frugal plan never uses Winograd.
    frugal = not all(map(_is_finite, inputs.values()))
    return _run(
        lambda planner: operators.conv(replace(planner, frugal=planner.frugal or frugal), conv, [name]),
        inputs,
    )


def _is_finite(array: Array) -> bool:
    if isinstance(array, DeviceArray):
        while len(array.shape) > 1:
            array = reduce(array, 0)
    return bool(np.isfinite(_on_host(array)).all())


def _run(make: Callable[[Planner], Plan], given: Mapping[str, Array]) -> dict[str, Array]:
    """Plans one pass, runs it and returns its outputs. An output in `given` starts from the given values."""
    gpu = driver.current()
    plan = tuned(gpu, make)
    named = {**plan.inputs, **plan.outputs}
    borrowed = {
        name: array.address
        for name, array in given.items()
        if _usable_in_place(array, named[name])
        and not (name in plan.outputs and any(array.overlaps(given[other]) for other in plan.inputs))
    }
    memory = Memory(gpu, plan.buffers, borrowed)

    def laid_out(name: str) -> DeviceArray:
        axes, shape = named[name].axes, named[name].shape
        array = dense(gpu, tuple(shape[axis] for axis in axes), memory.allocations[name])
        return array.transpose(tuple(axes.index(axis) for axis in range(len(axes))))

    for name, array in given.items():
        stored = named[name]
        if name == "flags" or not isinstance(array, DeviceArray):
            memory.upload(stored.pointer, stored.pack(_on_host(array)))
        elif name not in borrowed:
            memory.fill(stored.pointer + stored.words, 0)
            assign(laid_out(name), array)
    memory.run(plan.launches)

    results: dict[str, Array] = {}
    for name, stored in plan.outputs.items():
        if not _any_on_device(*given.values()):
            results[name] = np.asarray(
                stored.unpack(memory.download(stored.pointer, stored.words)), order="C"
            )
        elif name in borrowed:
            results[name] = given[name]
        elif (array := laid_out(name)).contiguous:
            results[name] = array
        else:
            results[name] = dense(gpu, stored.shape)
            assign(results[name], array)
    gpu.synchronize()
    return results


def _usable_in_place(array: Array, stored: Stored) -> bool:
    """Returns whether the array already has the layout that the plan needs, so that no copy is made."""
    return (
        isinstance(array, DeviceArray)
        and type(stored) is Stored
        and array.size == stored.pointer.size
        and array.address % (VECTOR * WORD) == 0
        and array.transpose(stored.axes).contiguous
    )
