"""Operators that `onnx.reference` computes in float32, wrongly for some opsets, or element by element.

Each function takes a node's inputs and computes in their type. It returns the outputs, or None to leave the
node to the package.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import product
from math import pi, prod, sqrt
from typing import Any

import numpy as np
from scipy.special import erf, log_softmax, softmax

from ....kernels.lazy_numpy import Array
from ....kernels.problems import Shape

_USUAL_ACTIVATIONS = {"LSTM": [b"Sigmoid", b"Tanh", b"Tanh"], "GRU": [b"Sigmoid", b"Tanh"], "RNN": [b"Tanh"]}


class CannotEvaluate(Exception):
    """The message follows the words "the float64 evaluation"."""


@dataclass(frozen=True)
class Call:
    op: str
    opset: int
    attributes: dict[str, Any]
    outputs: int  # how many of its outputs the node asks for

    def per_axis(self, name: str, rank: int, default: int = 1) -> list[int]:
        return list(self.attributes.get(name) or [default] * rank)


def _gelu(call: Call, x: Array) -> list[Array]:
    is_tanh = call.attributes.get("approximate") == "tanh"
    return [x / 2 * (1 + (np.tanh(sqrt(2 / pi) * (x + 0.044715 * x**3)) if is_tanh else erf(x / sqrt(2))))]


def _softmax(call: Call, x: Array) -> list[Array]:
    """Before opset 13, these operators run over their axis and all later ones."""
    axis = call.attributes.get("axis", -1 if call.opset >= 13 else 1) % x.ndim
    rows = x if call.opset >= 13 else x.reshape(*x.shape[:axis], prod(x.shape[axis:]))
    if not x.size:
        return [x]
    if call.op == "Hardmax":
        y = np.zeros_like(rows)
        np.put_along_axis(y, rows.argmax(axis, keepdims=True), 1, axis)
    else:
        y = (softmax if call.op == "Softmax" else log_softmax)(rows, axis)
    return [y.reshape(x.shape)]


def _layer_norm(call: Call, x: Array, scale: Array, bias: Array | None = None) -> list[Array]:
    axes = tuple(range(call.attributes.get("axis", -1) % x.ndim, x.ndim))
    mean = x.mean(axes, keepdims=True) if call.op == "LayerNormalization" else np.zeros((), x.dtype)
    factor = (np.square(x - mean).mean(axes, keepdims=True) + call.attributes.get("epsilon", 1e-5)) ** -0.5
    return [(x - mean) * factor * scale + (0 if bias is None else bias), mean, factor]


def _group_norm(call: Call, x: Array, scale: Array, bias: Array) -> list[Array]:
    """The scale and bias are for each group in opset 18, and for each channel from opset 21."""
    groups = x.reshape(len(x), call.attributes["num_groups"], -1)
    spread = np.sqrt(groups.var(2, keepdims=True) + call.attributes.get("epsilon", 1e-5))
    y = ((groups - groups.mean(2, keepdims=True)) / spread).reshape(len(x), len(scale), -1)
    return [(y * scale[:, None] + bias[:, None]).reshape(x.shape)]


def _batch_norm(call: Call, x: Array, *parameters: Array) -> list[Array] | None:
    """Before opset 14, the package mixes the batch's own statistics into the stored ones."""
    if call.outputs > 1 or call.attributes.get("training_mode"):
        return None
    scale, bias, mean, variance = (p.reshape(p.shape + (1,) * (x.ndim - 1 - p.ndim)) for p in parameters)
    return [(x - mean) / np.sqrt(variance + call.attributes.get("epsilon", 1e-5)) * scale + bias]


def _taps(call: Call, kernel: Shape, positions: Shape) -> Iterator[tuple[Shape, tuple[Any, ...]]]:
    """Yields each tap of a window, with the index of the elements that it meets in the padded map."""
    strides, dilations = (call.per_axis(name, len(kernel)) for name in ("strides", "dilations"))
    for tap in product(*map(range, kernel)):
        axes = zip(tap, dilations, positions, strides, strict=True)
        yield tap, (..., *(slice(t * d, t * d + (n - 1) * s + 1, s) for t, d, n, s in axes))


