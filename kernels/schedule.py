"""Turns a network into the steps that a device runs. Both numba engines execute this one schedule.

All decisions about the graph are made here: where tensors live, whether a gradient is stored or added to an
earlier one, and where a ReLU's derivative is applied. A device only supplies a kernel for each kind of step.

A schedule with a backward pass has only Forward, Backward, Copy and Loss steps. A forward-only schedule may
also have the other kinds of step, and Forward steps that accumulate or have a function.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import accumulate
from math import prod
from typing import cast

import numpy as np
from numpy.typing import NDArray

from .gates import GATES
from .problems import DATA, Function, Layer, Network, Shape, as_channels_last
from .steps import (
    UNBOUNDED,
    Attend,
    Backward,
    Copy,
    Forward,
    Gather,
    Lookup,
    Loss,
    Map,
    Multiply,
    Normalise,
    Softmax,
    Step,
    Target,
    Tensor,
)

# These layers always get a buffer of their own, and never write straight into a concat's output.
_OPS_WITH_OWN_BUFFER = (
    *("concat", "sum", "constant", "reshape", "softmax"),
    *("slice", "embedding", "linear", "layer_norm", "attention", "matmul"),
)


@dataclass(frozen=True)
class Schedule:
    """The buffers that a network needs, and the steps of its two passes in running order."""

    buffers: dict[str, tuple[int, int, int, int]]  # name -> (n, h, w, pitch)
    inputs: dict[str, Tensor]  # Tokens and masks are held as floats too.
    outputs: dict[str, Tensor]  # With a backward pass, `ddata` is among them.
    forward: tuple[Step, ...]  # ends with the loss, unless the network is for inference
    backward: tuple[Step, ...]
    # Read-only buffers with n = 1. The device loads each with the named parameter, in its `stored_axes`.
    parameters: dict[str, Tensor] = field(default_factory=dict)
    # More read-only buffers with n = 1. The device fills each with these values, which have its shape.
    tables: dict[Tensor, NDArray[np.float32]] = field(default_factory=dict)


def schedule(network: Network, backward: bool = True) -> Schedule:
    """Returns the network's schedule. A network for inference never gets a backward pass."""
    return (_Scheduler if backward and not network.inference else _ForwardScheduler)(network).build()


def residuals(network: Network) -> dict[str, tuple[Layer, str]]:
    """Finds the conv, fc and linear layers that can be fused with the two-input sum that reads them.

    Such a layer adds its result in place onto the sum's other input, the residual. The result maps the
    layer's name to the sum and to the name of the residual.
    """
    order = {layer.name: index for index, layer in enumerate(network.layers)}
    results = {each.layer for each in network.results}
    readers: dict[str, list[Layer]] = {}
    for layer in network.layers:
        for name in layer.inputs:
            readers.setdefault(name, []).append(layer)
    found = {}
    for layer in network.layers:
        if layer.op != "sum" or len(layer.inputs) != 2 or not order.keys() - results >= {*layer.inputs}:
            continue
        kept, last = (network.layers[index] for index in sorted(order[name] for name in layer.inputs))
        others = [reader for reader in readers[kept.name] if reader is not layer]
        if (
            last.op in ("conv", "fc", "linear")
            and last.bounds == UNBOUNDED
            and len(readers[last.name]) == 1
            and last.out_shape == kept.out_shape
            and kept.op not in ("constant", "reshape")  # a reshape may share its input's buffer
            and all(order[each.name] < order[last.name] and each.op != "reshape" for each in others)
        ):
            found[last.name] = layer, kept.name
    return found


def sole_readers(network: Network) -> dict[str, Layer]:
    """Maps the name of each value that only one layer uses, and only once, to that layer."""
    uses = Counter(name for layer in network.layers for name in layer.inputs)
    uses.update(each.layer for each in network.results)
    return {name: layer for layer in network.layers for name in layer.inputs if uses[name] == 1}


def _whole_buffer(buffer: str, batch: int, shape: Shape) -> Tensor:
    h, w, c = as_channels_last(shape)
    return Tensor(buffer, batch, h, w, c, 0, c)


def _gradient(tensor: Tensor) -> Tensor:
    return replace(tensor, buffer=f"d/{tensor.buffer}")


def _unschedulable(layer: Layer, purpose: str) -> ValueError:
    return ValueError(f"layer {layer.name!r}: the op {layer.op!r} cannot be scheduled for {purpose}")


