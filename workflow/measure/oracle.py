"""Works out the right answers for a cell, once for all its engines and repetitions."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from math import prod, sqrt
from pathlib import Path

import numpy as np

from ...kernels import reference
from ...kernels.problems import DATA, Conv, Network, Pass, Problem
from ..workloads.costs import forward_bytes, forward_flops
from .checks import FEW, FOLD, FRAGILE_LIMIT, GRADIENT_LIMIT, Expected, WrongAnswer, compare, fold, logarithms
from .inputs import DISTINCT_IMAGES, Inputs, image_sources, make_inputs, model_weights

# The timed step of 1e-8 barely moves a float32 weight. After this one, the weights show their gradients.
CHECK_STEP = 2.0**20
# Past these, outputs are checked folded.
_FULL_FLOPS, _FULL_BYTES, _FULL_GRADIENT = 2e9, 32 << 20, 1 << 16

Answers = dict[str, Expected]


def answers(
    problem: Problem, passes: tuple[Pass, ...], seed: int, model: Path | None = None
) -> list[Answers]:
    """One set for each draw of the inputs: one for a network that is trained, and otherwise two."""
    if problem.op == "network" and passes == ("fw",):
        weights = model_weights(problem, model)
        return [{each.name: each for each in _forward(problem, seed, draw, weights)} for draw in (0, 1)]
    if problem.op == "network":
        return [network_answers(problem, seed, 0)]
    draws = (make_inputs(problem, seed, draw, backward=passes != ("fw",)) for draw in (0, 1))
    return [{each.name: each for each in _operator(problem, passes, inputs)} for inputs in draws]


def network_answers(network: Network, seed: int, draw: int) -> Answers:
    return {each.name: each for each in _network(network, seed, draw)}


def doubts(found: list[Answers]) -> tuple[str, ...]:
    """A warning if the right answer for one draw of a network's input would also pass for the other."""
    if len(found) < 2 or "logits" not in found[0]:
        return ()
    first, second = (each["logits"] for each in found)
    values = np.exp(second.values) if second.is_logarithmic else second.values
    try:
        compare(first, values.astype(np.float32))
    except WrongAnswer:
        return ()
    return (
        "weak check: the output barely depends on the input, so a fault in an early layer would not show; "
        "use trained weights",
    )


def _operator(problem: Problem, passes: tuple[Pass, ...], inputs: Inputs) -> Iterator[Expected]:
    large = forward_flops(problem) > _FULL_FLOPS or forward_bytes(problem) > _FULL_BYTES
    axis = 0 if large else None
    if problem.op == "conv":
        yield from _conv(problem, passes, inputs, axis)
    elif problem.op == "reduce":
        length = problem.shape[problem.axis]
        typical = {"sum": sqrt(length), "mean": 1 / sqrt(length)}.get(problem.fn, 1.0)
        values = reference.reduce(inputs["a"], problem.axis, problem.fn)
        yield Expected("out", problem.out_shape, values, typical=typical)
    elif problem.op != "network":
        a = inputs["a"] if problem.op == "gemm" else np.where(inputs["flags"], np.int8(1), np.int8(-1))
        values = reference.gemm(fold(a, axis), inputs["b"])
        yield Expected("c", (problem.m, problem.n), values, axis, typical=sqrt(problem.k))


def _conv(conv: Conv, passes: tuple[Pass, ...], inputs: Inputs, axis: int | None) -> Iterator[Expected]:
    """y and dx fold over the batch. dw folds over its channels, which groups do not allow."""
    x, w, window, groups = inputs["x"], inputs["w"], conv.window, conv.groups
    if passes != ("bw",):
        y = reference.conv2d(fold(x, axis), w, None, window, groups)
        if conv.bias:
            y += np.multiply.outer(fold(np.ones(conv.n), axis), inputs["bias"])[:, :, None, None]
        yield Expected("y", conv.y_shape, y, axis, typical=1.0)
    if passes != ("fw",):
        dy = fold(inputs["dy"], axis)
        dx = reference.conv2d_dx((len(dy), *x.shape[1:]), w, dy, window, groups)
        yield Expected("dx", conv.x_shape, dx, axis, typical=1.0)
        channels = 1 if axis is not None and groups == 1 else None
        dw = reference.conv2d_dw(fold(x, channels), inputs["dy"], window, groups)
        typical = sqrt(prod(conv.y_shape) / conv.k)
        yield Expected("dw", conv.w_shape, dw, channels, typical=typical)
        dbias = np.asarray(inputs["dy"].sum(axis=(0, 2, 3), dtype=np.float64))
        yield Expected("dbias", (conv.k,), dbias, typical=typical)


def _forward(network: Network, seed: int, draw: int, weights: Inputs | None) -> Iterator[Expected]:
    if not network.layers:  # a model with an operator that the reference lacks
        return
    if not network.inference:
        yield from islice(_network(network, seed, draw), 2)
        return
    shape, sources = (network.batch, network.classes), image_sources(network.batch, seed)
    # A model's outputs may have any scale. Where there are too few to show it, more images do.
    images = DISTINCT_IMAGES if prod(shape) < FEW else min(network.batch, DISTINCT_IMAGES)
    distinct = replace(network, batch=images)
    logits = reference.logits(distinct, make_inputs(distinct, seed, draw, weights=weights))
    if not np.all(np.abs(logits) <= np.finfo(np.float32).max):
        raise ValueError("the network's output overflows float32")
    if network.layers[-1].op == "softmax":
        values = logarithms(logits)
        yield Expected("logits", shape, values[sources], typical=max(1.0, values.std()), is_logarithmic=True)
    else:
        yield Expected("logits", shape, logits[sources], typical=sqrt(np.square(logits).mean()))


def _network(network: Network, seed: int, draw: int) -> Iterator[Expected]:
    """The logits, the loss, the input's gradient, and each parameter after one step of CHECK_STEP."""
    sources = image_sources(network.batch, seed)
    copies = np.bincount(sources)
    distinct = replace(network, batch=min(network.batch, DISTINCT_IMAGES))
    inputs = make_inputs(distinct, seed, draw)
    evaluation = reference.Evaluation(distinct, inputs, copies / network.batch)
    yield Expected("logits", (network.batch, network.classes), evaluation.logits[sources], typical=1.0)
    yield Expected("loss", (), np.array(evaluation.loss), typical=1.0)
    for name, (left, right) in evaluation.factored_gradients():
        limit = FRAGILE_LIMIT if name in evaluation.fragile else GRADIENT_LIMIT
        if name == DATA:
            left = (left.T / copies).T[sources]
        shape = left.shape if right is None else (len(left), right.shape[1])
        axis = 0 if prod(shape) > _FULL_GRADIENT and len(shape) > 1 and shape[0] >= FOLD else None
        values = fold(left, axis) if right is None else fold(left, axis) @ right
        if name != DATA:
            values = fold(inputs[name], axis) - CHECK_STEP * values
        yield Expected("ddata" if name == DATA else name, shape, values, axis, "gradient", limit)