def _pool(call: Call, x: Array) -> list[Array] | None:
    kernel, auto = tuple(call.attributes["kernel_shape"]), call.attributes.get("auto_pad", "NOTSET")
    if call.outputs > 1:  # The package finds the right indices only with a stride and stated padding.
        if max(call.per_axis("strides", 1)) > 1 and auto == "NOTSET":
            return None
        raise CannotEvaluate("lacks the indices of a MaxPool without a stride or stated padding")
    rank, is_max = len(kernel), call.op == "MaxPool"
    pads, stated, overhangs, positions = call.per_axis("pads", 2 * rank, 0), [(0, 0)] * 2, [(0, 0)] * 2, []
    for axis, size in enumerate(x.shape[2:]):
        step = call.per_axis("strides", rank)[axis]
        span = (kernel[axis] - 1) * call.per_axis("dilations", rank)[axis] + 1
        before, after = pads[axis::rank] if auto == "NOTSET" else (0, 0)
        if auto.startswith("SAME"):
            total = max((size - 1) // step * step + span - size, 0)
            before, after = (total + (auto == "SAME_LOWER")) // 2, (total + (auto == "SAME_UPPER")) // 2
        room = before + size + after - span
        overhang = -room % step if call.attributes.get("ceil_mode") else 0
        if room + overhang >= before + size:  # A last window that would start past the map is left out.
            overhang = 0
        stated.append((before, after))
        overhangs.append((0, overhang))
        positions.append((room + overhang) // step + 1)

    def pooled(values: Array, padding: float, beyond: float) -> Array:
        padded = np.pad(np.pad(values, stated, constant_values=padding), overhangs, constant_values=beyond)
        taps = (padded[index] for _, index in _taps(call, kernel, tuple(positions)))
        return np.asarray(reduce(np.maximum if is_max else np.add, taps))

    if is_max:
        lowest = -np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min
        return [pooled(x, lowest, lowest)]
    counts = pooled(np.ones_like(x[:1, :1]), call.attributes.get("count_include_pad", 0), 0)
    return [pooled(x, 0, 0) / counts]


def _conv_transpose(call: Call, x: Array, w: Array, bias: Array | None = None) -> list[Array]:
    (batch, _, *sizes), kernel, rank = x.shape, w.shape[2:], x.ndim - 2
    groups, auto = call.attributes.get("group", 1), call.attributes.get("auto_pad", "NOTSET")
    strides, dilations = call.per_axis("strides", rank), call.per_axis("dilations", rank)
    axes = zip(sizes, strides, kernel, dilations, call.per_axis("output_padding", rank, 0), strict=True)
    full = [(n - 1) * s + (k - 1) * d + 1 + extra for n, s, k, d, extra in axes]
    pads = call.per_axis("pads", 2 * rank, 0)
    same = [n * s for n, s in zip(sizes, strides, strict=True)] if auto.startswith("SAME") else []
    if wanted := call.attributes.get("output_shape", same)[-rank:]:
        totals = [a - b for a, b in zip(full, wanted, strict=True)]
        if min(totals) < 0:
            raise CannotEvaluate("lacks ConvTranspose with an output larger than its windows reach")
        pads = [(total + (auto != "SAME_UPPER")) // 2 for total in totals]
        pads += [total - before for total, before in zip(totals, pads, strict=True)]
    y = np.zeros((batch, groups * w.shape[1], *full), x.dtype)
    columns = x.reshape(batch, groups, -1, prod(sizes))
    for tap, index in _taps(call, kernel, tuple(sizes)):
        at: Any = (..., *tap)
        filters = np.ascontiguousarray(w[at].reshape(groups, -1, w.shape[1]).swapaxes(1, 2))
        y[index] += (filters @ columns).reshape(batch, -1, *sizes)
    inner: Any = (..., *(slice(pads[axis], full[axis] - pads[rank + axis]) for axis in range(rank)))
    y = y[inner]
    return [y if bias is None else y + bias.reshape(-1, *[1] * rank)]


def _resize(call: Call, x: Array, *operands: Array | None) -> list[Array] | None:
    """Computes Upsample and the Resize of opset 10, which the package lacks or reads as the later Resize."""
    is_old = call.opset < 11
    scales = call.attributes.get("scales", operands[0] if operands else None) if is_old else operands[1]
    if scales is not None and len(scales):
        sizes = np.take(x.shape, call.attributes.get("axes", range(x.ndim)))
        if np.any(np.floor(sizes * np.float64(scales)) != np.floor(np.float32(sizes) * np.float32(scales))):
            raise CannotEvaluate(f"rounds the size of a {call.op} otherwise than float32 does")
    if not is_old:
        return _nearest(call, x, *operands) if call.attributes.get("mode", "nearest") == "nearest" else None
    assert scales is not None
    for axis, scale in enumerate(map(float, scales)):
        if scale < 1 or not scale.is_integer():
            raise CannotEvaluate(f"lacks {call.op} of opset {call.opset} by a factor that is not whole")
        below, steps = np.divmod(np.arange(x.shape[axis] * int(scale)), int(scale))
        nearest = x.take(below, axis)
        if call.attributes.get("mode", "nearest") != "nearest":
            shares = (steps / scale).astype(x.dtype).reshape(-1, *[1] * (x.ndim - 1 - axis))
            nearest = nearest + shares * (x.take(below + 1, axis, mode="clip") - nearest)
        x = nearest
    return [x]


def _nearest(call: Call, x: Array, roi: Any, scales: Any, sizes: Any = None) -> list[Array]:
    """The package may take a neighbour where a place is within a rounding error of a pixel."""
    mode = call.attributes.get("coordinate_transformation_mode", "half_pixel")
    rounding = call.attributes.get("nearest_mode", "round_prefer_floor")
    is_stretched = call.attributes.get("keep_aspect_ratio_policy", "stretch") == "stretch"
    if not is_stretched or mode not in ("half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners"):
        raise CannotEvaluate("lacks this kind of Resize to the nearest pixel")
    for index, axis in enumerate(call.attributes.get("axes", range(x.ndim))):
        length, has_sizes = x.shape[axis], sizes is not None and len(sizes)
        size = int(sizes[index] if has_sizes else length * float(scales[index]))
        scale, offset = size / length if has_sizes else float(scales[index]), 0.5 * ("half" in mode)
        places = (np.arange(size) + offset) / scale - offset
        if mode == "align_corners" or (mode == "pytorch_half_pixel" and size == 1):
            places = np.arange(size) * (length - 1) / max(size - 1, 1)
        elif not (scale * 1024).is_integer():  # float32 rounds this scale, so a close call goes either way.
            below, above = (_pixels(places + step, rounding, length) for step in (-1e-5, 1e-5))
            if np.any(below != above):
                raise CannotEvaluate("finds a Resize whose nearest pixel depends on rounding")
        x = x.take(_pixels(places, rounding, length), axis)
    return [x]


def _pixels(places: Array, rounding: str, length: int) -> Array:
    shifted = places + {"round_prefer_floor": -0.5, "round_prefer_ceil": 0.5}.get(rounding, 0)
    whole = np.ceil(shifted) if rounding in ("ceil", "round_prefer_floor") else np.floor(shifted)
    return np.asarray(np.clip(whole, 0, length - 1), np.intp)


def _unsqueeze(call: Call, x: Array, *axes: Array) -> list[Array] | None:
    """Before opset 13, the package inserts the axes one by one, which is wrong unless they are in order."""
    return None if axes else [np.expand_dims(x, tuple(call.attributes["axes"]))]


def _recurrent(call: Call, x: Array, *operands: Array | None) -> None:
    """Refuses the settings that the package's LSTM, GRU and RNN ignore."""
    lengths, usual = (*operands, None, None)[3], _USUAL_ACTIVATIONS[call.op]
    if lengths is not None and np.any(lengths != x.shape[call.attributes.get("layout", 0)]):
        raise CannotEvaluate(f"lacks {call.op} with sequences of different lengths")
    is_usual = call.attributes.get("activations", usual) in (usual, usual * 2)
    if not is_usual or "clip" in call.attributes or call.attributes.get("input_forget"):
        raise CannotEvaluate(f"lacks {call.op} with clipping, coupled gates or other activations")


def _dropout(call: Call, x: Array, ratio: Array | None = None, training: Array | None = None) -> list[Array]:
    if training is not None and training.item() and (ratio is None or ratio.item()):
        raise CannotEvaluate("cannot repeat the random numbers of Dropout in training mode")
    return [x, np.ones(x.shape, bool if call.opset >= 10 else x.dtype)]


MENDED: dict[str, Callable[..., list[Array] | None]] = {
    "Erf": lambda call, x: [erf(x).astype(x.dtype, copy=False)],
    "Gelu": _gelu,
    **dict.fromkeys(("Softmax", "LogSoftmax", "Hardmax"), _softmax),
    **dict.fromkeys(("LayerNormalization", "RMSNormalization"), _layer_norm),
    "GroupNormalization": _group_norm,
    "BatchNormalization": _batch_norm,
    **dict.fromkeys(("MaxPool", "AveragePool"), _pool),
    "ConvTranspose": _conv_transpose,
    **dict.fromkeys(("Resize", "Upsample"), _resize),
    **dict.fromkeys(_USUAL_ACTIVATIONS, _recurrent),
    "Unsqueeze": _unsqueeze,
    "Dropout": _dropout,
}