class _Scheduler:
    """Schedules a network for training, in which every layer's output is kept for the backward pass."""

    def __init__(self, network: Network) -> None:
        self.layers, self.sole_readers = network.layers, sole_readers(network)
        self.inputs = {name: _whole_buffer(name, network.batch, each) for name, each in network.feeds.items()}
        self.values = dict(self.inputs)
        self.rectified: set[str] = set()  # tensors whose gradient must be zero wherever they are zero
        self.written: set[str] = set()
        for layer in self.layers:
            self.values[layer.name] = _whole_buffer(layer.name, network.batch, layer.out_shape)
            if layer.relu or (layer.op == "concat" and self.rectified.issuperset(layer.inputs)):
                self.rectified.add(layer.name)
        self._place_inside_concats()

    def build(self) -> Schedule:
        last = self.layers[-1]
        logits = self.values[last.name]
        forward: list[Step] = [step for layer in self.layers for step in self._forward(layer)]
        forward.append(Loss(logits, _gradient(logits)))
        backward: list[Step] = []
        if last.name in self.rectified:
            backward.append(Copy(last, _gradient(logits), self._gradient_target(last.name)))
        backward += [step for layer in reversed(self.layers) for step in self._backward(layer)]
        tensors = [each for value in self.values.values() for each in (value, _gradient(value))]
        buffers = {t.buffer: t.sides for t in tensors}
        outputs = {"logits": logits, "ddata": _gradient(self.values[DATA])}
        return Schedule(buffers, self.inputs, outputs, tuple(forward), tuple(backward))

    def _place_inside_concats(self) -> None:
        """Lets a layer that only feeds a concat write straight into its output, so that nothing is copied."""
        computed = {layer.name for layer in self.layers if layer.op not in _OPS_WITH_OWN_BUFFER}
        for layer in self.layers:
            if layer.op == "concat" and len(layer.out_shape) != 2:
                for name, part in self._parts(layer):
                    masked_alike = (name in self.rectified) == (layer.name in self.rectified)
                    if name in computed and name in self.sole_readers and masked_alike:
                        self.values[name] = part

    def _parts(self, layer: Layer) -> Iterator[tuple[str, Tensor]]:
        """Yields the name of each input of a concat or sum, with the part of the output that it goes to."""
        first = 0
        for name in layer.inputs:
            count = self.values[name].c
            yield name, self.values[layer.name].channels(first, count)
            first += count if layer.op == "concat" else 0

    def _forward(self, layer: Layer) -> Iterator[Step]:
        match layer.op:
            case "conv" | "fc" | "maxpool" | "avgpool":
                yield Forward(layer, self.values[layer.inputs[0]], self.values[layer.name])
            case "concat" | "sum":
                for index, (name, part) in enumerate(self._parts(layer)):
                    if self.values[name] != part:
                        target = Target(part, accumulate=layer.op == "sum" and index > 0)
                        is_last = index == len(layer.inputs) - 1
                        yield Copy(layer, self.values[name], target, layer.relu and is_last)
            case _:
                raise _unschedulable(layer, "training")

    def _backward(self, layer: Layer) -> Iterator[Step]:
        match layer.op:
            case "conv" | "fc" | "maxpool" | "avgpool":
                name, y = layer.inputs[0], self.values[layer.name]
                yield Backward(layer, self.values[name], y, _gradient(y), self._gradient_target(name))
            case "concat" | "sum":
                for name, part in self._parts(layer):
                    if self.values[name] != part:
                        yield Copy(layer, _gradient(part), self._gradient_target(name))
            case _:
                raise _unschedulable(layer, "training")

    def _gradient_target(self, name: str) -> Target:
        """Returns where a contribution to the named gradient goes. The first is stored, the rest added."""
        value = self.values[name]
        target = Target(_gradient(value), name in self.written, value if name in self.rectified else None)
        self.written.add(name)
        return target


