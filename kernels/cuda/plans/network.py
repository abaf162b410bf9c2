"""Plans a network, by translating each step of its schedule into launches."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf, prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...gates import GATES
from ...problems import Function, Layer, Network, Pass, Shape
from ...schedule import schedule
from ...steps import (
    LOSS,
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
    stored_axes,
)
from .. import catalogue
from ..launch import NULL, Launch, Pointer, over
from ..operands import (
    HARDSWISH,
    SIGMOID,
    TANH,
    Broadcast,
    Gate,
    Heads,
    Matrix,
    Output,
    Sides,
    divisor,
    placement,
    width_for,
)
from . import fully_connected, sequences
from .convolution import Operands, convolve, weight_rows
from .fully_connected import Dense, update
from .plan import NHWC, RSCK, Plan, Stored, Tokens, stored
from .planner import Planner
from .products import Product, multiply
from .reductions import along_rows
from .windows import fold, pool, pool_width

Halves = tuple[list[Launch], list[Launch]]  # a layer's forward launches and its backward launches
_FUNCTION_CODES: dict[Function | None, int] = {"sigmoid": SIGMOID, "tanh": TANH, "hardswish": HARDSWISH}


def network(planner: Planner, problem: Network, passes: Sequence[Pass]) -> Plan:
    steps, batch = schedule(problem, backward="fwbw" in passes), problem.batch
    parameters = problem.parameters
    shapes = problem.feeds | {layer.name: layer.out_shape for layer in problem.layers}
    inputs = {name: _stored(tensor, (batch, *shapes[name])) for name, tensor in steps.inputs.items()}
    inputs |= {
        each.name: Tokens(**vars(inputs[each.name])) for each in problem.inputs if each.dtype != "float32"
    }
    outputs = {
        each.name: replace(
            _stored(steps.outputs[each.name], (batch, *shapes[each.layer])), shape=(batch, *each.shape)
        )
        for each in problem.results
    }
    if not problem.inference:
        inputs["labels"] = replace(stored("labels", (batch,)), dtype=np.int32)
        inputs["step_size"] = stored("step_size", ())
        outputs[LOSS] = stored(LOSS, ())
    if steps.backward:
        outputs["ddata"] = _stored(steps.outputs["ddata"], (batch, *problem.input_shape))
    for layer in problem.layers:
        inputs |= _parameters(layer, batch)
    for name, tensor in steps.parameters.items():
        inputs[name] = replace(_stored(tensor, (1, *parameters[name])), shape=parameters[name])
    tables: dict[Pointer, NDArray[Any]] = {_pointer(tensor): each for tensor, each in steps.tables.items()}
    tables |= {_gather_table(step): step.sources for step in steps.forward if isinstance(step, Gather)}

    pointers = {name: each.pointer for name, each in (inputs | outputs).items()}
    backward = {step.layer.name: step for step in steps.backward if isinstance(step, Backward)}
    launches = {}
    for name in passes:
        translator = _Translator(planner, pointers, backward if name == "fwbw" else {}, name)
        launches[name] = [
            replace(launch, layer=label(step))
            for step in steps.forward + (steps.backward if name == "fwbw" else ())
            for launch in translator.launches(step)
        ]
    return Plan(inputs, outputs, launches, tables)


def _stored(tensor: Tensor, shape: Shape) -> Stored:
    """Returns the layout of a whole buffer, for an array that has the batch and then a layer's shape."""
    return stored(_pointer(tensor).buffer, shape, (0, *(axis + 1 for axis in stored_axes(shape[1:]))))


def _parameters(layer: Layer, batch: int) -> dict[str, Stored]:
    """Returns how a product's weight and bias are stored. The schedule places all other parameters."""
    if layer.op not in ("conv", "fc", "linear"):
        return {}
    (weight, shape), (bias, (k,)) = layer.parameters.items()
    if layer.op == "conv":
        kept = stored(weight, shape, RSCK, weight_rows(layer.as_conv(batch)) * k)
    elif layer.op == "linear":
        kept = stored(weight, shape)
    else:  # each row of the weights is reordered from CHW to HWC, to match the input
        kept = stored(weight, shape, NHWC, view=(k, *layer.in_shape, 1, 1)[:4])
    return {weight: kept, bias: stored(bias, (k,))}


