"""Runs a user's workload for the first time, to find its size, its answers, and any fault in it."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import replace

import numpy as np

from ....kernels.lazy_numpy import Array
from ....kernels.problems import Outline, Tensor
from ...base.errors import BadWorkload
from ..answers import FEW, Answers, Expected, Narrowing, Reference
from ..dtypes import FLOAT32, TYPES, is_float, widened
from ..interface import Inputs
from ..limits import exactly, in_type, rms, would_pass
from ..streams import Streams
from .definition import UserDefinition
from .oracle import Counts

_DRAWS = 3  # The samples alternate between two, and the third is new to the engine afterwards.
_MOST_UNSURE = 0.25
_PLACES = 4096  # A narrowing is looked for at this many elements.
_ABOVE_NOISE = 8  # It is looked for only if it moves them this many times as far as float32's rounding.


def survey(
    definition: UserDefinition,
    require_room: Callable[[int], None],
    within: Callable[[float], AbstractContextManager[None]],
) -> Reference:
    """`require_room` raises Unfit for too many bytes. `within` limits a block to a share of the memory."""
    oracle, dtype = definition.oracle, definition.dtype
    with within(1):
        counts = oracle.foresee()
    require_room(counts.memory_bytes)
    with within(1 / 3):
        first = _drawn(definition, 0)
    counts = replace(counts, inputs=sum(each.size for each in first.values()))
    require_room(counts.memory_bytes)
    with within(1):
        exact = [definition.exact(first)]
        counts = replace(counts, outputs=sum(each.size for each in exact[0].values()))
        require_room(counts.memory_bytes)
        inputs = [first, *(_drawn(definition, draw) for draw in range(1, _DRAWS))]
        exact += map(definition.exact, inputs[1:])
        _require_repeatable(definition, inputs[-1], exact)
        definition.typical = {name: _typical([each[name] for each in exact]) for name in exact[0]}
        draws = list(map(definition.judged, exact, inputs))
        if dtype is FLOAT32:
            draws[:2] = (_with_narrowings(definition, *each) for each in zip(draws[:2], inputs, strict=False))
    return Reference(
        draws, tuple(_doubts(definition, draws, inputs)), None, _outline(first, draws[0], counts, dtype.bytes)
    )


def _drawn(definition: UserDefinition, draw: int) -> Inputs:
    return definition.drawn(Streams(definition.seed, draw), ("fw",))


def _typical(outputs: list[Array]) -> float:
    if not is_float(outputs[0]) or outputs[0].size >= FEW:
        return 0.0
    return rms(np.concatenate([widened(each[np.isfinite(each)]) for each in outputs]))


def _require_repeatable(definition: UserDefinition, inputs: Inputs, exact: list[dict[str, Array]]) -> None:
    """Runs the file anew, as each engine's worker will. The last draw must then give the same again."""
    oracle, d = definition.oracle, definition
    again = UserDefinition(d.problem, d.model, d.dtype.name, d.seed, d.timeout_s)
    for name, values in _drawn(again, _DRAWS - 1).items():
        if name not in inputs or values.tobytes() != inputs[name].tobytes():
            cause = f"the input {name} differs between two calls with the same seed"
            raise oracle.script.fault(oracle.drawer, f"{cause}; draw only from the generator that is seeded")
    outputs = again.exact(inputs)
    if any(each.keys() != outputs.keys() for each in exact):
        raise oracle.script.fault(oracle.evaluator, "the number of outputs differs from one call to the next")
    for name, values in exact[-1].items():
        if not would_pass(in_type(exactly(name, values), TYPES["float64"]), outputs[name]):
            cause = f"the reference is not deterministic: {name} differs between two calls on the same inputs"
            raise oracle.script.fault(oracle.evaluator, f"{cause}; make any random numbers inputs")


