"""Plans one pass of a network's schedule: gives its tensors memory, and turns each step into launches."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from math import inf, prod
from typing import NamedTuple, assert_never

import numpy as np

from ...problems import Layer, Shape
from ...schedule import Schedule
from ...steps import (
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
    label,
)
from ..conv.chain import Chain, Link
from ..conv.convolution import Convolution, Work, as_nchw
from ..conv.transform_basis import Pooled
from ..layers import elementwise, fully_connected, pooling
from ..layers.attention import attention
from ..layers.embedding import embedding
from ..layers.layer_norm import layer_norm
from ..layers.loss import softmax_loss
from ..layers.softmax import softmax
from ..matmul import strassen
from ..matmul.indexed import matmul, side_by_side
from ..runtime.copying import copy
from ..runtime.memory import Array, Table, Workspace, ceil_div
from ..runtime.plan import Stage
from ..runtime.sink import Sink, part_of
from ..runtime.stopwatch import Tallies
from ..simd.target import LINE
from .fusion import Chained, chains, fusable_pools, tensors_of
from .placement import place

_ALIASING_FLOATS = 256  # A cache's sets repeat every 4 KiB, so pixels of such a size fall into few of them.


class State(NamedTuple):
    """The arrays that live on from one pass to the next."""

    parameters: Mapping[str, tuple[Array, Array]]  # the weights and bias of each conv, fc and linear layer
    labels: Table
    rate: Array  # This holds the negative of the step size.
    loss: Array


class _LayerPlanners(NamedTuple):
    forward: Callable[[Forward], list[Stage]]
    backward: Callable[[Backward], list[Stage]]


def _takes_gaps(step: Step) -> bool:
    """Tells whether the step's kernels take tensors with a gap after each pixel."""
    if isinstance(step, Forward):
        return step.layer.op != "fc" and step.layer.groups == 1
    return isinstance(step, Normalise | Attend)


