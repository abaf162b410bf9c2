"""Finds the steps of a schedule that the CPU kernels do together: a conv and its pool, and chains."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple, assert_never

from ...problems import Window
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
    Tensor,
)
from ..conv import chain, depthwise
from ..conv.convolution import Convolution


class Chained(NamedTuple):
    """The steps of a `chain.Chain`, and the rows in each of its bands."""

    producer: Forward | None
    centre: Forward
    consumer: Forward | None
    band: int

    @property
    def steps(self) -> list[Forward]:
        return [each for each in (self.producer, self.centre, self.consumer) if each]


def tensors_of(step: Step) -> Iterator[Tensor | None]:
    """Yields the tensors that the kernels of a step read or write."""
    match step:
        case Forward() | Gather() | Softmax() | Normalise() | Lookup():
            yield from (step.x, step.y)
        case Attend():
            yield from (step.q, step.k, step.v, step.mask, step.y)
        case Multiply():
            yield from (step.a, step.b, step.y)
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


def _handovers(order: Schedule) -> dict[Forward, Forward]:
    """Maps each layer whose result only the next step uses, if that is a layer too, to that step."""
    uses = Counter(tensor.buffer for step in order.forward for tensor in tensors_of(step) if tensor)
    uses.update(tensor.buffer for tensor in order.outputs.values())
    return {
        first: second
        for first, second in zip(order.forward, order.forward[1:], strict=False)
        if isinstance(first, Forward) and isinstance(second, Forward)
        if second.x == first.y and uses[first.y.buffer] == 2
    }


def fusable_pools(order: Schedule, convolutions: Mapping[str, Convolution]) -> dict[str, Forward]:
    """Finds the max pools to fuse into the conv before them, and returns them by that conv's name."""
    pools = {}
    for conv, pool in _handovers(order).items():
        window, size = pool.layer.window, pool.layer.window.kernel[0]
        if (
            (conv.layer.op, pool.layer.op) == ("conv", "maxpool")
            and pool.y.pitch == pool.y.c
            and window == Window((size, size), (size, size))
            and size > 1
            and convolutions[conv.layer.name].can_pool(size)
        ):
            pools[conv.layer.name] = pool
    return pools


def chains(order: Schedule, dense: set[str], threads: int) -> dict[str, Chained]:
    """Finds the chains that pay, by their first layer's name. The layers in `dense` may join a chain."""
    after = _handovers(order)
    before = {second: first for first, second in after.items()}
    found, free = {}, set(dense)
    for step in order.forward:
        if not (isinstance(step, Forward) and step.layer.op == "conv"):
            continue
        if not depthwise.applies(centre := step.layer.as_conv(step.x.n)):
            continue
        producer, consumer = (
            each if each and each.layer.name in free else None for each in (before.get(step), after.get(step))
        )
        if producer and not chain.can_produce(producer.layer.window):
            producer = None
        if consumer and consumer.layer.window != Window((1, 1)):
            consumer = None
        first, last = (each.layer.as_conv(step.x.n) if each else None for each in (producer, consumer))
        if band := chain.band_rows(first, centre, last, threads):
            chained = found[(producer or step).layer.name] = Chained(producer, step, consumer, band)
            free -= {each.layer.name for each in chained.steps}
    return found
