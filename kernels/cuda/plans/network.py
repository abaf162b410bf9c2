"""Launches for each step of a network's schedule."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf, prod

import numpy as np

from ...problems import DATA, Layer, Network, Pass
from ...schedule import LOSS, Backward, Copy, Forward, Loss, Step, Target, Tensor, label, schedule
from .. import catalogue
from ..launch import NULL, Launch, Pointer, over
from ..operands import Matrix, Output, divisor, placement, width_for
from . import fully_connected
from .convolution import Operands, convolve, weight_rows
from .fully_connected import Dense, update
from .plan import NHWC, RSCK, Plan, Stored, stored
from .planner import Planner
from .reductions import along_rows
from .windows import fold, pool, pool_width


def network(planner: Planner, problem: Network, passes: Sequence[Pass]) -> Plan:
    steps, batch = schedule(problem), problem.batch

    def image(tensor: Tensor) -> Stored:
        return stored(
            _pointer(tensor).buffer,
            (batch, *problem.input_shape),
            NHWC,
            view=(batch, tensor.c, tensor.h, tensor.w),
        )

    inputs = {
        DATA: image(steps.data),
        "labels": replace(stored("labels", (batch,)), dtype=np.int32),
        "step_size": stored("step_size", ()),
    }
    for layer in problem.layers:
        inputs |= _parameters(layer, batch)
    outputs = {
        "logits": stored(_pointer(steps.logits).buffer, (batch, problem.classes)),
        LOSS: stored(LOSS, ()),
        "ddata": image(steps.data_gradient),
    }
    pointers = {name: each.pointer for name, each in (inputs | outputs).items()}
    backward = {step.layer.name: step for step in steps.backward if isinstance(step, Backward)}
    launches = {}
    for name in passes:
        translator = _Translator(planner, pointers, backward, name)
        launches[name] = [
            replace(launch, layer=label(step))
            for step in steps.forward + (steps.backward if name == "fwbw" else ())
            for launch in translator.launches(step)
        ]
    return Plan(inputs, outputs, launches)


def _parameters(layer: Layer, batch: int) -> dict[str, Stored]:
    if not layer.parameters:
        return {}
    (weight, shape), (bias, (k,)) = layer.parameters.items()
    if layer.op == "conv":
        kept = stored(weight, shape, RSCK, weight_rows(layer.as_conv(batch)) * k)
    else:  # its inputs are put in the order of an NHWC image
        kept = stored(weight, shape, NHWC, view=(k, *layer.in_shape, 1, 1)[:4])
    return {weight: kept, bias: stored(bias, (k,))}


def _pointer(tensor: Tensor) -> Pointer:
    """The prefix keeps layers, whatever they are called, apart from the other buffers."""
    words = tensor.n * tensor.h * tensor.w * tensor.pitch
    return Pointer(
        f"tensor {tensor.buffer}", words, tensor.offset, channels=(tensor.offset, tensor.offset + tensor.c)
    )


def _matrix(tensor: Tensor) -> Matrix:
    return Matrix(_pointer(tensor), tensor.pitch)


def _output(target: Target) -> Output:
    mask = _pointer(target.mask) if target.mask else NULL
    return Output(*_matrix(target.tensor), mask=mask, beta=float(target.accumulate))


class _Translator:
    """A layer's halves share a choice and data, so both are planned when its forward step comes."""

    def __init__(
        self, planner: Planner, pointers: dict[str, Pointer], backward: dict[str, Backward], name: Pass
    ) -> None:
        self._planner, self._pointers, self._backward, self._pass = planner, pointers, backward, name
        self._pending: dict[str, list[Launch]] = {}

    def launches(self, step: Step) -> list[Launch]:
        planner = self._planner.within(label(step))
        if isinstance(step, Loss):
            return self._loss(planner, step)
        if isinstance(step, Copy):
            return [_copy(step)]
        if isinstance(step, Forward):
            halves = {"conv": self._conv, "fc": self._fc}.get(step.layer.op, _pool)
            forward, self._pending[step.layer.name] = halves(planner, self._backward[step.layer.name])
            return forward
        return self._pending.pop(step.layer.name)

    def _conv(self, planner: Planner, step: Backward) -> tuple[list[Launch], list[Launch]]:
        w, bias = (self._pointers[name] for name in step.layer.parameters)
        conv, step_size = step.layer.as_conv(step.x.n), self._pointers["step_size"]
        y = Output(*_matrix(step.y), bias=bias, relu=int(step.layer.relu))
        updates = update(w, conv.k, step_size), update(bias, 0, step_size)
        operands = Operands(conv, _matrix(step.x), w, y, _matrix(step.dy), _output(step.dx), *updates)
        return convolve(planner, operands, self._pass)

    def _fc(self, planner: Planner, step: Backward) -> tuple[list[Launch], list[Launch]]:
        w, bias = (self._pointers[name] for name in step.layer.parameters)
        dense = Dense(step.x.n, prod(step.layer.in_shape), step.y.c, _pointer(step.x), w, bias)
        forward = fully_connected.forward(
            planner, dense, Output(*_matrix(step.y), bias=bias, relu=int(step.layer.relu))
        )
        if self._pass == "fw":
            return forward, []
        dx = _output(step.dx)._replace(pitch=dense.inputs)
        return forward, fully_connected.backward(
            planner, dense, _matrix(step.dy), dx, self._pointers["step_size"]
        )

    def _loss(self, planner: Planner, step: Loss) -> list[Launch]:
        batch, losses = step.logits.n, planner.kept("losses", step.logits.n)
        written = losses.for_writing(), _pointer(step.gradient).for_writing()
        arguments = (_pointer(step.logits), self._pointers["labels"], *written, step.logits.c, 1 / batch)
        mean = along_rows(planner.untuned(), losses, self._pointers[LOSS], 1, batch, "mean")
        return [Launch(catalogue.SOFTMAX_LOSS, (batch, 1, 1), arguments), *mean]


def _pool(planner: Planner, step: Backward) -> tuple[list[Launch], list[Launch]]:
    kind, window, x = step.layer.op, step.layer.window, step.x
    image, y, dx = (x.n, x.h, x.w, x.c), Output(*_matrix(step.y)), _output(step.dx)
    winners, floor = NULL, -inf
    if kind == "avgpool":
        y, dx = (each._replace(alpha=1 / prod(window.kernel)) for each in (y, dx))
    else:
        winners = planner.kept(
            "winners", x.n * prod(step.layer.out_shape) // pool_width(kind, y, x.c, window)
        )
        if step.dx.mask:  # a winner's mask is its own value, so the backward half need not read x
            floor, dx = 0.0, dx._replace(mask=NULL)
    return [pool(kind, _matrix(x), y, winners, image, window, floor)], [
        fold(kind, _matrix(step.dy), winners, dx, image, window)
    ]


def _copy(step: Copy) -> Launch:
    tensor, out = step.source, _output(step.target)._replace(relu=int(step.relu))
    width = width_for(*placement(_matrix(tensor)), *placement(out), tensor.c)
    count = tensor.n * tensor.h * tensor.w * tensor.c // width
    return over(count, catalogue.copy(width), _matrix(tensor), out.for_writing(), divisor(tensor.c), count)
