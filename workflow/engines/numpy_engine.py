"""NumPy as a peer, for the operators that it has and for workload files.

An operator's output is allocated outside the timing. NumPy has no fast or accurate arithmetic in 16 bits, so
there the timed call converts to float32 and back, as its users would.
"""

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...kernels.problems import Problem
from .functions import FunctionProgram, is_float
from .interface import Program, Setup

Array = NDArray[Any]
_NARROW, _WIDENED = ("float16", "bfloat16"), "float32 between its inputs and outputs"


def fallbacks(problem: Problem, setup: Setup) -> tuple[str, ...]:
    """A file's `reference` is first given the narrow arrays themselves, whose sums may be too rough."""
    return (_WIDENED,) if problem.op == "file" and setup.dtype in _NARROW else ()


def prepare(problem: Problem, setup: Setup) -> Program:
    if problem.op == "file":
        return _ReferenceProgram(problem.function, setup)
    functions = (
        prepare_gemm,
        prepare_gemm_bin,
        prepare_reduce,
        prepare_softmax,
        prepare_layer_norm,
        prepare_attention,
    )
    is_narrow = setup.dtype in _NARROW
    module = {each.__name__: partial(_prepare_widened, each) if is_narrow else each for each in functions}
    return FunctionProgram(SimpleNamespace(**module), setup)


class _ReferenceProgram(FunctionProgram):
    """Times a workload file's `reference`, and the conversion of any output that it gives another type."""

    def __init__(self, name: str, setup: Setup) -> None:
        assert setup.reference
        self._reference, self._type = setup.reference(), setup.dtype
        self._notes = {key: value for key, value in setup.options.items() if key == "fallback"}
        self._widens = bool(self._notes)
        super().__init__(SimpleNamespace(**{name: self._call}), setup)

    def algorithms(self) -> dict[str, str]:
        return self._notes

    def _call(self, *arguments: Any) -> Any:
        try:
            result = self._reference(*(map(_widened, arguments) if self._widens else arguments))
        except (TypeError, ValueError):
            if self._widens or self._type not in _NARROW:
                raise
            self._widens, self._notes["arithmetic"] = True, _WIDENED  # Much of NumPy refuses these types.
            return self._call(*arguments)
        return [*map(self._typed, result)] if isinstance(result, tuple | list) else self._typed(result)

    def _typed(self, output: Any) -> Array:
        array = np.asarray(output)
        if array.dtype == self._type or not is_float(array):
            return array
        if not self._widens:
            self._notes["arithmetic"] = f"the reference returns {array.dtype}"
        return array.astype(self._type)


def _widened(value: Any) -> Any:
    return value.astype(np.float32) if isinstance(value, np.ndarray) and is_float(value) else value


def _prepare_widened(
    prepare: Callable[..., Callable[[], Array]], *arguments: Any, **options: Any
) -> Callable[[], Array]:
    wide = [_widened(each) for each in arguments]
    pairs = [(copy, each) for copy, each in zip(wide, arguments, strict=True) if copy is not each]
    call = prepare(*wide, **options)
    output = np.empty_like(call(), pairs[0][1].dtype)

    def converting() -> Array:
        for copy, each in pairs:
            copy[...] = each
        output[...] = call()
        return output

    return converting


def prepare_gemm(a: Array, b: Array) -> Callable[[], Array]:
    return partial(np.matmul, a, b, np.empty((a.shape[0], b.shape[1]), b.dtype))


def prepare_gemm_bin(flags: Array, b: Array) -> Callable[[], Array]:
    return prepare_gemm(np.where(flags, b.dtype.type(1), b.dtype.type(-1)), b)


def prepare_reduce(a: Array, axis: int, fn: str = "sum") -> Callable[[], Array]:
    return partial(getattr(a, fn), axis, out=np.empty(a.shape[:axis] + a.shape[axis + 1 :], a.dtype))


def prepare_softmax(x: Array, axis: int = -1) -> Callable[[], Array]:
    y = np.empty_like(x)

    def softmax() -> Array:
        np.exp(np.subtract(x, x.max(axis, keepdims=True), y), y)
        np.divide(y, y.sum(axis, keepdims=True), y)
        return y

    return softmax


def prepare_layer_norm(x: Array, weight: Array, bias: Array, eps: float = 1e-5) -> Callable[[], Array]:
    y = np.empty_like(x)

    def layer_norm() -> Array:
        np.subtract(x, x.mean(-1, keepdims=True), y)
        np.divide(y, np.sqrt(np.vecdot(y, y) / x.shape[-1] + eps)[..., None], y)
        np.add(np.multiply(y, weight, y), bias, y)
        return y

    return layer_norm


def prepare_attention(q: Array, k: Array, v: Array, causal: bool = False) -> Callable[[], Array]:
    """It takes one head at a time, so that only that head's scores are in memory."""
    out, scores = np.empty_like(q), np.empty((q.shape[2], k.shape[2]), q.dtype)
    hidden = ~np.tri(*scores.shape, dtype=bool)

    def attention() -> Array:
        for head in np.ndindex(q.shape[:2]):
            np.matmul(q[head] * q.shape[3] ** -0.5, k[head].T, scores)
            if causal:
                np.copyto(scores, -np.inf, where=hidden)
            np.exp(np.subtract(scores, scores.max(1, keepdims=True), scores), scores)
            np.divide(scores @ v[head], scores.sum(1, keepdims=True), out[head])
        return out

    return attention
