"""DeepCL's layer timings: a line per pass, in milliseconds per batch."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import tee

from ....kernels.problems import Conv, Pass, Problem, Window
from ...records.schema import Unrecognised
from ...workloads.catalogue import suite
from .reading import Found, Hints, Result, Times, attempt
from .text import NUMBER, UNIT, Text, running_count, seconds

MARK = r"ConvolutionalLayer\s?\{"
_BATCH = 128
_LINE = re.compile(
    r"ConvolutionalLayer ?\{ ?LayerDimensions ?\{([^{}]{1,400})\} ?(\w{0,20}) ?\} ?, ?"
    rf"(forward|backward) ?: ?({NUMBER}) ?({UNIT})"
)
_TIMED = re.compile(r"(?:^|\} ?, ?)(?:for|back)ward ?:", re.IGNORECASE)
_KEYS = ("inputPlanes", "inputSize", "numFilters", "filterSize", "outputSize", "padZeros", "biased", "skip")


def tally(blocks: Iterable[str]) -> Iterator[int]:
    """A result has at most one line of each direction, so there are as many as lines of the commoner one."""
    first, second = tee(blocks)
    layer = MARK + r".{1,500}?\} ?, ?"
    return map(max, running_count(f"{layer}forward", first), running_count(f"{layer}backward", second))


def read(text: Text, hints: Hints) -> Iterator[Found]:
    """Joins a layer's forward line and the backward line after it into one result."""
    found: list[Found] = []
    for number, line in text.numbered():
        starts = [mark.start() for mark in re.finditer(MARK, line)]
        if _TIMED.search(line):
            starts = starts or [0]  # The start of the line may have been lost.
        elif line.endswith("}") and line.count("{") == line.count("}"):
            continue  # DeepCL also prints its layers, without a time, when it builds a network
        for start in starts:
            new = attempt(_result, f"line {number}", _LINE.match(line, start), hints)
            last = found[-1] if found else None
            if (
                isinstance(last, Result)
                and isinstance(new, Result)
                and (last.problem, *last.times, *new.times) == (new.problem, "fw", "bw")
            ):
                found[-1] = replace(last, times={**last.times, **new.times})
            else:
                found.append(new)
    return iter(found)


def _result(place: str, line: re.Match[str] | None, hints: Hints) -> Result:
    if not line:
        raise ValueError("expected `ConvolutionalLayer{ LayerDimensions{ ... } LINEAR }, forward: 12.3ms`")
    dimensions, activation, direction, number, unit = line.groups()
    # Later versions dropped the word Image from two keys.
    given = dict(re.findall(r"\b(\w+)=(\d{1,9})(?!\S)", dimensions.replace("ImageSize", "Size")))
    if missing := [key for key in _KEYS if key not in given]:
        raise ValueError(f"{missing[0]} is missing, or is not a whole number")
    problem = _layer([int(given[key]) for key in _KEYS], activation or "LINEAR", hints.batch_size or _BATCH)
    name: Pass = "fw" if direction == "forward" else "bw"
    assumed = f"the batch size is {_BATCH}, as in DeepCL's benchmark; --batch-size gives another"
    return Result(
        place,
        problem,
        {name: Times((seconds(number, unit),))},
        workload=None if problem.op == "other" else _names().get(problem),
        dtype="float32",
        assumptions=() if hints.batch_size else (assumed,),
    )


def _layer(sizes: list[int], activation: str, batch: int) -> Conv | Unrecognised:
    """Returns our convolution, unless an activation or another output size makes the work differ."""
    planes, size, filters, kernel, output, pad_zeros, biased, skip = sizes
    pad, stride = kernel // 2 if pad_zeros else 0, skip + 1
    with suppress(ValueError):
        window = Window((kernel, kernel), (stride, stride), (pad, pad))
        conv = Conv(batch, planes, size, size, filters, window, bias=bool(biased))
        if activation == "LINEAR" and conv.y_shape[2] == output:
            return conv
    described = " ".join(f"{key}={value}" for key, value in zip(_KEYS, sizes, strict=True))
    return Unrecognised(name=f"DeepCL layer {described} {activation}", batch=batch)


@cache
def _names() -> dict[Problem, str]:
    return {workload.problem: workload.name for workload in suite("convnet-layers")}
