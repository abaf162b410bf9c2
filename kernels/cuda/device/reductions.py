"""Reductions along and across rows, and the loss.

The kind "extreme" takes the maximum of sign × a. With a sign of −1 and the output scaled by −1, that is the
minimum.
"""

import math
from collections.abc import Callable
from typing import Any, Literal

from numba import cuda

from ..launch import Pointer
from ..operands import IN_FLIGHT, REDUCTION_THREADS, Divisor, Matrix, Output
from .common import LOWEST, ONE, WARP, ZERO, emitter, split
from .intrinsics import (
    Vector,
    access,
    as_int,
    block_x,
    block_y,
    device,
    exchange,
    larger,
    least,
    registers,
    shared,
    steps,
    store,
    thread_index,
    unrolled,
)

Kind = Literal["sum", "extreme"]
WARPS = REDUCTION_THREADS // WARP


@device
def _add(a: Any, b: Any) -> Any:
    return a + b


def combiner(kind: Kind) -> tuple[Any, Any]:
    """Returns the function that combines two values, and its identity element."""
    return (_add, ZERO) if kind == "sum" else (larger, LOWEST)


def _run_reducer(kind: Kind, width: int) -> Any:
    """Returns a device function in which one thread reduces a[i × pitch] over range(first, stop, step)."""
    load, load_if, splat = access(width)
    combine, identity = combiner(kind)
    summing, words = kind == "sum", IN_FLIGHT * width

    @device
    def reduce_run(a: Pointer, pitch: int, first: int, stop: int, step: int, sign: float) -> Vector:
        total, batch = splat(identity), registers(words)
        for i in steps(first, stop, IN_FLIGHT * step):
            for u in unrolled(IN_FLIGHT):
                at = i + u * step
                if summing:
                    store(batch, u * width, load_if(at < stop, a, at * pitch))
                else:  # past the end, read element i again, which cannot change a maximum
                    store(batch, u * width, load(a, (at if at < stop else i) * pitch) * sign)
            part = load(batch, 0)
            for u in unrolled(IN_FLIGHT - 1):
                part = combine(part, load(batch, (u + 1) * width))
            total = combine(total, part)
        return total

    return reduce_run


def team_reducer(kind: Kind) -> Any:
    """Returns a device function that reduces one value per thread over each team of neighbouring threads.

    Every thread gets its team's result. `team` must be a power of two, and the whole block must make the
    call.
    """
    combine, identity = combiner(kind)

    @device
    def reduce_team(value: float, team: int) -> float:
        for level in unrolled(5):
            if (1 << level) < team:
                value = combine(value, exchange(value, 1 << level))
        if team > WARP:
            totals = shared(WARPS)
            if thread_index() % WARP == 0:
                totals[thread_index() // WARP] = value
            cuda.syncthreads()
            first, value = (thread_index() & (0 - team)) // WARP, identity
            for warp in steps(first, first + team // WARP, 1):
                value = combine(value, totals[warp])
        return value

    return reduce_team


def along_rows(kind: Kind, width: int) -> Callable[..., None]:
    """Returns a kernel in which each team of 2^level threads reduces one chunk of a row to out(row, part).

    `length` and `chunk` count vectors.
    """
    reduce_run, reduce_team, (combine, _) = _run_reducer(kind, width), team_reducer(kind), combiner(kind)

    def kernel(
        a: Pointer,
        out: Pointer,
        teams: int,
        parts: Divisor,
        length: int,
        chunk: int,
        level: int,
        sign: float,
        scale: float,
    ) -> None:
        team = 1 << level
        index = block_x() * (REDUCTION_THREADS >> level) + (thread_index() >> level)
        member = thread_index() & (team - 1)
        row, part = split(least(index, teams - 1), parts)
        stop = part * chunk + least(chunk, length - part * chunk)
        lanes = reduce_run(a + row * length * width, width, part * chunk + member, stop, team, sign)
        total = lanes[0]
        for lane in unrolled(width - 1):
            total = combine(total, lanes[lane + 1])
        total = reduce_team(total, team)
        if (member == 0) & (index < teams):
            out[index] = total * scale

    return kernel


def across_rows(kind: Kind, width: int) -> Callable[..., None]:
    """Returns a kernel that reduces a(batch, length, columns) over its rows.

    The blocks with index y reduce chunk y of the rows, and write row y of the output. A block is `lanes`
    vectors wide and `slots` rows deep. A result of more than `fold` columns is written as several rows of
    `fold` columns.
    """
    load = access(width).load
    reduce_run, (combine, _), emit = (
        _run_reducer(kind, width),
        combiner(kind),
        emitter(width, gated=kind == "sum"),
    )
    words = REDUCTION_THREADS * width

    def kernel(
        a: Matrix,
        out: Output,
        vectors: int,
        columns: Divisor,
        fold: Divisor,
        length: int,
        chunk: int,
        lanes: Divisor,
        slots: int,
        sign: float,
    ) -> None:
        slot, lane = split(thread_index(), lanes)
        vector = block_x() * lanes.value + lane
        batch, column = split(vector * width, columns)
        active = (vector < vectors) & (slot < slots)
        first = block_y() * chunk
        stop = least(first + chunk, length) if active else first
        total = reduce_run(a.data + (batch * a.stride + column), a.pitch, first + slot, stop, slots, sign)

        totals, left = shared(words), slots
        while left > 1:  # the upper half of the slots pass their totals to the lower half
            half = (left + 1) >> 1
            if (slot >= half) & (slot < left):
                store(totals, thread_index() * width, total)
            cuda.syncthreads()
            if slot + half < left:
                total = combine(total, load(totals, (thread_index() + half * lanes.value) * width))
            left = half
        if active & (slot == 0):
            row, column = split(column, fold)
            emit(out, batch, row + block_y(), column, total)

    return kernel


def softmax_loss() -> Callable[..., None]:
    """Returns a kernel in which each block computes one image's cross-entropy and its logits' gradient.

    The gradient is multiplied by `share`, the image's weight in the mean loss.
    """
    reduce_max, reduce_sum = team_reducer("extreme"), team_reducer("sum")

    def kernel(
        logits: Pointer, labels: Pointer, losses: Pointer, gradient: Pointer, classes: int, share: float
    ) -> None:
        z, dz = logits + block_x() * classes, gradient + block_x() * classes
        label = as_int(labels[block_x()])
        top, total = LOWEST, ZERO
        for i in steps(thread_index(), classes, REDUCTION_THREADS):
            top = larger(top, z[i])
        top = reduce_max(top, REDUCTION_THREADS)
        for i in steps(thread_index(), classes, REDUCTION_THREADS):
            total += math.exp(z[i] - top)
        total = reduce_sum(total, REDUCTION_THREADS)
        for i in steps(thread_index(), classes, REDUCTION_THREADS):
            dz[i] = (math.exp(z[i] - top) / total - (ONE if i == label else ZERO)) * share
            if i == label:
                losses[block_x()] = math.log(total) - (z[i] - top)

    return kernel