def _with_narrowings(definition: UserDefinition, answers: Answers, inputs: Inputs) -> Answers:
    """Notes what rounding the operands does, where that stays within float32's limits.

    That happens in a long sum of positive terms, whose errors cancel.
    """
    arguments, single = definition.arguments(inputs), definition.oracle.single
    answers = dict(answers)
    with suppress(BadWorkload):  # A reference need not run in float32.
        plain = dict(zip(answers, single(arguments, np.asarray), strict=False))
        for name, got in plain.items():
            answers[name] = _with_hint(answers[name], got)
        for narrower in (TYPES["tf32"], TYPES["bfloat16"]):
            for name, got in zip(plain, single(arguments, narrower.rounded), strict=False):
                to = "float16 or tf32" if narrower.name == "tf32" else narrower.name
                found = _narrowing(answers[name], to, plain[name], got)
                answers[name] = replace(answers[name], narrowings=(*answers[name].narrowings, *found))
    return answers


def _with_hint(expected: Expected, plain: Array) -> Expected:
    if would_pass(expected, plain) or plain.shape != expected.shape:
        return expected
    hint = "the workload's own code misses this limit in float32 too, so the problem is ill-conditioned"
    return replace(expected, hint=hint)


def _narrowing(expected: Expected, to: str, plain: Array, got: Array) -> Iterator[Narrowing]:
    if not (is_float(got) and got.size and would_pass(expected, got) and would_pass(expected, plain)):
        return
    places = np.random.default_rng(0).integers(got.size, size=_PLACES)
    places = places[np.abs(expected.values.flat[places]) < expected.huge]
    right = expected.values.flat[places]
    shifts = got.flat[places] - right
    noise = max(rms(plain.flat[places] - right), FLOAT32.unit * rms(right))
    is_varied = np.unique(shifts).size >= FEW  # An engine's errors may agree with a few values by chance.
    if is_varied and rms(shifts) > _ABOVE_NOISE * noise:
        yield Narrowing(to, places, shifts)


def _doubts(definition: UserDefinition, draws: list[Answers], inputs: list[Inputs]) -> Iterator[str]:
    oracle = definition.oracle
    place = oracle.script.place_of(oracle.evaluator)
    if all(each[name].tobytes() == inputs[0][name].tobytes() for each in inputs[1:] for name in each):
        place = oracle.script.place_of(oracle.drawer)
        yield f"{place}: every draw gives the same inputs, so a stored answer would pass; make them random"
        return
    zeros = [name for name in draws[0] if not any(each[name].values.any() for each in draws)]
    fixed = [
        name
        for name, expected in draws[0].items()
        if name not in zeros and all(would_pass(expected, each[name].values) for each in draws[1:])
    ]
    causes = [f"{', '.join(zeros)} is all zeros"] * bool(zeros)
    causes += [f"{', '.join(fixed)} barely depends on the inputs"] * bool(fixed)
    for name, expected in draws[0].items():
        if name not in (*zeros, *fixed):
            same = (key for key, each in inputs[0].items() if is_float(each) and would_pass(expected, each))
            causes += [f"{name} is the same as the input {key}" for key in same][:1]
        if expected.unsure is not None and expected.unsure.mean() > _MOST_UNSURE:
            yield f"{place}: {expected.unsure.mean():.0%} of {name} rests on ties, and is not checked"
    if oracle.one_sided and not causes:
        name, function = next(iter(oracle.one_sided.items()))
        yield f"{place}: the input {name} is never negative, so half of {function} goes unchecked"
    if causes:
        yield f"{place}: {' and '.join(causes)}, so an engine that computes nothing could pass"


def _outline(inputs: Inputs, answers: Answers, counts: Counts, float_bytes: int) -> Outline:
    made = (
        each.values.size * (float_bytes if is_float(each.values) else each.values.itemsize)
        for each in answers.values()
    )
    return Outline(
        tuple(Tensor(name, each.shape, each.dtype.name) for name, each in inputs.items()),
        tuple(Tensor(each.name, each.shape, each.dtype) for each in answers.values()),
        counts.flops,
        sum(each.nbytes for each in inputs.values()) + float_bytes * counts.weights + sum(made),
        counts.memory_bytes,
    )
