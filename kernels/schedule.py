"""Turns a network into the steps that a device runs. Both numba engines execute this one schedule.

All decisions about the graph are made here: where tensors live, whether a gradient is stored or added to an
earlier one, and where a ReLU's derivative is applied. A device only supplies a kernel for each kind of step.

A schedule with a backward pass has only Forward, Backward, Copy and Loss steps. A forward-only schedule may
also have Map, Gather and Softmax steps, and Forward steps that accumulate.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from math import inf, prod

import numpy as np
from numpy.typing import NDArray

from .problems import DATA, Function, Layer, Network, Shape

LOSS = "loss"  # the label of the loss step in per-layer times
UNBOUNDED = (-inf, inf)
# These layers always get a buffer of their own, and never write straight into a concat's output.
_OPS_WITH_OWN_BUFFER = ("concat", "sum", "constant", "reshape", "softmax")


@dataclass(frozen=True)
class Tensor:
    """The channels [offset, offset + c) of an NHWC buffer that has `pitch` channels.

    A tensor with c < pitch is called a slice. A flat vector of features has h = w = 1.
    """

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
    """The destination of a result, which is stored in `tensor` or, with `accumulate`, added to it.

    Before that, the result is set to zero wherever `mask` <= 0, which applies a ReLU's derivative.
    """

    tensor: Tensor
    accumulate: bool = False
    mask: Tensor | None = None


@dataclass(frozen=True)
class Forward:
    """The forward pass of a conv, fc or pool layer, including its bias and the clip to `layer.bounds`.

    x is a whole buffer, and y may be a slice of a concat's output. With `accumulate`, y already holds a
    residual, which is added before the clip. An average pool always divides by the size of its window. If the
    layer needs another divisor, a Map step follows and corrects the result.
    """

    layer: Layer
    x: Tensor
    y: Tensor
    accumulate: bool = False


@dataclass(frozen=True)
class Backward:
    """The backward pass of a conv, fc or pool layer: it computes dx, then updates the parameters by SGD.

    dx is computed from the weights before the update. It is a whole buffer, and its mask, if any, is x. dy is
    sliced like y, and the derivative of the layer's own ReLU has already been applied to it.
    """

    layer: Layer
    x: Tensor
    y: Tensor
    dy: Tensor
    dx: Target


@dataclass(frozen=True)
class Copy:
    """An elementwise copy or addition, which implements concat and sum in both passes.

    `relu` is applied last. Any of the tensors may be a slice.
    """

    layer: Layer
    source: Tensor
    target: Target
    relu: bool = False


@dataclass(frozen=True)
class Loss:
    """Computes the mean softmax cross-entropy of the logits against the labels, and its gradient."""

    logits: Tensor
    gradient: Tensor


@dataclass(frozen=True)
class Map:
    """Computes y = function(clip(x × times + plus)). An operand's n, h, w or c of 1 is broadcast.

    Each operand is either a whole buffer or y itself. y may be a slice.
    """

    layer: Layer
    x: Tensor
    y: Tensor
    times: Tensor | None = None
    plus: Tensor | None = None
    bounds: tuple[float, float] = UNBOUNDED
    function: Function | None = None


@dataclass(frozen=True)
class Gather:
    """Computes y[i] = x[sources[i]] within each image, for a reshape. x and y are whole buffers."""

    layer: Layer
    x: Tensor
    y: Tensor

    @property
    def sources(self) -> NDArray[np.int32]:
        x, y, layer = self.x, self.y, self.layer
        places = np.arange(x.h * x.w * x.c, dtype=np.int32).reshape(x.h, x.w, x.c).transpose(2, 0, 1)
        moved = places.reshape(layer.view).transpose(layer.axes) if layer.axes else places
        return moved.reshape(y.c, y.h, y.w).transpose(1, 2, 0).ravel()


@dataclass(frozen=True)
class Softmax:
    """Computes a softmax over the channels of each pixel. x and y are whole buffers."""

    layer: Layer
    x: Tensor
    y: Tensor


Step = Forward | Backward | Copy | Loss | Map | Gather | Softmax


@dataclass(frozen=True)
class Schedule:
    """The buffers that a network needs, and the steps of its two passes in running order."""

    buffers: dict[str, tuple[int, int, int, int]]  # name -> (n, h, w, pitch)
    data: Tensor
    data_gradient: Tensor  # it has a buffer only if there is a backward pass
    logits: Tensor
    forward: tuple[Step, ...]  # ends with the loss, unless the network is for inference
    backward: tuple[Step, ...]
    # Read-only buffers with n = 1. The device loads each with the named parameter, reordered from CHW to HWC.
    parameters: dict[str, Tensor] = field(default_factory=dict)
    # More read-only buffers with n = 1. The device fills each with these values, which have its shape.
    tables: dict[Tensor, NDArray[np.float32]] = field(default_factory=dict)


def label(step: Step) -> str:
    """Returns the name under which the step counts in per-layer times."""
    return LOSS if isinstance(step, Loss) else step.layer.name


def schedule(network: Network, backward: bool = True) -> Schedule:
    """Returns the network's schedule. A network for inference never gets a backward pass."""
    return (_Scheduler if backward and not network.inference else _ForwardScheduler)(network).build()


