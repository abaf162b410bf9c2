"""A convolution driver's log: per run, three lines of sizes, a time per iteration, a verdict and a rate."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import product

from ....kernels.problems import Conv, Pair, Window
from ...records.schema import Unrecognised
from .reading import Found, Hints, Note, Result, Throughput, Times, Unreadable, attempt
from .text import NUMBER, WHOLE, Text, last_place, running_count, seconds

MARK = r"(?i)(?:Input|Filter) size:\s{1,9}[NK]\s?="
_LARGEST_STEP = 16  # the largest stride and dilation that are tried
_ITERATIONS = "Number of iterations:"
_ASSUMED = "pad, stride and dilation, which are not logged, are the smallest that give the output size"


def _sizes(*names: str) -> str:
    return ", ?".join(f"{name} ?= ?({WHOLE})" for name in names) + r"(?![\w.])"


_LINES = {
    "Input size:": _sizes("N", "C", "H", "W"),
    "Output size:": _sizes("N", "K", "OH", "OW"),
    "Filter size:": _sizes("K", "C", "R", "S"),
    "Calculating...": rf"\(iter=\d{{1,9}}\) ?({NUMBER}) ?sec",
    "Result:": r"(VALID|INVALID)\b",
    "Avg. throughput:": rf"({NUMBER}|-?inf|-?nan) ?GFLOPS",
    _ITERATIONS: r"(\d{1,9})\b",
}
_ANY_LINE = re.compile("|".join(map(re.escape, _LINES)), re.IGNORECASE | re.ASCII)
_KINDS = {kind.lower(): kind for kind in _LINES}

Lines = list[tuple[int, str, tuple[str, ...] | None]]  # number, kind, and fields if it could be read


def tally(blocks: Iterable[str]) -> Iterator[int]:
    return running_count(r"Input size:\s{1,9}N\s?=", blocks)


def read(text: Text, hints: Hints) -> Iterator[Found]:
    runs: list[Lines] = []
    kinds: set[str] = set()
    for number, line in text.numbered():
        line = line.replace("…", "...")
        for mark in _ANY_LINE.finditer(line):
            kind = _KINDS[mark[0].lower()]
            fields = re.compile("(?i) ?" + _LINES[kind]).match(line, mark.end())
            if kind == "Result:" and not fields and "VALID" not in line[mark.end() : mark.end() + 20].upper():
                continue  # Other programs print `Result:` too.
            if kind == _ITERATIONS and not (
                fields and "Filter size:" in kinds and "Calculating..." not in kinds
            ):
                continue
            is_over = "Avg. throughput:" in kinds and kind != "Result:"
            if not runs or is_over or kind == "Input size:" or (kind in kinds and kind != "Calculating..."):
                runs.append([])
                kinds = set()
            kinds.add(kind)
            runs[-1].append((number, kind, fields.groups() if fields else None))
    for run in runs:
        if bad := next(((number, kind) for number, kind, fields in run if not fields), None):
            yield Unreadable(f"line {bad[0]}", f"what follows `{bad[1]}` is damaged, so its run is left out")
        else:
            yield attempt(_result, f"line {run[0][0]}", run)
            yield from _missing_iterations(run)


def _missing_iterations(run: Lines) -> Iterator[Note]:
    timed = sum(kind == "Calculating..." for _, kind, _ in run)
    for number, kind, fields in run:
        if kind == _ITERATIONS and fields and 0 < timed < int(fields[0]):
            yield Note(
                f"line {number} announces {fields[0]} iterations, but the log has times for only {timed}"
            )


def _result(place: str, run: Lines) -> Result:
    last = {kind: fields for _, kind, fields in run if fields}
    if missing := [kind for kind in list(_LINES)[:4] if kind not in last]:
        raise ValueError(f"the run that starts here has no line `{missing[0]}`")
    (n, c, h, w), (out_n, out_k, oh, ow), (k, filter_c, r, s) = (
        map(int, last[kind]) for kind in list(_LINES)[:3]
    )
    times = [fields[0] for _, kind, fields in run if fields and kind == "Calculating..."]
    (verdict,), (gflops,) = (last.get(kind, ("",)) for kind in ("Result:", "Avg. throughput:"))
    verdict, gflops = verdict.upper(), gflops.lower()

    reason, window = None, None
    if min(oh, ow) < 1:
        reason = f"its output of {oh}×{ow} is impossible"
        reason += ", though the log calls it VALID" if verdict == "VALID" else ""
    elif min(n, c, h, w, k, r, s) < 1 or (n, k, c) != (out_n, out_k, filter_c):
        reason = "the sizes of its input, filter and output do not fit together"
    else:
        window = _smallest_window((h, w), (r, s), (oh, ow))
        reason = "the driver's own validation failed" if verdict == "INVALID" else None
    name = f"conv-{n}x{c}x{h}x{w}-k{k}-{r}x{s} to {oh}x{ow}"
    return Result(
        place,
        Conv(n, c, h, w, k, window) if window else Unrecognised(name=name),
        {"fw": Times(tuple(map(seconds, times)))},
        status="failed" if reason else "ok",
        reason=reason,
        throughput=Throughput(gflops, last_place(times[0])) if gflops else None,
        stated={"validation": verdict} if verdict else {},
        assumptions=(_ASSUMED,) if window else (),
    )


@lru_cache(maxsize=1024)
def _smallest_window(size: Pair, kernel: Pair, output: Pair) -> Window | None:
    """Finds the pad, stride and dilation, alike on both axes, that give the output with the least sum."""
    fits = []
    for stride, dilation in product(range(1, _LARGEST_STEP + 1), repeat=2):
        # On each axis, the padding of both sides together must lie in [lack, lack + stride).
        lacks = [
            (out - 1) * stride + (taps - 1) * dilation + 1 - length
            for length, taps, out in zip(size, kernel, output, strict=True)
        ]
        pad = max(0, -(-max(lacks) // 2))
        if 2 * pad < min(lacks) + stride:
            fits.append((pad + stride + dilation, dilation, stride, pad))
    if not fits:
        return None
    _, dilation, stride, pad = min(fits)
    return Window(kernel, (stride, stride), (pad, pad), (dilation, dilation))
