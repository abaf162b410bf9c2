"""Merges layers as an inference runtime would: scales into weights, and activations into what they follow."""

from collections import Counter
from dataclasses import replace
from math import inf

import numpy as np

from ....kernels.problems import Layer, LayerOp
from .builder import Array

Weights = dict[str, Array]
_BOUNDED = ("conv", "fc", "linear", "sum", "mul", "scale")


def fold(
    layers: list[Layer], weights: Weights, outputs: list[str]
) -> tuple[tuple[Layer, ...], Weights, list[str]]:
    """Returns the fewest layers that compute the `outputs`, their weights, and the outputs' new names."""
    layers = _needed(layers, outputs)
    readers = Counter([*outputs, *(name for layer in layers for name in layer.inputs)])
    slicers = Counter(layer.inputs[0] for layer in layers if layer.op == "slice")
    kept: dict[str, Layer] = {}
    merged_into: dict[str, str] = {}
    for original in layers:
        layer = replace(original, inputs=tuple(merged_into.get(name, name) for name in original.inputs))
        layer = _as_gated(layer, kept, weights)
        source = kept.get(layer.inputs[0]) if len(original.inputs) == 1 else None
        if source and readers[original.inputs[0]] == 1 and (merged := _merge(source, layer, weights)):
            kept[source.name], merged_into[layer.name] = merged, source.name
        elif source and readers[original.inputs[0]] == slicers[original.inputs[0]]:
            kept[layer.name] = _part_of(source, layer, weights)
        else:
            kept[layer.name] = layer
    outputs = [merged_into.get(name, name) for name in outputs]
    layers = _needed(list(kept.values()), outputs)
    return tuple(layers), {name: weights[name] for layer in layers for name in layer.parameters}, outputs


def _needed(layers: list[Layer], outputs: list[str]) -> list[Layer]:
    wanted = set(outputs)
    for layer in reversed(layers):
        if layer.name in wanted:
            wanted.update(layer.inputs)
    return [layer for layer in layers if layer.name in wanted]


def _part_of(source: Layer, layer: Layer, weights: Weights) -> Layer:
    """Turns a slice of a linear layer's features, such as its queries, into a linear layer of its own."""
    if source.op != "linear" or source.out_shape[0] != layer.out_shape[0]:
        return layer
    part = replace(source, name=layer.name, out_shape=layer.out_shape)
    for own, whole in zip(part.parameters, source.parameters, strict=True):
        weights[own] = weights[whole][layer.part[1]]
    return part


def _as_gated(layer: Layer, kept: dict[str, Layer], weights: Weights) -> Layer:
    """Recognises silu and hardswish where an exporter has spelt them out as a product."""
    if layer.op != "mul":
        return layer
    for x, name in (layer.inputs, layer.inputs[::-1]):
        gate = kept.get(name)
        if gate and gate.inputs == (x,) and (op := _gated_op(gate, weights)):
            return replace(layer, op=op, inputs=(x,))
    return layer


def _gated_op(gate: Layer, weights: Weights) -> LayerOp | None:
    if gate.op == "scale" and gate.bounds == (0, 1):
        times, plus = (weights[name] for name in gate.parameters)
        return "hardswish" if np.allclose(times, 1 / 6, 2e-7, 0) and np.all(plus == 0.5) else None
    return "silu" if gate.op == "sigmoid" else None


def _merge(source: Layer, layer: Layer, weights: Weights) -> Layer | None:
    """Returns one layer that does the work of both, or None. It keeps the source's name, with new weights."""
    if source.op == layer.op == "reshape" and not layer.axes:
        return replace(source, out_shape=layer.out_shape)
    # A layer norm has weights that can take a scale, but it takes no bounds.
    is_norm = source.op == "layer_norm" and layer.bounds == (-inf, inf)
    if not (source.op in _BOUNDED or is_norm) or source.bounds != (-inf, inf):
        return None
    if layer.op == "scale" and source.parameters:
        (weight, bias), (times, plus) = source.parameters, (weights[name] for name in layer.parameters)
        if np.any(times != 1):
            weights[weight] = weights[weight] * times.reshape(-1, *[1] * (weights[weight].ndim - 1))
        weights[bias] = (weights[bias].astype(np.float64) * times + plus).astype(np.float32)
    elif layer.op != "sum":
        return None
    return replace(source, relu=layer.relu, clip=layer.clip)
