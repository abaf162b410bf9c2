"""The cross-correlation y of x(n, c, h, w) with w(k, c / groups, r, s), and its gradients."""

from collections.abc import Iterator
from math import prod, sqrt
from types import MappingProxyType
from typing import Any

from ....kernels import lazy_numpy as np
from ....kernels import reference
from ....kernels.lazy_numpy import Array
from ....kernels.problems import Call, Conv, Pair, Pass, Window
from ...base.document import Count, Natural
from ..answers import Expected, fold
from ..interface import Factors, Inputs, Operator, OperatorKeys, are_sizes, crossed, elements
from ..streams import Streams

_DEFAULTS = {"pad": 0, "stride": 1, "dilation": 1}


class ConvKeys(OperatorKeys):
    n: Count
    c: Count
    h: Count
    w: Count
    k: Count
    r: Count
    s: Count
    pad: Natural = 0
    pad_h: Natural | None = None
    pad_w: Natural | None = None
    stride: Count = 1
    stride_h: Count | None = None
    stride_w: Count | None = None
    dilation: Count = 1
    dilation_h: Count | None = None
    dilation_w: Count | None = None
    groups: Count = 1
    bias: bool = False

    def problem(self) -> Conv:
        def pair(both: int, h: int | None, w: int | None) -> Pair:
            return both if h is None else h, both if w is None else w

        window = Window(
            (self.r, self.s),
            pair(self.stride, self.stride_h, self.stride_w),
            pair(self.pad, self.pad_h, self.pad_w),
            pair(self.dilation, self.dilation_h, self.dilation_w),
        )
        return Conv(self.n, self.c, self.h, self.w, self.k, window, self.groups, self.bias)


class ConvOperator(Operator[Conv]):
    keys = ConvKeys
    passes = ("fw", "bw", "fwbw")
    has_shortcuts = True
    follows = MappingProxyType({"y": ("x", "w"), "dx": ("w", "dy"), "dw": ("x", "dy"), "dbias": ("dy",)})

    def label(self) -> str:
        p = self.problem
        parts = ["conv", crossed(p.x_shape), f"k{p.k}", crossed(p.window.kernel)]
        parts += [key[0] + crossed(tuple(dict.fromkeys(pair))) for key, pair in self._geometry().items()]
        return "-".join(parts) + f"-g{p.groups}" * (p.groups > 1) + "-bias" * p.bias

    def flops(self) -> int:
        return 2 * prod(self.problem.y_shape) * prod(self.problem.w_shape[1:])

    def least_bytes(self) -> int:
        p = self.problem
        return self.dtype.bytes * (elements(p.x_shape, p.w_shape, p.y_shape) + p.k * p.bias)

    def sizes(self) -> dict[str, int]:
        p = self.problem
        return {
            "the batch size": p.n,
            "the number of channels": p.c,
            "the number of filters": p.k,
            "the output's area": prod(p.y_shape[2:]),
            "the filter's area": prod(p.window.kernel),
            "the stride": max(p.window.stride),
            "the dilation": max(p.window.dilation),
            "the number of groups": p.groups,
        }

    def is_sound(self, passes: tuple[Pass, ...]) -> bool:
        return are_sizes(*self.problem.x_shape, self.problem.k) and not any(self.problem.window.extra_pad)

    def inputs(self, streams: Streams, passes: tuple[Pass, ...]) -> Inputs:
        p = self.problem
        spread = prod(p.w_shape[1:]) ** -0.5
        inputs = {"x": streams.normal("x", p.x_shape), "w": streams.uniform("w", p.w_shape, spread)}
        if p.bias:
            inputs["bias"] = streams.normal("bias", (p.k,))
        if passes != ("fw",):
            inputs["dy"] = streams.uniform("dy", p.y_shape, 1.0)
        return inputs

    def expected(self, inputs: Inputs, passes: tuple[Pass, ...]) -> Iterator[Expected]:
        """A large y or dx is folded over the batch. A large dw without groups is folded over channels."""
        p, axis = self.problem, 0 if self.is_large() else None
        x, w, window, groups = inputs["x"], inputs["w"], p.window, p.groups
        if passes != ("bw",):
            y = reference.conv2d(fold(x, axis), w, None, window, groups)
            if p.bias:
                y += np.multiply.outer(fold(np.ones(p.n), axis), inputs["bias"])[:, :, None, None]
            yield Expected("y", p.y_shape, y, axis, typical=1.0)
        if passes != ("fw",):
            dy = fold(inputs["dy"], axis)
            dx = reference.conv2d_dx((len(dy), *x.shape[1:]), w, dy, window, groups)
            yield Expected("dx", p.x_shape, dx, axis, typical=1.0, made_by="bw")
            channels = 1 if axis is not None and groups == 1 else None
            dw = reference.conv2d_dw(fold(x, channels), inputs["dy"], window, groups)
            typical = sqrt(prod(p.y_shape) / p.k)
            yield Expected("dw", p.w_shape, dw, channels, typical=typical, made_by="bw")
            dbias = np.asarray(inputs["dy"].sum(axis=(0, 2, 3), dtype=np.float64))
            yield Expected("dbias", (p.k,), dbias, typical=typical, made_by="bw")

    def calls(self, name: Pass) -> tuple[Call, ...]:
        p = self.problem
        options = {key: h if h == w else (h, w) for key, (h, w) in self._geometry().items()}
        options |= {"groups": p.groups} if p.groups > 1 else {}
        forward = Call("conv2d", ("x", "w", *["bias"] * p.bias), ("y",), options, "bias" if p.bias else None)
        backward = Call("conv2d_backward", ("x", "w", "dy"), ("dx", "dw", "dbias"), options)
        return {"fw": (forward,), "bw": (backward,), "fwbw": (forward, backward)}[name]

    def may_branch(self) -> bool:
        return False

    def varied(self, name: str, inputs: Inputs, factors: Factors) -> Array:
        """A bias that may vary keeps its proportion to the sums, so that neither drowns the other."""
        if name == "bias" and name in factors:
            return inputs[name] * (factors.get("x", 1.0) * factors.get("w", 1.0))
        return super().varied(name, inputs, factors)

    def restored(self, name: str, got: Array, at: Any, inputs: Inputs, factors: Factors) -> Array:
        values = super().restored(name, got, at, inputs, factors)
        if name != "y" or "bias" in factors or not self.problem.bias:
            return values
        bias = np.broadcast_to(inputs["bias"][:, None, None], self.problem.y_shape)
        lacking: Array = bias[at] - super().restored(name, bias, at, inputs, factors)
        return values + lacking

    def _geometry(self) -> dict[str, Pair]:
        """Returns the pad, stride and dilation, as far as they differ from their defaults."""
        pairs = {key: getattr(self.problem.window, key) for key in _DEFAULTS}
        return {key: pair for key, pair in pairs.items() if set(pair) != {_DEFAULTS[key]}}


OPERATOR = ConvOperator
