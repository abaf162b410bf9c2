"""Turns a network into the steps that a device runs. Both numba engines execute this one schedule.

All decisions about the graph are made here: where tensors live, which gradient is written first and which
is added, and where a ReLU's derivative is applied. A device only supplies a kernel for each kind of step.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

from .problems import DATA, Layer, Network, Shape

LOSS = "loss"  # the label of the loss step in per-layer times


@dataclass(frozen=True)
class Tensor:
    """Channels [offset, offset + c) of an NHWC buffer that has `pitch` channels. Features have h = w = 1."""

    buffer: str
    n: int
    h: int
    w: int
    c: int
    offset: int
    pitch: int

    def channels(self, first: int, count: int) -> "Tensor":
        return replace(self, offset=self.offset + first, c=count)


@dataclass(frozen=True)
class Target:
    """Where a result goes: zeroed where `mask` <= 0 (a ReLU's derivative), then stored or added."""

    tensor: Tensor
    accumulate: bool = False
    mask: Tensor | None = None


@dataclass(frozen=True)
class Forward:
    """A conv, fc or pool with its bias and ReLU. x is a whole buffer; y may be a slice of a concat."""

    layer: Layer
    x: Tensor
    y: Tensor


@dataclass(frozen=True)
class Backward:
    """The input's gradient from the weights as they were, then the SGD update of the layer's parameters.

    dy already carries the layer's own ReLU. It is sliced like y. dx is a whole buffer, and its mask is x.
    """

    layer: Layer
    x: Tensor
    y: Tensor
    dy: Tensor
    dx: Target


@dataclass(frozen=True)
class Copy:
    """Elementwise, for concat and sum in both directions. `relu` comes last. Any tensor may be a slice."""

    layer: Layer
    source: Tensor
    target: Target
    relu: bool = False


@dataclass(frozen=True)
class Loss:
    """Mean softmax cross-entropy against the labels, and its gradient."""

    logits: Tensor
    gradient: Tensor


Step = Forward | Backward | Copy | Loss


@dataclass(frozen=True)
class Schedule:
    buffers: dict[str, tuple[int, int, int, int]]  # name -> (n, h, w, pitch)
    data: Tensor
    data_gradient: Tensor
    logits: Tensor
    forward: tuple[Step, ...]  # ends with the loss
    backward: tuple[Step, ...]


def label(step: Step) -> str:
    return LOSS if isinstance(step, Loss) else step.layer.name


def schedule(network: Network) -> Schedule:
    return _Scheduler(network).build()


def _whole(buffer: str, batch: int, shape: Shape) -> Tensor:
    c, h, w = (*shape, 1, 1)[:3]
    return Tensor(buffer, batch, h, w, c, 0, c)


def _gradient(tensor: Tensor) -> Tensor:
    return replace(tensor, buffer=f"d/{tensor.buffer}")


class _Scheduler:
    def __init__(self, network: Network) -> None:
        self.layers = network.layers
        self.values = {DATA: _whole(DATA, network.batch, network.input_shape)}
        self.rectified: set[str] = set()  # tensors whose gradient must be zero wherever they are zero
        self.written: set[str] = set()
        for layer in self.layers:
            self.values[layer.name] = _whole(layer.name, network.batch, layer.out_shape)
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
        buffers = {t.buffer: (t.n, t.h, t.w, t.pitch) for t in tensors}
        data = self.values[DATA]
        return Schedule(buffers, data, _gradient(data), logits, tuple(forward), tuple(backward))

    def _place_inside_concats(self) -> None:
        """Let a layer that only feeds a concat write straight into it, so that nothing is copied."""
        readers = Counter(name for layer in self.layers for name in layer.inputs)
        computed = {layer.name for layer in self.layers if layer.op not in ("concat", "sum")}
        for layer in self.layers:
            if layer.op == "concat":
                for name, part in self._parts(layer):
                    masked_alike = (name in self.rectified) == (layer.name in self.rectified)
                    if name in computed and readers[name] == 1 and masked_alike:
                        self.values[name] = part

    def _parts(self, layer: Layer) -> Iterator[tuple[str, Tensor]]:
        """Each input of a concat or sum, with the part of the output that it goes to."""
        first = 0
        for name in layer.inputs:
            count = self.values[name].c
            yield name, self.values[layer.name].channels(first, count)
            first += count if layer.op == "concat" else 0

    def _forward(self, layer: Layer) -> Iterator[Step]:
        if layer.op not in ("concat", "sum"):
            yield Forward(layer, self.values[layer.inputs[0]], self.values[layer.name])
            return
        for index, (name, part) in enumerate(self._parts(layer)):
            if self.values[name] != part:
                target = Target(part, accumulate=layer.op == "sum" and index > 0)
                yield Copy(layer, self.values[name], target, layer.relu and index == len(layer.inputs) - 1)

    def _backward(self, layer: Layer) -> Iterator[Step]:
        if layer.op not in ("concat", "sum"):
            name, y = layer.inputs[0], self.values[layer.name]
            yield Backward(layer, self.values[name], y, _gradient(y), self._gradient_target(name))
            return
        for name, part in self._parts(layer):
            if self.values[name] != part:
                yield Copy(layer, _gradient(part), self._gradient_target(name))

    def _gradient_target(self, name: str) -> Target:
        value = self.values[name]
        target = Target(_gradient(value), name in self.written, value if name in self.rectified else None)
        self.written.add(name)
        return target
