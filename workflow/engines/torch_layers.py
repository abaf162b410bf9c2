"""A network's layers in PyTorch's eager operators."""

from collections.abc import Mapping
from functools import reduce
from math import inf

import torch
from torch import Tensor
from torch.nn import functional

from ...kernels.problems import Layer, Pair


def bounded(layer: Layer, y: Tensor) -> Tensor:
    """Applies the layer's ReLU or clip, in place."""
    if layer.relu:
        return y.relu_()
    return y if layer.clip == (None, None) else functional.hardtanh_(y, *layer.bounds)


def compute(layer: Layer, xs: list[Tensor], inputs: Mapping[str, Tensor], batch: int) -> Tensor:
    """Computes the output before the layer's bounds. `inputs` has the parameters."""
    if layer.op == "constant":
        return inputs[f"{layer.name}.weight"].expand(batch, *layer.out_shape)
    x, window = xs[0], layer.window
    if layer.op in ("conv", "fc", "scale", "linear", "layer_norm"):
        weight, bias = inputs[f"{layer.name}.weight"], inputs[f"{layer.name}.bias"]
    match layer.op:
        case "conv":
            x, pad = evenly_padded(layer, x)
            return torch.conv2d(x, weight, bias, window.stride, pad, window.dilation, layer.groups)
        case "fc":
            return functional.linear(x.flatten(1), weight, bias)
        case "maxpool":
            return _max_pool(layer, x)
        case "avgpool":
            return _average_pool(layer, x)
        case "concat":
            return torch.cat(xs, 1)
        case "sum":
            return reduce(torch.add, xs) if len(xs) > 1 else x.clone()
        case "mul":
            return x * xs[1]
        case "scale":
            shape = (-1, 1, 1) if len(layer.in_shape) == 3 else (-1,)
            return torch.addcmul(bias.view(shape), x, weight.view(shape))
        case "sigmoid":
            return x.sigmoid()
        case "silu":
            return functional.silu(x)
        case "hardswish":
            return functional.hardswish(x)
        case "softmax":
            return x.softmax(layer.channel_axis)
        case "gelu" | "gelu_tanh":
            return functional.gelu(x, approximate="none" if layer.op == "gelu" else "tanh")
        case "tanh":
            return x.tanh()
        case "slice":
            return x[(slice(None), *layer.part)].clone()
        case "embedding":
            if layer.padding_token is not None:
                is_real = x != layer.padding_token
                x = layer.padding_token + is_real * is_real.cumsum(1)
            return functional.embedding(x, inputs[f"{layer.name}.weight"])
        case "linear":
            return functional.linear(x, weight, bias)
        case "layer_norm":
            y = functional.layer_norm(
                x.movedim(layer.channel_axis, -1), weight.shape, weight, bias, layer.eps
            )
            return y.movedim(-1, layer.channel_axis)
        case "attention":
            return _attention(layer, *xs)
        case "matmul":
            a, b = (torch.unflatten(each, 1, (layer.groups, -1)) for each in xs)
            return (a @ (b.mT if layer.transposed else b)).flatten(1, 2)
        case "reshape":
            if layer.axes:
                x = x.reshape(-1, *layer.view).permute(0, *(axis + 1 for axis in layer.axes))
            return x.reshape(-1, *layer.out_shape)
    raise ValueError(f"this engine has no layer {layer.op}")


def _attention(layer: Layer, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None) -> Tensor:
    q, k, v = (torch.unflatten(each, 2, (layer.heads, -1)).transpose(1, 2) for each in (q, k, v))
    seen = None if mask is None else (mask != 0)[:, None, None]
    if seen is not None and layer.causal:  # PyTorch takes either a mask or its own causal one.
        seen = seen & seen.new_ones(q.shape[2], k.shape[2]).tril()
    y = functional.scaled_dot_product_attention(q, k, v, seen, is_causal=layer.causal and seen is None)
    return y.transpose(1, 2).flatten(2)


def evenly_padded(layer: Layer, x: Tensor) -> tuple[Tensor, Pair]:
    """Returns the input and what is left to pad on both sides. It is copied only for uneven padding."""
    return (x, layer.window.pad) if _rounding(layer) is False else (_padded(layer, x), (0, 0))


def _rounding(layer: Layer) -> bool | None:
    """Returns the ceil_mode with which even padding gives the layer's output size, if there is one."""
    window = layer.window
    if not any(window.extra_pad):
        return False
    down, up = [], []
    for axis, size in enumerate(layer.in_shape[1:]):
        pad, stride = window.pad[axis], window.stride[axis]
        room = size + 2 * pad - (window.kernel[axis] - 1) * window.dilation[axis] - 1
        down.append(room // stride + 1)
        up.append(min(-(-room // stride), (size + pad - 1) // stride) + 1)
    return {tuple(up): True, tuple(down): False}.get(layer.out_shape[1:])


def _padded(layer: Layer, x: Tensor, fill: float = 0.0) -> Tensor:
    (top, left), (bottom, right) = layer.window.pad, layer.window.pad_after
    return functional.pad(x, (left, right, top, bottom), value=fill)


def _pool_rounding(layer: Layer) -> bool | None:
    """Works like `_rounding` for a pool, which in PyTorch takes no more padding than half its kernel."""
    window = layer.window
    fits = 2 * window.pad[0] <= window.kernel[0] and 2 * window.pad[1] <= window.kernel[1]
    return _rounding(layer) if fits else None


def _max_pool(layer: Layer, x: Tensor) -> Tensor:
    window, ceil = layer.window, _pool_rounding(layer)
    if ceil is None:
        return torch.max_pool2d(_padded(layer, x, -inf), window.kernel, window.stride, 0, window.dilation)
    return torch.max_pool2d(x, window.kernel, window.stride, window.pad, window.dilation, ceil)


def _average_pool(layer: Layer, x: Tensor) -> Tensor:
    window, counted, ceil = layer.window, layer.counted_pad, _pool_rounding(layer)
    whole = counted is None and ceil is False
    if whole and x.is_cuda and any(window.pad):
        # PyTorch's channels-last CUDA kernel is reported to drop the padding in its gradient.
        return _window_means(layer, _padded(layer, x))
    if window.dilation == (1, 1) and ceil is not None and (whole or counted in ((0,) * 4, window.pad * 2)):
        return functional.avg_pool2d(x, window.kernel, window.stride, window.pad, ceil, counted != (0,) * 4)
    means = _window_means(layer, _padded(layer, x))
    if counted is None:
        return means
    (_, h, w), (top, left, bottom, right) = layer.in_shape, counted
    (above, before), (below, after) = window.pad, window.pad_after
    ones = x.new_ones((1, 1, top + h + bottom, left + w + right))
    return means / _window_means(
        layer, functional.pad(ones, (before - left, after - right, above - top, below - bottom))
    )


def _window_means(layer: Layer, x: Tensor) -> Tensor:
    window = layer.window
    if window.dilation == (1, 1):
        return functional.avg_pool2d(x, window.kernel, window.stride)
    filters = x.new_full((x.shape[1], 1, *window.kernel), 1 / (window.kernel[0] * window.kernel[1]))
    return torch.conv2d(x, filters, None, window.stride, 0, window.dilation, x.shape[1])
