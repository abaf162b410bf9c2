"""Translates the ONNX operators that slide a window over a feature map, and the padding before them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ....kernels.problems import LayerOp
from .builder import NO_MARGINS, Builder, Lacking, Value
from .node import Node


def conv(b: Builder, node: Node) -> Value:
    x, weight, bias = _feature_map(b, node), node.constant(1), node.optional(2)
    if weight.ndim != 4:
        raise ValueError(f"its filters have {weight.ndim} dimensions, and its input 4")
    keys, _ = _geometry(node, x, weight.shape[2:])
    keys |= {"out": len(weight), "groups": node.attributes.get("group", 1)}
    bias = np.zeros(len(weight)) if bias is None else bias
    return _result(b, b.add("conv", [_source(b, x)], weight, bias, **keys))


def max_pool(b: Builder, node: Node) -> Value:
    """Applies any pending padding first, since a padded zero may be the maximum."""
    x = Value(b.layer_of(_feature_map(b, node)), node.x.shape)
    keys, _ = _geometry(node, x, node.attributes["kernel_shape"])
    return _result(b, b.add("maxpool", [_source(b, x)], **keys))


def average_pool(b: Builder, node: Node) -> Value:
    x = _feature_map(b, node)
    if any(node.attributes.get("pads", ())) or 2 * max(x.padding) > min(node.attributes["kernel_shape"]):
        x = Value(b.layer_of(x), x.shape)  # Pad first, since a window might hold nothing but padding.
    keys, stated = _geometry(node, x, node.attributes["kernel_shape"])
    counted = stated if node.attributes.get("count_include_pad") else x.padding
    return _result(b, b.add("avgpool", [_source(b, x)], counted_pad=counted, **keys))


def global_pool(op: LayerOp, b: Builder, node: Node) -> Value:
    c, h, w = b.image(_feature_map(b, node))
    source = b.shaped(node.x, (c, h, w))
    return _result(b, b.add(op, [source], kernel=(h, w)))


def pad(b: Builder, node: Node) -> Value:
    """Leaves the padding pending. Exporters write Pad before a window that cannot state it by itself."""
    x, stated, fill = _feature_map(b, node), node.integers(1, "pads"), node.optional(2, "value")
    pads = np.zeros((2, 4), int)
    pads[:, node.integers(3) or [0, 1, 2, 3]] = np.reshape(stated, (2, -1))
    if not pads.any():
        return x
    mode = node.attributes.get("mode", "constant")
    if mode != "constant" or np.any(fill) or pads[:, :2].any() or pads.min() < 0:
        raise Lacking("other than with zeros around a map")
    (top, left), (bottom, right) = pads[:, 2:].tolist()
    n, c, h, w = x.shape
    padded = (n, c, top + h + bottom, left + w + right)
    return Value(b.shaped(x, (c, h, w)), padded, (top, left, bottom, right))


def _feature_map(b: Builder, node: Node) -> Value:
    if len(node.x.shape) != 4 or not b.lead:
        raise Lacking("in other than two spatial dimensions")
    return node.x


def _source(b: Builder, x: Value) -> str:
    """Names the layer that a window reads. It lacks the pending padding, which the window adds."""
    return b.shaped(x, b.image(x)) if x.padding == NO_MARGINS else x.layer


def _result(b: Builder, layer: str) -> Value:
    return b.value(layer, b.graph.shapes[layer])


def _geometry(node: Node, x: Value, kernel: Sequence[int]) -> tuple[dict[str, Any], list[int]]:
    """Returns a layer's keys, and the padding (top, left, bottom, right) without what ceil_mode adds."""
    given = node.attributes
    stride, dilation = given.get("strides", (1, 1)), given.get("dilations", (1, 1))
    auto, pads = given.get("auto_pad", "NOTSET"), given.get("pads", NO_MARGINS)
    if (len(kernel), len(stride), len(dilation), len(pads)) != (2, 2, 2, 4) or min(*stride, *dilation) < 1:
        raise ValueError("its kernel, strides, dilations or pads do not fit two spatial dimensions")
    stated, extra = list(x.padding), []
    for axis, size in enumerate(x.shape[2:]):
        span, step = (kernel[axis] - 1) * dilation[axis] + 1, stride[axis]
        before, after = pads[axis::2] if auto == "NOTSET" else (0, 0)
        if auto.startswith("SAME"):
            total = max((size - 1) // step * step + span - size, 0)
            before = (total + (auto == "SAME_LOWER")) // 2
            after = total - before
        room = before + size + after - span
        overhang = -room % step if given.get("ceil_mode") else 0
        if room + overhang >= before + size:  # A last window that would start past the map is left out.
            overhang = 0
        stated[axis] += before
        stated[axis + 2] += after
        extra.append(stated[axis + 2] + overhang - stated[axis])
    keys = {"kernel": kernel, "stride": stride, "dilation": dilation, "pad": stated[:2], "extra_pad": extra}
    return keys, stated
