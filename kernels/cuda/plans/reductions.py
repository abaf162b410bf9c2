"""Plans reductions. One with too few outputs to fill the GPU is split, and a second launch finishes it."""

from collections.abc import Iterator
from functools import partial

from ...problems import ReduceFn
from .. import catalogue
from ..launch import Launch, Pointer, ceil_div, round_up
from ..operands import IN_FLIGHT, REDUCTION_THREADS, Matrix, Output, divisor, placement, width_for
from .planner import Planner, shortlist

_RESIDENT_BLOCKS = 6  # how many blocks the estimates assume to run on a multiprocessor at once
_LAUNCH_COST = 4  # the cost of a second launch; all estimates here count round trips to memory


def _kind_and_sign(fn: ReduceFn) -> tuple[str, float]:
    """Returns the kind of kernel for `fn`, and the sign that turns its maximum into a minimum if needed."""
    return ("sum", 1.0) if fn in ("sum", "mean") else ("extreme", 1.0 if fn == "max" else -1.0)


def _splits(planner: Planner, blocks: float, length: int, stride: int) -> Iterator[tuple[float, int, int]]:
    """Yields (cost, parts, chunk) for several ways to split `length` items, read `stride` at a time."""
    room = planner.device.multiprocessors * _RESIDENT_BLOCKS
    wanted = (1, *(max(1, int(share * room / blocks)) for share in (1 / 3, 2 / 3, 2, 8)))
    for chunk in sorted({round_up(ceil_div(length, parts), stride) for parts in wanted}):
        parts = ceil_div(length, chunk)
        if parts <= planner.device.max_grid[1]:
            waves = max(1, blocks * parts / room)
            yield waves * (chunk / stride + 0.5) + _LAUNCH_COST * (parts > 1), parts, chunk


def along_rows(
    planner: Planner, a: Pointer, out: Pointer, rows: int, length: int, fn: ReduceFn
) -> list[Launch]:
    """Plans the reduction of each row of a(rows, length) to one element of out(rows)."""
    kind, sign = _kind_and_sign(fn)
    scale = 1 / length if fn == "mean" else sign

    def launch(source: Pointer, target: Pointer, length: int, chunk: int, level: int, scale: float) -> Launch:
        width = width_for(source, length)
        parts = ceil_div(length // width, chunk)
        grid = (ceil_div(rows * parts, REDUCTION_THREADS >> level), 1, 1)
        sizes = (rows * parts, divisor(parts), length // width, chunk, level)
        return Launch(
            catalogue.reduction("along_rows", kind, width),
            grid,
            (source, target.for_writing(), *sizes, sign, scale),
        )

    def launches(level: int, parts: int, chunk: int) -> list[Launch]:
        if parts == 1:
            return [launch(a, out, length, chunk, level, scale)]
        partials = planner.scratch("partials", rows * parts)
        last = min(parts // IN_FLIGHT, REDUCTION_THREADS - 1).bit_length()
        return [
            launch(a, partials, length, chunk, level, sign),
            launch(partials, out, parts, parts, last, scale),
        ]

    vectors = length // width_for(a, length)
    widest = min(vectors - 1, REDUCTION_THREADS - 1).bit_length()
    estimates = [
        (cost, f"team {2**level} parts {parts}", partial(launches, level, parts, chunk))
        for level in range(widest, max(widest - 4, -1), -1)
        for cost, parts, chunk in _splits(
            planner, (rows << level) / REDUCTION_THREADS, vectors, IN_FLIGHT << level
        )
    ]
    return planner.best(f"along {rows} {length} {vectors} {kind}", shortlist(estimates, 8, 2))


def across_rows(
    planner: Planner, a: Matrix, out: Output, batch: int, length: int, columns: int, fn: ReduceFn = "sum"
) -> list[Launch]:
    """Plans the reduction of a(batch, length, columns) over its rows, into out(batch, 1, columns)."""
    kind, sign = _kind_and_sign(fn)
    out = out._replace(alpha=out.alpha * (1 / length if fn == "mean" else sign))
    width = width_for(*placement(a), *placement(out), columns)
    vectors = batch * columns // width

    def launches(lanes: int, parts: int, chunk: int) -> list[Launch]:
        shape = (batch, length, columns)
        if parts == 1:
            return [_across(a, out, shape, columns, chunk, lanes, fn)]
        partials = Matrix(planner.scratch("partials", batch * parts * columns), columns, parts * columns)
        first = _across(a, Output(*partials, alpha=sign), shape, columns, chunk, lanes, fn)
        return [first, combine_parts(planner, partials, out, (batch, parts, columns), columns, fn)]

    estimates = [
        (cost, f"lanes {lanes} parts {parts}", partial(launches, lanes, parts, chunk))
        for lanes in dict.fromkeys(ceil_div(vectors, ceil_div(vectors, most)) for most in (64, 256, 32, 8))
        for cost, parts, chunk in _splits(
            planner, ceil_div(vectors, lanes), length, REDUCTION_THREADS // lanes * IN_FLIGHT
        )
    ]
    return planner.best(f"across {batch} {length} {columns} {width} {kind}", shortlist(estimates, 8, 2))


def combine_parts(
    planner: Planner,
    partials: Matrix,
    out: Output,
    shape: tuple[int, int, int],
    fold: int,
    fn: ReduceFn = "sum",
) -> Launch:
    """Plans the reduction of partials(batch, parts, words) over the parts, into rows of `fold` columns."""
    batch, parts, words = shape
    threads_wanted = planner.device.multiprocessors * 1024
    slots = min(
        ceil_div(parts, IN_FLIGHT), ceil_div(threads_wanted * 4, batch * words), REDUCTION_THREADS // 2
    )
    return _across(partials, out, shape, fold, parts, REDUCTION_THREADS >> (slots - 1).bit_length(), fn)


def _across(
    a: Matrix, out: Output, shape: tuple[int, int, int], fold: int, chunk: int, lanes: int, fn: ReduceFn
) -> Launch:
    batch, length, columns = shape
    kind, sign = _kind_and_sign(fn)
    width = width_for(*placement(a), *placement(out), fold)
    vectors, slots = batch * columns // width, min(REDUCTION_THREADS // lanes, length)
    sizes = (vectors, divisor(columns), divisor(fold), length, chunk, divisor(lanes), slots)
    grid = (ceil_div(vectors, lanes), ceil_div(length, chunk), 1)
    return Launch(catalogue.reduction("across_rows", kind, width), grid, (a, out.for_writing(), *sizes, sign))
