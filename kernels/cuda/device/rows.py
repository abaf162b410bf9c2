"""Softmax, layer norm and embedding. A team of 2^level neighbouring threads works on each row.

Threads past the last row repeat it and write nothing, since the whole block must take part in a reduction.
"""

import math
from collections.abc import Callable
from typing import Any

from ..launch import Pointer
from ..operands import REDUCTION_THREADS, Divisor
from .common import LOWEST, ONE, ZERO, split
from .intrinsics import (
    Vector,
    access,
    block_x,
    device,
    fma,
    larger,
    least,
    registers,
    steps,
    store,
    thread_index,
    truncated,
    unrolled,
)
from .reductions import Kind, combiner, team_reducer


@device
def _place(rows: int, level: int) -> tuple[bool, int, int]:
    """Returns whether this thread has a row to write, its row, and its number within its team."""
    row = block_x() * (REDUCTION_THREADS >> level) + (thread_index() >> level)
    return row < rows, least(row, rows - 1), thread_index() & ((1 << level) - 1)


def _row_reducer(kind: Kind, width: int) -> Any:
    """Returns a device function that reduces a team's vectors to one number. It may be called only once."""
    reduce_team, (combine, _) = team_reducer(kind), combiner(kind)

    @device
    def reduce_row(lanes: Vector, level: int) -> Any:
        total = lanes[0]
        for lane in unrolled(width - 1):
            total = combine(total, lanes[lane + 1])
        return reduce_team(total, 1 << level)

    return reduce_row


def softmax(width: int) -> Callable[..., None]:
    """Returns a kernel for the softmax along the middle axis of x(outer, length, inner).

    A row is a pair of an outer and an inner index. At width 4, inner must be 1.
    """
    load, _, splat = access(width)
    reduce_max, reduce_sum = _row_reducer("extreme", width), _row_reducer("sum", width)

    @device
    def raised(x: Vector) -> Vector:
        powers = registers(width)
        for lane in unrolled(width):
            powers[lane] = math.exp(x[lane])
        return load(powers, 0)

    def kernel(x: Pointer, y: Pointer, rows: int, inner: Divisor, length: int, level: int) -> None:
        writes, row, member = _place(rows, level)
        outer, column = split(row, inner)
        start, step = outer * length * inner.value + column, inner.value
        tops, sums = splat(LOWEST), splat(ZERO)
        for i in steps(member * width, length, width << level):
            tops = larger(tops, load(x, start + i * step))
        top = reduce_max(tops, level)
        for i in steps(member * width, length, width << level):
            sums += raised(load(x, start + i * step) - top)
        factor = ONE / reduce_sum(sums, level)
        for i in steps(member * width, length if writes else 0, width << level):
            store(y, start + i * step, raised(load(x, start + i * step) - top) * factor)

    return kernel


def layer_norm(width: int) -> Callable[..., None]:
    """Returns a kernel that normalises each row. `share` is 1 / length.

    The differences from a rough mean are small, so their sum corrects it and their squares do not cancel.
    """
    load, _, splat = access(width)
    add_values, add_offsets, add_squares = (_row_reducer("sum", width) for _ in range(3))

    def kernel(
        x: Pointer,
        y: Pointer,
        weight: Pointer,
        bias: Pointer,
        rows: int,
        length: int,
        level: int,
        share: float,
        eps: float,
    ) -> None:
        writes, row, member = _place(rows, level)
        start, values, offsets, squares = row * length, splat(ZERO), splat(ZERO), splat(ZERO)
        for i in steps(member * width, length, width << level):
            values += load(x, start + i)
        rough = add_values(values, level) * share
        for i in steps(member * width, length, width << level):
            offset = load(x, start + i) - rough
            offsets, squares = offsets + offset, fma(offset, offset, squares)
        rest = add_offsets(offsets, level) * share
        factor = ONE / math.sqrt(larger(add_squares(squares, level) * share - rest * rest, ZERO) + eps)
        for i in steps(member * width, length if writes else 0, width << level):
            scaled = (load(x, start + i) - rough - rest) * factor
            store(y, start + i, fma(scaled, load(weight, i), load(bias, i)))

    return kernel


def embedding() -> Callable[..., None]:
    """Returns a kernel that copies a row of the table for each token. A negative `padding` is none."""
    count = team_reducer("sum")

    def kernel(
        tokens: Pointer,
        table: Pointer,
        y: Pointer,
        rows: int,
        length: Divisor,
        level: int,
        entries: int,
        features: int,
        padding: int,
    ) -> None:
        writes, row, member = _place(rows, level)
        entry, counted = truncated(tokens[row]), ZERO
        if padding >= 0:
            for i in steps(row - split(row, length)[1] + member, row + 1, 1 << level):
                counted += ONE if truncated(tokens[i]) != padding else ZERO
            counted = count(counted, 1 << level)
            entry = padding + truncated(counted) if entry != padding else padding
        entry = least(entry, entries - 1) if entry > 0 else 0 * entry  # No token can lead outside the table.
        for i in steps(member, features if writes else 0, 1 << level):
            y[row * features + i] = table[entry * features + i]

    return kernel