class _ForwardScheduler(_Scheduler):
    """Schedules the forward pass alone, so a tensor may be overwritten once its last reader has run."""

    def __init__(self, network: Network) -> None:
        super().__init__(network)
        self.has_loss = not network.inference
        self.parameters: dict[str, Tensor] = {}
        self.tables: dict[Tensor, NDArray[np.float32]] = {}
        self.results, self.residuals = network.results, residuals(network)
        self.gates = {  # for a linear layer's name, the activation that it applies as it stores its result
            layer.name: reader
            for layer in self.layers
            if layer.op == "linear" and layer.bounds == UNBOUNDED
            if (reader := self.sole_readers.get(layer.name)) and reader.op in GATES
        }

    def build(self) -> Schedule:
        fused = {layer.name for layer, _ in self.residuals.values()}
        fused |= {layer.name for layer in self.gates.values()}
        forward = [step for layer in self.layers if layer.name not in fused for step in self._forward(layer)]
        outputs = {each.name: self.values[each.layer] for each in self.results}
        tensors = [*self.values.values(), *self.parameters.values(), *self.tables]
        if self.has_loss:
            gradient = _gradient(outputs["logits"])
            forward.append(Loss(outputs["logits"], gradient))
            tensors.append(gradient)
        buffers = {t.buffer: t.sides for t in tensors}
        return Schedule(buffers, self.inputs, outputs, tuple(forward), (), self.parameters, self.tables)

    def _forward(self, layer: Layer) -> Iterator[Step]:
        xs, y = [self.values[name] for name in layer.inputs], self.values[layer.name]
        match layer.op:
            case "conv" | "fc" | "linear" if layer.name in self.residuals:
                total, kept = self.residuals[layer.name]
                y = self.values[layer.name] = self.values[total.name] = self.values[kept]
                yield Forward(replace(layer, relu=total.relu, clip=total.clip), xs[0], y, accumulate=True)
            case "linear" if gate := self.gates.get(layer.name):
                self.values[gate.name] = y
                yield Forward(layer, xs[0], y, function=cast(Function, gate.op))
            case "conv" | "fc" | "linear" | "maxpool" | "avgpool":
                yield Forward(layer, xs[0], y)
                if layer.counted_pad:
                    yield Map(layer, y, y, times=self._average_correction(layer))
            case "concat":
                yield from self._concat(layer, xs, y)
            case "sum" | "mul":
                yield from self._combine(layer, xs, y)
            case "scale":
                weight, bias = self._parameters(layer)
                yield Map(layer, xs[0], y, weight, bias, layer.bounds)
            case "constant":
                (self.values[layer.name],) = self._parameters(layer)
            case "reshape":
                (x,), moves = xs, Gather(layer, xs[0], y)
                if x.buffer not in self.inputs and np.array_equal(moves.sources, np.arange(y.flat().c)):
                    self.values[layer.name] = replace(y, buffer=x.buffer)
                else:
                    yield moves
            case "slice":
                yield Gather(layer, xs[0], y)
            case "softmax":
                yield Softmax(layer, xs[0], y)
            case "sigmoid" | "silu" | "hardswish" | "gelu" | "gelu_tanh" | "tanh":
                yield Map(layer, xs[0], y, function=layer.op)
            case "layer_norm":
                yield Normalise(layer, xs[0], y, *self._parameters(layer))
            case "embedding":
                yield Lookup(layer, xs[0], y, *self._parameters(layer))
            case "attention":
                yield Attend(layer, y, *xs)
            case "matmul":
                yield Multiply(layer, y, *xs)
            case _:
                raise _unschedulable(layer, "a forward pass")

    def _concat(self, layer: Layer, xs: list[Tensor], y: Tensor) -> Iterator[Copy | Map]:
        """Sequences are joined as flat vectors, which puts their tokens one after another."""
        if len(layer.out_shape) == 2:
            xs, y = [x.flat() for x in xs], y.flat()
        for x, first in zip(xs, accumulate((x.c for x in xs), initial=0), strict=False):
            if x != (part := y.channels(first, x.c)):
                yield Copy(layer, x, Target(part)) if x.n == part.n else Map(layer, x, part)

    def _combine(self, layer: Layer, xs: list[Tensor], y: Tensor) -> Iterator[Map]:
        """Yields the steps of a sum or a mul. The largest input comes first, and the others are broadcast."""
        x, *others = sorted(xs, key=lambda each: -each.n * each.h * each.w * each.c)
        if layer.op == "mul":
            yield Map(layer, x, y, times=others[0], bounds=layer.bounds)
            return
        for other in others[:-1]:
            yield Map(layer, x, y, plus=other)
            x = y
        yield Map(layer, x, y, plus=others[-1] if others else None, bounds=layer.bounds)

    def _parameters(self, layer: Layer) -> tuple[Tensor, ...]:
        own = {name: _whole_buffer(f"p/{name}", 1, shape) for name, shape in layer.parameters.items()}
        self.parameters |= own
        return tuple(own.values())

    def _average_correction(self, layer: Layer) -> Tensor:
        """Adds a table of factors that turn a mean over the whole window into one over the counted taps."""
        assert layer.counted_pad
        window, counts = layer.window, []
        for axis in (0, 1):
            starts = np.arange(layer.out_shape[1 + axis]) * window.stride[axis] - window.pad[axis]
            taps = starts[:, None] + np.arange(window.kernel[axis]) * window.dilation[axis]
            before, after = layer.counted_pad[axis::2]
            counts.append(((taps >= -before) & (taps < layer.in_shape[1 + axis] + after)).sum(axis=1))
        table = _whole_buffer(f"t/{layer.name}", 1, (1, *layer.out_shape[1:]))
        self.tables[table] = (prod(window.kernel) / np.outer(*counts)).astype(np.float32)[None, :, :, None]
        return table
