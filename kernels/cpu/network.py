"""Runs a network's schedule: gives its tensors memory, and turns each step into kernel launches."""

from collections import defaultdict
from math import prod
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..problems import Layer, Network
from ..schedule import Backward, Copy, Forward, Loss, Step, Target, Tensor, label, schedule
from . import dense, pooling
from .convolution import Convolution, as_kcrs, as_nchw, empty_filters
from .copying import copy
from .loss import softmax_loss
from .memory import Array, Workspace, empty
from .plan import Plan, Stage
from .sink import Sink, part_of


class Executor:
    """`arrays` holds the data, parameters and outputs, as views in the layout that `problems` describes."""

    def __init__(self, network: Network, threads: int, *, backward: bool = True) -> None:
        self._network, self._space = network, Workspace(threads)
        order = schedule(network)
        self._buffers = {name: empty(shape) for name, shape in order.buffers.items()}
        self._labels = np.zeros(network.batch, np.int64)
        self._rate, self._loss = np.zeros(1, np.float32), empty((1,))  # the rate is minus the step size
        self._parameters: dict[str, tuple[Array, Array]] = {}
        self._convolutions: dict[str, Convolution] = {}
        self._flattened: dict[str, Array] = {}
        self._winners: dict[str, Array] = {}
        self._masked = {
            step.layer.name for step in order.backward if isinstance(step, Backward) and step.dx.mask
        }
        self._training = backward

        shape = (network.batch, *network.input_shape)
        self.arrays = {
            "data": as_nchw(self._view(order.data)).reshape(shape),
            "ddata": as_nchw(self._view(order.data_gradient)).reshape(shape),
            "logits": self._matrix(order.logits),
            "loss": self._loss.reshape(()),
        }
        for layer in network.layers:
            if layer.parameters:
                self._add_parameters(layer)
        self._forward = [(label(step), self._stages(step)) for step in order.forward]
        self._backward = [(label(step), self._stages(step)) for step in order.backward if backward]

    @property
    def labels(self) -> NDArray[np.int32]:
        return self._labels.astype(np.int32)

    @labels.setter
    def labels(self, labels: NDArray[Any]) -> None:
        if not np.all((labels >= 0) & (labels < self._network.classes)):
            raise ValueError(f"labels must be from 0 to {self._network.classes - 1}")
        self._labels[:] = labels

    @property
    def step_size(self) -> float:
        return float(-self._rate[0])

    @step_size.setter
    def step_size(self, size: float) -> None:
        self._rate[0] = -size

    def plan(self, *, backward: bool) -> Plan:
        return Plan([stage for _, stages in self._steps(backward) for stage in stages], self._space.threads)

    def layer_times(self, *, backward: bool) -> dict[str, float]:
        """Run the steps one by one, and add up the seconds for each layer."""
        plans = [(name, Plan(stages, self._space.threads)) for name, stages in self._steps(backward)]
        seconds: dict[str, float] = defaultdict(float)
        for name, plan in plans:
            start = perf_counter()
            plan.run()
            seconds[name] += perf_counter() - start
        return dict(seconds)

    def algorithms(self) -> dict[str, str]:
        chosen = {name: convolution.algorithm for name, convolution in self._convolutions.items()}
        if any(layer.op == "fc" for layer in self._network.layers):
            chosen["fully connected"] = dense.algorithm(self._network.batch)
        return chosen

    def _steps(self, backward: bool) -> list[tuple[str, list[Stage]]]:
        if backward and not self._training:
            raise ValueError("this executor was made for the forward pass only")
        return self._forward + self._backward if backward else self._forward

    def _add_parameters(self, layer: Layer) -> None:
        (weight_name, shape), (bias_name, bias_shape) = layer.parameters.items()
        weights, bias = empty_filters(shape) if layer.op == "conv" else empty(shape), empty(bias_shape)
        self._parameters[layer.name] = weights, bias
        self.arrays[weight_name] = as_kcrs(weights) if layer.op == "conv" else weights
        self.arrays[bias_name] = bias
        if layer.op == "conv":
            self._convolutions[layer.name] = Convolution(self._space, layer.as_conv(self._network.batch))

    def _view(self, tensor: Tensor) -> Array:
        return self._buffers[tensor.buffer][..., tensor.offset : tensor.offset + tensor.c]

    def _matrix(self, features: Tensor) -> Array:
        return self._view(features)[:, 0, 0]

    def _sink(self, target: Target) -> Sink:
        mask = self._view(target.mask) if target.mask else None
        return Sink(self._view(target.tensor), beta=float(target.accumulate), mask=mask)

    def _stages(self, step: Step) -> list[Stage]:
        match step:
            case Loss():
                logits, gradient = self._matrix(step.logits), self._matrix(step.gradient)
                return softmax_loss(self._space, logits, self._labels, gradient, self._loss)
            case Copy():
                sink = self._sink(step.target)._replace(relu=step.relu)
                return [[copy(self._space, self._view(step.source), sink)]]
            case Forward():
                by_op = {"conv": self._conv, "fc": self._dense}
                return by_op.get(step.layer.op, self._pool)(step)
            case Backward():
                backward_by_op = {"conv": self._conv_backward, "fc": self._dense_backward}
                return backward_by_op.get(step.layer.op, self._pool_backward)(step)

    def _conv(self, step: Forward) -> list[Stage]:
        w, bias = self._parameters[step.layer.name]
        y = Sink(self._view(step.y), bias=bias, relu=step.layer.relu)
        return self._convolutions[step.layer.name].forward(self._view(step.x), w, y)

    def _conv_backward(self, step: Backward) -> list[Stage]:
        w, bias = self._parameters[step.layer.name]
        dw, dbias = Sink(w, self._rate, beta=1), Sink(bias, self._rate, beta=1)
        x, dy = self._view(step.x), self._view(step.dy)
        return self._convolutions[step.layer.name].backward(x, w, dy, self._sink(step.dx), dw, dbias)

    def _dense(self, step: Forward) -> list[Stage]:
        w, bias = self._parameters[step.layer.name]
        y = Sink(self._matrix(step.y), bias=bias, relu=step.layer.relu)
        if step.x.h * step.x.w == 1:
            return dense.forward(self._space, self._matrix(step.x), w, y)
        # The weights take a map in CHW order. Reordering the map is far cheaper than reordering them.
        x = as_nchw(self._view(step.x))
        flat = self._flattened[step.layer.name] = empty((len(x), prod(x.shape[1:])))
        return [[copy(self._space, x, Sink(flat.reshape(x.shape)))], *dense.forward(self._space, flat, w, y)]

    def _dense_backward(self, step: Backward) -> list[Stage]:
        w, bias = self._parameters[step.layer.name]
        dy, dx = self._matrix(step.dy), self._sink(step.dx)
        flat = self._flattened.get(step.layer.name)
        if flat is None:
            dx = part_of(dx, np.s_[:, 0, 0])
            return dense.backward(self._space, self._matrix(step.x), w, bias, dy, dx, self._rate)
        dflat = self._space.temporary("flattened", flat.shape)
        stages = dense.backward(self._space, flat, w, bias, dy, Sink(dflat), self._rate)
        maps = np.moveaxis(dflat.reshape(as_nchw(dx.values).shape), 1, 3)
        return [*stages, [copy(self._space, maps, dx)]]

    def _pool(self, step: Forward) -> list[Stage]:
        name, window, x, y = step.layer.name, step.layer.window, self._view(step.x), self._view(step.y)
        if step.layer.op == "avgpool":
            return [[pooling.average_pool(self._space, window, x, Sink(y))]]
        if self._training:
            self._winners[name] = empty(y.shape)
        return [
            [pooling.max_pool(self._space, window, x, Sink(y), self._winners.get(name), name in self._masked)]
        ]

    def _pool_backward(self, step: Backward) -> list[Stage]:
        window, dy, dx = step.layer.window, self._view(step.dy), self._sink(step.dx)
        if step.layer.op == "avgpool":
            return [[pooling.average_pool_backward(self._space, window, dy, dx)]]
        winners = self._winners[step.layer.name]
        return [[pooling.max_pool_backward(self._space, window, dy, winners, dx._replace(mask=None))]]
