"""Plans one pass of a network's schedule: gives its tensors memory, and turns each step into launches."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from math import inf, prod
from typing import NamedTuple, assert_never

import numpy as np

from ...problems import Layer
from ...schedule import (
    Backward,
    Copy,
    Forward,
    Gather,
    Loss,
    Map,
    Schedule,
    Softmax,
    Step,
    Target,
    Tensor,
    label,
)
from ..conv.convolution import Convolution, as_nchw
from ..conv.transform_basis import Pooled
from ..layers import elementwise, fully_connected, pooling
from ..layers.loss import softmax_loss
from ..layers.softmax import softmax
from ..runtime.copying import copy
from ..runtime.memory import Array, Table, Workspace
from ..runtime.plan import Stage
from ..runtime.sink import Sink, part_of
from .placement import place


class State(NamedTuple):
    """The arrays that live on from one pass to the next."""

    parameters: Mapping[str, tuple[Array, Array]]  # Each conv and fc layer has its weights and its bias here.
    labels: Table
    rate: Array  # This holds the negative of the step size.
    loss: Array


class _LayerPlanners(NamedTuple):
    forward: Callable[[Forward], list[Stage]]
    backward: Callable[[Backward], list[Stage]]


def _tensors(step: Step) -> Iterator[Tensor | None]:
    """Yields the tensors that the kernels of a step read or write."""
    match step:
        case Forward() | Gather() | Softmax():
            yield from (step.x, step.y)
        case Map():
            yield from (step.x, step.times, step.plus, step.y)
        case Copy():
            yield from (step.source, step.target.mask, step.target.tensor)
        case Loss():
            yield from (step.logits, step.gradient)
        case Backward():
            if step.layer.op != "maxpool":  # A max pool reads its winners in place of x.
                yield step.x
            yield from (step.dy, step.dx.tensor)
        case _:
            assert_never(step)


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
        self._pools = self._fusable_pools()
        self._steps = [step for step in (*order.forward, *order.backward) if step not in self._pools.values()]
        self.dense_algorithms: set[str] = set()
        # Layers that prepare their weights have their stages here.
        self.preparations: dict[str, list[Stage]] = {}
        self._flattened: dict[str, Array] = {}
        self._winners: dict[str, Array] = {}

        uses = [[tensor.buffer for tensor in self._touched(step) if tensor] for step in self._steps]
        sizes = {name: prod(shape) for name, shape in order.buffers.items() if name not in pinned}
        offsets, total = place(sizes, uses)
        memory = space.temporary("tensors", (total,))
        self._buffers = dict(pinned) | {
            name: memory[start : start + sizes[name]].reshape(order.buffers[name])
            for name, start in offsets.items()
        }

    def steps(self) -> list[tuple[str, list[Stage]]]:
        steps, space = [], self._space
        for step in self._steps:
            steps.append((label(step), self._stages(step)))
            if space.preparation:
                self.preparations[label(step)], space.preparation = space.preparation, []
        return steps

    def _fusable_pools(self) -> dict[str, Forward]:
        """Finds the max pools to fuse into the conv before them, and returns them by that conv's name.

        Such a pool must be the only reader of the conv's result.
        """
        order, pools = self._order, {}
        uses = Counter(tensor.buffer for step in order.forward for tensor in _tensors(step) if tensor)
        for conv, pool in zip(order.forward, order.forward[1:], strict=False):
            if not (isinstance(conv, Forward) and isinstance(pool, Forward) and pool.layer.op == "maxpool"):
                continue
            window, size = pool.layer.window, pool.layer.window.kernel[0]
            if (
                conv.layer.op == "conv"
                and pool.x == conv.y
                and uses[conv.y.buffer] == 2
                and pool.y.pitch == pool.y.c
                and window == type(window)((size, size), (size, size))
                and size > 1
                and self.convolutions[conv.layer.name].can_pool(size)
            ):
                pools[conv.layer.name] = pool
        return pools

    def _touched(self, step: Step) -> Iterator[Tensor | None]:
        """Yields a step's tensors. A conv with a fused pool writes the pool's result in place of its own."""
        if isinstance(step, Forward) and step.layer.name in self._pools:
            return iter((step.x, self._pools[step.layer.name].y))
        return _tensors(step)

    def _view(self, tensor: Tensor) -> Array:
        return self._buffers[tensor.buffer][..., tensor.offset : tensor.offset + tensor.c]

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

    def _conv(self, step: Forward) -> list[Stage]:
        name, x = step.layer.name, self._view(step.x)
        convolution, (w, _) = self.convolutions[name], self._state.parameters[name]
        if pool := self._pools.get(name):
            pooled = Pooled(pool.layer.window.kernel[0], *self._winners_and_floor(pool))
            return convolution.forward(x, w, self._output(step, self._view(pool.y)), pooled)
        return convolution.forward(x, w, self._output(step, self._view(step.y)))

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