def _pointer(tensor: Tensor) -> Pointer:
    """Returns a pointer to the tensor. Its prefix keeps a layer's name from clashing with other buffers."""
    whole = Pointer(f"tensor {tensor.buffer}", prod(tensor.sides), tensor.offset)
    # Tensors may see one buffer with different sides, so only a slice can say which channels it touches.
    return (
        whole
        if tensor.c == tensor.pitch
        else replace(whole, channels=(tensor.offset, tensor.offset + tensor.c))
    )


def _matrix(tensor: Tensor) -> Matrix:
    return Matrix(_pointer(tensor), tensor.pitch)


def _output(target: Target) -> Output:
    mask = _pointer(target.mask) if target.mask else NULL
    return Output(*_matrix(target.tensor), mask=mask, beta=float(target.accumulate))


def _result(step: Forward, bias: Pointer) -> Output:
    low, high = map(float, step.layer.bounds)
    return Output(
        *_matrix(step.y),
        bias=bias,
        beta=float(step.accumulate),
        low=low,
        high=high,
        gate=_gate(step.function),
    )


def _gate(function: Function | None) -> Gate:
    return Gate(*GATES[function]) if function in GATES else Gate()


class _Translator:
    """Translates the steps of one pass into launches.

    A layer's forward and backward steps share an algorithm and some buffers. So both are planned at the
    forward step, and the backward launches wait in `_pending` for their turn.
    """

    def __init__(
        self, planner: Planner, pointers: dict[str, Pointer], backward: dict[str, Backward], name: Pass
    ) -> None:
        self._planner, self._pointers, self._backward, self._pass = planner, pointers, backward, name
        self._pending: dict[str, list[Launch]] = {}

    def launches(self, step: Step) -> list[Launch]:
        planner = self._planner.within(label(step))
        match step:
            case Loss():
                return self._loss(planner, step)
            case Copy():
                return [_copy(step)]
            case Map():
                return [_map(step)]
            case Gather():
                return [_gather(step)]
            case Softmax(x=x, y=y):
                return [sequences.softmax(_pointer(x), _pointer(y), x.n * x.h * x.w, x.c, 1)]
            case Normalise(x=x):
                source, target, weight, bias = map(_pointer, (x, step.y, step.weight, step.bias))
                return [
                    sequences.layer_norm(source, target, weight, bias, x.n * x.h * x.w, x.c, step.layer.eps)
                ]
            case Lookup(y=y):
                tokens, table, shape = _pointer(step.x), _pointer(step.table), (y.n, y.h, y.c)
                return [sequences.embedding(tokens, table, _pointer(y), shape, step.layer.padding_token)]
            case Attend():
                return [_attention(step)]
            case Multiply():
                return _products(planner, step)
            case Forward(layer=layer):
                forward, self._pending[layer.name] = self._halves(planner, step)
                return forward
            case Backward():
                return self._pending.pop(step.layer.name)

    def _halves(self, planner: Planner, step: Forward) -> Halves:
        layer, back = step.layer, self._backward.get(step.layer.name)
        match layer.op:
            case "conv":
                return self._conv(planner, step, back)
            case "fc" | "linear":
                return self._fc(planner, step, back)
            case "maxpool" | "avgpool":
                return _pool(planner, step, back)
            case _:
                raise ValueError(f"layer {layer.name!r}: there are no CUDA kernels for the op {layer.op!r}")

    def _conv(self, planner: Planner, step: Forward, back: Backward | None) -> Halves:
        w, bias = (self._pointers[name] for name in step.layer.parameters)
        conv, step_size = step.layer.as_conv(step.x.n), self._pointers.get("step_size", NULL)
        dy, dx = (_matrix(back.dy), _output(back.dx)) if back else (Matrix(NULL, 0), Output(NULL, 0))
        updates = update(w, conv.k, step_size), update(bias, 0, step_size)
        operands = Operands(conv, _matrix(step.x), w, _result(step, bias), dy, dx, *updates)
        return convolve(planner, operands, self._pass)

    def _fc(self, planner: Planner, step: Forward, back: Backward | None) -> Halves:
        w, bias = (self._pointers[name] for name in step.layer.parameters)
        rows = step.y.n * step.y.h
        dense = Dense(rows, prod(step.x.sides) // rows, step.y.c, _pointer(step.x), w, bias)
        forward = fully_connected.forward(planner, dense, _result(step, bias))
        if back is None:
            return forward, []
        dx = _output(back.dx)._replace(pitch=dense.inputs)
        return forward, fully_connected.backward(
            planner, dense, _matrix(back.dy), dx, self._pointers["step_size"]
        )

    def _loss(self, planner: Planner, step: Loss) -> list[Launch]:
        batch, losses = step.logits.n, planner.kept("losses", step.logits.n)
        written = losses.for_writing(), _pointer(step.gradient).for_writing()
        arguments = (_pointer(step.logits), self._pointers["labels"], *written, step.logits.c, 1 / batch)
        mean = along_rows(planner.untuned(), losses, self._pointers[LOSS], 1, batch, "mean")
        return [Launch(catalogue.SOFTMAX_LOSS, (batch, 1, 1), arguments), *mean]


def _pool(planner: Planner, step: Forward, back: Backward | None) -> Halves:
    kind, window, x = step.layer.op, step.layer.window, step.x
    share = 1 / prod(window.kernel) if kind == "avgpool" else 1.0
    image, y, winners, floor = (x.n, x.h, x.w, x.c), Output(*_matrix(step.y), alpha=share), NULL, -inf
    if back is None:
        return [pool(kind, _matrix(x), y, winners, image, window, floor)], []
    dx = _output(back.dx)._replace(alpha=share)
    if kind == "maxpool":
        winners = planner.kept(
            "winners", x.n * prod(step.layer.out_shape) // pool_width(kind, y, x.c, window)
        )
        # The ReLU mask at a window's winner equals the pooled value. So the forward kernel drops winners that
        # are not positive, and the backward kernel need not read x.
        if back.dx.mask:
            floor, dx = 0.0, dx._replace(mask=NULL)
    return [pool(kind, _matrix(x), y, winners, image, window, floor)], [
        fold(kind, _matrix(back.dy), winners, dx, image, window)
    ]


def _copy(step: Copy) -> Launch:
    tensor, out = step.source, _output(step.target)._replace(low=0.0 if step.relu else -inf)
    width = width_for(*placement(_matrix(tensor)), *placement(out), tensor.c)
    count = tensor.n * tensor.h * tensor.w * tensor.c // width
    return over(count, catalogue.copy(width), _matrix(tensor), out.for_writing(), divisor(tensor.c), count)


def _map(step: Map) -> Launch:
    y, (low, high) = step.y, map(float, step.bounds)
    out = Output(*_matrix(y), low=low, high=high, gate=_gate(step.function))
    given = [each for each in (step.x, step.times, step.plus) if each]
    width = width_for(*placement(out), y.c, *(each.c for each in given))
    count, sizes = y.n * y.h * y.w * y.c // width, Sides(divisor(y.h), divisor(y.w))
    operands = map(_broadcast, (step.x, step.times, step.plus))
    arguments = (
        *operands,
        out.for_writing(),
        sizes,
        divisor(y.c),
        _FUNCTION_CODES.get(step.function, 0),
        count,
    )
    return over(count, catalogue.elementwise(width), *arguments)


def _broadcast(t: Tensor | None) -> Broadcast:
    if t is None:
        return Broadcast(NULL)
    axes = ((t.n, t.h * t.w * t.pitch), (t.h, t.w * t.pitch), (t.w, t.pitch), (t.c, 1))
    return Broadcast(_pointer(t), *(step if size > 1 else 0 for size, step in axes))


def _gather_table(step: Gather) -> Pointer:
    """Returns a pointer to the table of source indices that a Gather step reads."""
    return Pointer(f"places {step.layer.name}", prod(step.layer.out_shape))


def _gather(step: Gather) -> Launch:
    source, target, places = _pointer(step.x), _pointer(step.y).for_writing(), _gather_table(step)
    sizes = divisor(places.size), prod(step.layer.in_shape), target.size
    return over(target.size, catalogue.GATHER, source, target, places, *sizes)


def _attention(step: Attend) -> Launch:
    heads, (queries, features) = step.layer.heads, step.layer.in_shape
    q, k, v, out = (
        Heads(_pointer(t), t.h * t.c, t.c // heads, t.c) for t in (step.q, step.k, step.v, step.y)
    )
    shape, mask = (step.q.n, heads, queries, features // heads), _pointer(step.mask) if step.mask else NULL
    return sequences.attention(q, k, v, out, shape, step.k.h, step.layer.causal, mask)


def _products(planner: Planner, step: Multiply) -> list[Launch]:
    groups = step.layer.groups
    a, b, y = (Matrix(_pointer(t), t.c, t.h // groups * t.c) for t in (step.a, step.b, step.y))
    sizes = step.y.h // groups, step.y.c, step.a.c, step.y.n * groups
    return multiply(planner, Product("nt" if step.layer.transposed else "nn", a, b, Output(*y), *sizes))