class PassPlanner:
    """Plans one pass. `pinned` holds the buffers that are used from outside. The others share one array."""

    def __init__(self, space: Workspace, order: Schedule, state: State, pinned: Mapping[str, Array]) -> None:
        self._space, self._order, self._state = space, order, state
        self.convolutions = {
            step.layer.name: Convolution(space, step.layer.as_conv(step.x.n))
            for step in order.forward
            if isinstance(step, Forward) and step.layer.op == "conv"
        }
        self._masked = {
            step.layer.name for step in order.backward if isinstance(step, Backward) and step.dx.mask
        }
        self._pools = fusable_pools(order, self.convolutions)
        dense = {name for name, each in self.convolutions.items() if each.is_prepared_product}
        self._chains = {} if order.backward else chains(order, dense - set(self._pools), space.threads)
        self._followers = {name: [pool] for name, pool in self._pools.items()}
        self._followers |= {name: chained.steps[1:] for name, chained in self._chains.items()}
        fused = [step for steps in self._followers.values() for step in steps]
        self._steps = [step for step in (*order.forward, *order.backward) if step not in fused]
        self.tallies: dict[str, Tallies] = {}  # These divide a chain's time, which goes by its first layer.
        self.dense_algorithms: set[str] = set()
        self.linears: dict[str, tuple[str, Work]] = {}  # each linear layer's algorithm, and what that does
        # Layers that prepare their weights have their stages here.
        self.preparations: dict[str, list[Stage]] = {}
        self._flattened: dict[str, Array] = {}
        self._winners: dict[str, Array] = {}

        uses = [[tensor.buffer for tensor in self._touched(step) if tensor] for step in self._steps]
        shapes = {name: shape for name, shape in self._buffer_shapes().items() if name not in pinned}
        sizes = {name: prod(shape) for name, shape in shapes.items()}
        offsets, total = place(sizes, uses)
        memory = space.temporary("tensors", (total,))
        self._buffers = dict(pinned) | {
            name: memory[start : start + sizes[name]].reshape(shapes[name]) for name, start in offsets.items()
        }

    def steps(self) -> list[tuple[str, list[Stage]]]:
        steps, space = [], self._space
        for step in self._steps:
            steps.append((label(step), self._stages(step)))
            if space.preparation:
                self.preparations[label(step)], space.preparation = space.preparation, []
        return steps

    def _buffer_shapes(self) -> dict[str, Shape]:
        """Adds a cache line to wide pixels whose size would put a register tile's rows in few cache sets.

        A buffer stays as it is if a step needs it contiguous, or sees it with other sides.
        """
        exact = {
            tensor.buffer
            for step in self._steps
            for tensor in tensors_of(step)
            if tensor
            if self._order.backward
            or not _takes_gaps(step)
            or tensor.sides != self._order.buffers[tensor.buffer]
        }
        return {
            name: shape if name in exact or shape[-1] % _ALIASING_FLOATS else (*shape[:-1], shape[-1] + LINE)
            for name, shape in self._order.buffers.items()
        }

    def _touched(self, step: Step) -> Iterator[Tensor | None]:
        """Yields a step's tensors. A layer that others are fused into writes the last one's result."""
        if isinstance(step, Forward) and (followers := self._followers.get(step.layer.name)):
            return iter((step.x, followers[-1].y))
        return tensors_of(step)

    def _view(self, tensor: Tensor) -> Array:
        whole = self._buffers[tensor.buffer].reshape(*tensor.sides[:3], -1)
        return whole[..., tensor.offset : tensor.offset + tensor.c]

    def _rows(self, tensor: Tensor) -> Array:
        """Returns a view with a row for each pixel or token of the whole batch."""
        return self._view(tensor).reshape(-1, tensor.c, copy=False)

    def _matrix(self, features: Tensor) -> Array:
        return self._view(features)[:, 0, 0]

    def _sink(self, target: Target) -> Sink:
        mask = self._view(target.mask) if target.mask else None
        return Sink(self._view(target.tensor), beta=float(target.accumulate), mask=mask)

    def _stages(self, step: Step) -> list[Stage]:
        space = self._space
        match step:
            case Loss():
                logits, gradient = self._matrix(step.logits), self._matrix(step.gradient)
                return softmax_loss(space, logits, self._state.labels, gradient, self._state.loss)
            case Copy():
                sink = self._sink(step.target)._replace(low=0.0 if step.relu else -inf)
                return [[copy(space, self._view(step.source), sink)]]
            case Forward() if step.layer.op == "linear":
                return self._linear(step)
            case Forward():
                return self._planners(step.layer).forward(step)
            case Backward():
                return self._planners(step.layer).backward(step)
            case Map():
                times, plus = (self._view(each) if each else None for each in (step.times, step.plus))
                x, y = self._view(step.x), self._view(step.y)
                return [[elementwise.apply(space, x, y, times, plus, step.bounds, step.function)]]
            case Gather():
                sources = step.sources.astype(np.int64)
                return [[elementwise.gather(space, self._view(step.x), self._view(step.y), sources)]]
            case Softmax():
                x, y = (self._view(each).reshape(-1, each.c, 1) for each in (step.x, step.y))
                return softmax(space, x, y)
            case Normalise():
                x, y, weight, bias = map(self._rows, (step.x, step.y, step.weight, step.bias))
                return layer_norm(space, x, y, weight, bias, step.layer.eps)
            case Lookup():
                tokens, table = self._matrix(step.x), self._rows(step.table)
                return embedding(space, tokens, table, self._rows(step.y), step.layer.padding_token)
            case Attend():
                return self._attention(step)
            case Multiply():
                return self._products(step)
            case _:
                assert_never(step)

    def _planners(self, layer: Layer) -> _LayerPlanners:
        match layer.op:
            case "conv":
                return _LayerPlanners(self._conv, self._conv_backward)
            case "fc":
                return _LayerPlanners(self._dense, self._dense_backward)
            case "maxpool":
                return _LayerPlanners(self._max_pool, self._max_pool_backward)
            case "avgpool":
                return _LayerPlanners(self._average_pool, self._average_pool_backward)
        raise ValueError(f"layer {layer.name}: the CPU kernels cannot run {layer.op} in this pass")

    def _output(self, step: Forward, y: Array) -> Sink:
        (low, high), (_, bias) = step.layer.bounds, self._state.parameters[step.layer.name]
        return Sink(y, beta=float(step.accumulate), bias=bias, low=low, high=high)

    def _linear(self, step: Forward) -> list[Stage]:
        (w, _), x, y = self._state.parameters[step.layer.name], self._rows(step.x), self._rows(step.y)
        sizes = len(x), len(w), x.shape[1]
        levels = strassen.best_levels(self._space, *sizes)
        self.linears[step.layer.name] = strassen.describe(levels), Work(*strassen.work(*sizes, levels))
        return [strassen.product(self._space, x, w, self._output(step, y), step.function, levels)]

    def _attention(self, step: Attend) -> list[Stage]:
        q, k, v, y = (
            self._view(each).reshape(each.n, each.h, step.layer.heads, -1, copy=False).swapaxes(1, 2)
            for each in (step.q, step.k, step.v, step.y)
        )
        mask = self._matrix(step.mask) if step.mask else None
        return attention(self._space, q, k, v, y, causal=step.layer.causal, mask=mask)

    def _products(self, step: Multiply) -> list[Stage]:
        count = step.y.n * step.layer.groups
        a, b, y = (self._view(each).reshape(count, -1, each.c) for each in (step.a, step.b, step.y))
        space = Workspace(ceil_div(self._space.threads, count))  # The products share out the threads.
        operands = zip(a, b.mT if step.layer.transposed else b, map(Sink, y), strict=True)
        return side_by_side(matmul(space, *each) for each in operands)

    def _conv(self, step: Forward) -> list[Stage]:
        name, x = step.layer.name, self._view(step.x)
        convolution, (w, _) = self.convolutions[name], self._state.parameters[name]
        if chained := self._chains.get(name):
            return self._chain(chained)
        if pool := self._pools.get(name):
            pooled = Pooled(pool.layer.window.kernel[0], *self._winners_and_floor(pool))
            return convolution.forward(x, w, self._output(step, self._view(pool.y)), pooled)
        return convolution.forward(x, w, self._output(step, self._view(step.y)))

    def _chain(self, chained: Chained) -> list[Stage]:
        def link(step: Forward) -> Link:
            w, _ = self._state.parameters[step.layer.name]
            return Link(step.layer.as_conv(step.x.n), w, partial(self._output, step))

        space, steps, (producer, centre, consumer, band) = self._space, chained.steps, chained
        x, y, stages = self._view(steps[0].x), self._view(steps[-1].y), []
        if steps[0].x.buffer == steps[-1].y.buffer:  # A band would overwrite rows that its neighbours read.
            x = space.temporary("chain input", x.shape)
            stages.append([copy(space, self._view(steps[0].x), Sink(x))])
        before, after = (link(each) if each else None for each in (producer, consumer))
        chain = Chain(space, before, link(centre), after)
        tallies = self.tallies[label(steps[0])] = Tallies(list(map(label, steps)), space.threads)
        stages.append(chain.stage(x, y, band, tallies.nanoseconds))
        for step, preparation in zip(steps, chain.preparations, strict=True):
            name = "depthwise" if step is centre else "direct, weights prepared"
            self.convolutions[step.layer.name].chosen["y"] = f"{name}, in a chain"
            if preparation:
                self.preparations[label(step)] = preparation
        return stages

    def _conv_backward(self, step: Backward) -> list[Stage]:
        (w, bias), rate = self._state.parameters[step.layer.name], self._state.rate
        dw, dbias = Sink(w, rate, beta=1), Sink(bias, rate, beta=1)
        x, dy = self._view(step.x), self._view(step.dy)
        return self.convolutions[step.layer.name].backward(x, w, dy, self._sink(step.dx), dw, dbias)

    def _dense(self, step: Forward) -> list[Stage]:
        (w, _), y = self._state.parameters[step.layer.name], self._output(step, self._matrix(step.y))
        x, stages = self._matrix(step.x), []
        if step.x.h * step.x.w > 1:
            # The weights take a map in CHW order. Reordering the map is far cheaper than reordering them.
            maps = as_nchw(self._view(step.x))
            x = self._flattened[step.layer.name] = self._space.lasting((len(maps), prod(maps.shape[1:])))
            stages.append([copy(self._space, maps, Sink(x.reshape(maps.shape)))])
        self.dense_algorithms.add(fully_connected.algorithm(self._space, x, w))
        return stages + fully_connected.forward(self._space, x, w, y)

    def _dense_backward(self, step: Backward) -> list[Stage]:
        (w, bias), rate = self._state.parameters[step.layer.name], self._state.rate
        dy, dx = self._matrix(step.dy), self._sink(step.dx)
        flat = self._flattened.get(step.layer.name)
        if flat is None:
            dx = part_of(dx, np.s_[:, 0, 0])
            return fully_connected.backward(self._space, self._matrix(step.x), w, bias, dy, dx, rate)
        dflat = self._space.temporary("flattened", flat.shape)
        stages = fully_connected.backward(self._space, flat, w, bias, dy, Sink(dflat), rate)
        maps = np.moveaxis(dflat.reshape(as_nchw(dx.values).shape), 1, 3)
        return [*stages, [copy(self._space, maps, dx)]]

    def _winners_and_floor(self, pool: Forward) -> tuple[Array | None, float]:
        """Returns the array in which a max pool records its winners, and the floor that a winner must exceed.

        After a ReLU, a window of zeros gets no winner. That applies the ReLU's derivative for free.
        """
        name, y = pool.layer.name, pool.y
        if self._order.backward:
            self._winners[name] = self._space.lasting((y.n, y.h, y.w, y.c))
        return self._winners.get(name), 0.0 if name in self._masked else -inf

    def _max_pool(self, step: Forward) -> list[Stage]:
        window, x, y = step.layer.window, self._view(step.x), Sink(self._view(step.y))
        return [[pooling.max_pool(self._space, window, x, y, *self._winners_and_floor(step))]]

    def _max_pool_backward(self, step: Backward) -> list[Stage]:
        window, dy = step.layer.window, self._view(step.dy)
        dx = Sink(self._view(step.dx.tensor), beta=float(step.dx.accumulate))
        return [[pooling.max_pool_backward(self._space, window, dy, self._winners[step.layer.name], dx)]]

    def _average_pool(self, step: Forward) -> list[Stage]:
        window, x, y = step.layer.window, self._view(step.x), Sink(self._view(step.y))
        return [[pooling.average_pool(self._space, window, x, y)]]

    def _average_pool_backward(self, step: Backward) -> list[Stage]:
        window, dy = step.layer.window, self._view(step.dy)
        return [[pooling.average_pool_backward(self._space, window, dy, self._sink(step.dx))]]
