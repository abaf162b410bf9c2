"""darknet's GEMM lines: m×k by k×n, and the total seconds of 10 calls."""

import re
from collections.abc import Iterable, Iterator

from ....kernels.problems import Gemm
from .reading import Found, Hints, Note, Result, Throughput, Times, attempt
from .text import NUMBER, WHOLE, Text, last_place, running_count, seconds

_START = r"Matrix\s{1,9}Multiplication\s{1,9}-?\d"
MARK = f"(?i){_START}"
_CALLS = 10
_SIZE = rf"({WHOLE}) ?[x×] ?({WHOLE})"
_SHAPE = re.compile(rf"(?i)Matrix Multiplication {_SIZE} ?\* ?{_SIZE}, ?TA ?= ?([01]), ?TB ?= ?([01]) ?: ?")
_TIME = re.compile(rf"(?i)({NUMBER}) ?(?:s, ?({NUMBER}|-?inf|-?nan) ?GFLOPS|ms\b)")
_MIDDLE = re.compile(r"(?i)TA ?= ?\d, ?TB ?=")  # This marks a result even if its line's start was lost.
_ACCURACY = re.compile(r"(?i)\S{1,40} SSE")


def tally(blocks: Iterable[str]) -> Iterator[int]:
    """Counts only lines in darknet's own letter case, which are several times quicker to find."""
    return running_count(_START + r"(?!.{0,200}SSE)", blocks)


def read(text: Text, hints: Hints) -> Iterator[Found]:
    for number, line in text.numbered():
        starts = [mark.start() for mark in re.finditer(MARK, line)]
        for start in starts or [0] * bool(_MIDDLE.search(line)):
            shape = _SHAPE.match(line, start)
            if shape and _ACCURACY.match(line, shape.end()):
                yield Note("accuracy lines, which end in SSE, hold no time")
            else:
                yield attempt(_result, f"line {number}", shape, shape and _TIME.match(line, shape.end()))


def _result(place: str, shape: re.Match[str] | None, time: re.Match[str] | None) -> Result:
    if not (shape and time):
        raise ValueError("expected `Matrix Multiplication MxK * KxN, TA=0, TB=0: SECONDS s, RATE GFLOPS`")
    m, k, rows, n, trans_a, trans_b = map(int, shape.groups())
    if k != rows:
        raise ValueError(f"{m}x{k} cannot be multiplied by {rows}x{n}")
    total, gflops = (each.lower() for each in time.groups(""))
    assumptions = [f"a time is the total of {_CALLS} calls, as in darknet's source"]
    if not gflops:
        assumptions.append("a time marked ms is in seconds, as in darknet's source")
    return Result(
        place,
        Gemm(m, n, k, bool(trans_a), bool(trans_b)),
        {"fw": Times((seconds(total) / _CALLS,))},
        dtype="float32",
        throughput=Throughput(gflops, last_place(total) / _CALLS, m * n * (2 * k + 2)) if gflops else None,
        assumptions=tuple(assumptions),
    )