def residuals(network: Network) -> dict[str, tuple[Layer, str]]:
    """Finds the conv and fc layers that can be fused with the two-input sum that reads them.

    Such a layer adds its result in place onto the sum's other input, the residual. The result maps the
    layer's name to the sum and to the name of the residual.
    """
    order = {DATA: -1} | {layer.name: index for index, layer in enumerate(network.layers)}
    readers: dict[str, list[Layer]] = {}
    for layer in network.layers:
        for name in layer.inputs:
            readers.setdefault(name, []).append(layer)
    found = {}
    for layer in network.layers:
        if layer.op != "sum" or len(layer.inputs) != 2 or DATA in layer.inputs:
            continue
        kept, last = (network.layers[index] for index in sorted(order[name] for name in layer.inputs))
        others = [reader for reader in readers[kept.name] if reader is not layer]
        if (
            last.op in ("conv", "fc")
            and last.bounds == UNBOUNDED
            and len(readers[last.name]) == 1
            and last.out_shape == kept.out_shape
            and kept.op not in ("constant", "reshape")  # a reshape may share its input's buffer
            and all(order[each.name] < order[last.name] and each.op != "reshape" for each in others)
        ):
            found[last.name] = layer, kept.name
    return found


def _whole_buffer(buffer: str, batch: int, shape: Shape) -> Tensor:
    c, h, w = (*shape, 1, 1)[:3]
    return Tensor(buffer, batch, h, w, c, 0, c)


def _gradient(tensor: Tensor) -> Tensor:
    return replace(tensor, buffer=f"d/{tensor.buffer}")


def _unschedulable(layer: Layer, purpose: str) -> ValueError:
    return ValueError(f"layer {layer.name!r}: the op {layer.op!r} cannot be scheduled for {purpose}")


class _Scheduler:
    """Schedules a network for training, in which every layer's output is kept for the backward pass."""

    def __init__(self, network: Network) -> None:
        self.layers = network.layers
        self.values = {DATA: _whole_buffer(DATA, network.batch, network.input_shape)}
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
        buffers = {t.buffer: (t.n, t.h, t.w, t.pitch) for t in tensors}
        data = self.values[DATA]
        return Schedule(buffers, data, _gradient(data), logits, tuple(forward), tuple(backward))

    def _place_inside_concats(self) -> None:
        """Lets a layer that only feeds a concat write straight into its output, so that nothing is copied."""
        readers = Counter(name for layer in self.layers for name in layer.inputs)
        computed = {layer.name for layer in self.layers if layer.op not in _OPS_WITH_OWN_BUFFER}
        for layer in self.layers:
            if layer.op == "concat":
                for name, part in self._parts(layer):
                    masked_alike = (name in self.rectified) == (layer.name in self.rectified)
                    if name in computed and readers[name] == 1 and masked_alike:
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
        self.residuals = residuals(network)

    def build(self) -> Schedule:
        fused = {layer.name for layer, _ in self.residuals.values()}
        forward = [step for layer in self.layers if layer.name not in fused for step in self._forward(layer)]
        data, logits = self.values[DATA], self.values[self.layers[-1].name]
        tensors = [*self.values.values(), *self.parameters.values(), *self.tables]
        if self.has_loss:
            forward.append(Loss(logits, _gradient(logits)))
            tensors.append(_gradient(logits))
        buffers = {t.buffer: (t.n, t.h, t.w, t.pitch) for t in tensors}
        return Schedule(
            buffers, data, _gradient(data), logits, tuple(forward), (), self.parameters, self.tables
        )

    def _forward(self, layer: Layer) -> Iterator[Step]:
        xs, y = [self.values[name] for name in layer.inputs], self.values[layer.name]
        match layer.op:
            case "conv" | "fc" if layer.name in self.residuals:
                total, kept = self.residuals[layer.name]
                y = self.values[layer.name] = self.values[total.name] = self.values[kept]
                yield Forward(replace(layer, relu=total.relu, clip=total.clip), xs[0], y, accumulate=True)
            case "conv" | "fc" | "maxpool" | "avgpool":
                yield Forward(layer, xs[0], y)
                if layer.counted_pad:
                    yield Map(layer, y, y, times=self._average_correction(layer))
            case "concat":
                for name, part in self._parts(layer):
                    if (x := self.values[name]) != part:
                        yield Copy(layer, x, Target(part)) if x.n == part.n else Map(layer, x, part)
            case "sum" | "mul":
                yield from self._combine(layer, xs, y)
            case "scale":
                weight, bias = self._parameters(layer)
                yield Map(layer, xs[0], y, weight, bias, layer.bounds)
            case "constant":
                (self.values[layer.name],) = self._parameters(layer)
            case "reshape":
                (x,), moves = xs, Gather(layer, xs[0], y)
                in_order = np.array_equal(moves.sources, np.arange(y.h * y.w * y.c))
                if in_order and replace(x, buffer=y.buffer) == y and x.buffer != DATA:
                    self.values[layer.name] = x
                else:
                    yield moves
            case "softmax":
                yield Softmax(layer, xs[0], y)
            case "sigmoid" | "silu" | "hardswish":
                yield Map(layer, xs[0], y, function=layer.op)
            case _:
                raise _unschedulable(layer, "a forward pass")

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
