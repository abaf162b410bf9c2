"""Fully connected layers at a small batch, where most of the time goes to moving w(outputs, inputs).

The forward kernel reads the weights once. The backward kernel reads them once and writes them back updated.
"""

from collections.abc import Callable

from numba import cuda

from ..launch import Pointer
from ..operands import (
    FEW_ROWS,
    FEW_ROWS_INPUTS,
    FEW_ROWS_OUTPUTS,
    FEW_ROWS_THREADS,
    IN_FLIGHT,
    VECTOR,
    Matrix,
    Output,
)
from .common import WARP, ZERO, emitter
from .intrinsics import (
    access,
    block_x,
    block_y,
    exchange,
    fma,
    least,
    registers,
    shared,
    steps,
    store,
    thread_index,
    unrolled,
)

load, load_if, splat = access(VECTOR)
_, load_one_if, splat_one = access(1)
WARPS = FEW_ROWS_THREADS // WARP


def few_rows_forward() -> Callable[..., None]:
    """Returns a kernel for y(rows, outputs) = x(rows, inputs) wᵀ."""
    emit = emitter(1, gated=True)
    results, weight_words = FEW_ROWS * FEW_ROWS_OUTPUTS, FEW_ROWS_OUTPUTS * VECTOR
    shared_words, per_lane = WARPS * results, results // WARP
    x_words = FEW_ROWS * VECTOR

    def kernel(x: Pointer, w: Pointer, y: Output, rows: int, inputs: int, outputs: int) -> None:
        first = block_x() * FEW_ROWS_OUTPUTS
        sums = registers(results)  # (FEW_ROWS, FEW_ROWS_OUTPUTS)
        ws, xs = registers(weight_words), registers(x_words)
        for i in unrolled(results):
            sums[i] = ZERO
        for at in steps(thread_index() * VECTOR, inputs, FEW_ROWS_THREADS * VECTOR):
            for o in unrolled(FEW_ROWS_OUTPUTS):
                store(ws, o * VECTOR, load_if(first + o < outputs, w, (first + o) * inputs + at))
            for row in unrolled(FEW_ROWS):
                store(xs, row * VECTOR, load_if(row < rows, x, row * inputs + at))
            for i in unrolled(results):
                row, o = i // FEW_ROWS_OUTPUTS, i % FEW_ROWS_OUTPUTS
                for lane in unrolled(VECTOR):
                    sums[i] = fma(xs[row * VECTOR + lane], ws[o * VECTOR + lane], sums[i])

        # The warp adds up its sums. At each level, a lane keeps half of them and sends its partner the rest.
        for level in unrolled(5):
            half, distance = results >> (level + 1), WARP >> (level + 1)
            upper = thread_index() & distance != 0
            for i in unrolled(results // 2):
                if i < half:
                    low, high = sums[i], sums[i + half]
                    sums[i] = (high if upper else low) + exchange(low if upper else high, distance)
        by_warp = shared(shared_words)  # (WARPS, results)
        for i in unrolled(per_lane):
            by_warp[thread_index() * per_lane + i] = sums[i]
        cuda.syncthreads()
        row, o = thread_index() // FEW_ROWS_OUTPUTS, first + thread_index() % FEW_ROWS_OUTPUTS
        if (row < rows) & (o < outputs):
            total = ZERO
            for warp in unrolled(WARPS):
                total += by_warp[warp * results + thread_index()]
            emit(y, 0, row, o, splat_one(total))

    return kernel


def few_rows_backward() -> Callable[..., None]:
    """Returns a kernel that computes dx(rows, inputs) = dy(rows, outputs) w, and takes an SGD step.

    The step is w −= step × dyᵀ x and bias −= step × the sum of dy's rows. The blocks with index y sum over
    chunk y of the outputs, and write matrix y of dx. The last block along x only updates the bias.
    """
    emit = emitter(VECTOR)
    lanes = FEW_ROWS_INPUTS // VECTOR
    slots = FEW_ROWS_THREADS // lanes  # rows of w that a block reads side by side
    x_words, weight_words, dy_words = FEW_ROWS * VECTOR, IN_FLIGHT * VECTOR, IN_FLIGHT * FEW_ROWS
    shared_words = FEW_ROWS_THREADS * x_words

    def kernel(
        x: Pointer,
        w: Pointer,
        bias: Pointer,
        dy: Matrix,
        dx: Output,
        step_size: Pointer,
        rows: int,
        inputs: int,
        outputs: int,
        chunk: int,
    ) -> None:
        first, step = block_y() * chunk, step_size[0]
        stop = least(first + chunk, outputs)
        if block_x() * FEW_ROWS_INPUTS >= inputs:
            for o in steps(first + thread_index(), stop, FEW_ROWS_THREADS):
                gradient = ZERO
                for row in unrolled(FEW_ROWS):
                    gradient += load_one_if(row < rows, dy.data, row * dy.pitch + o)[0]
                bias[o] -= step * gradient
            return

        slot, at = thread_index() // lanes, block_x() * FEW_ROWS_INPUTS + thread_index() % lanes * VECTOR
        xs, sums = registers(x_words), registers(x_words)  # (FEW_ROWS, VECTOR)
        ws, dys = registers(weight_words), registers(dy_words)
        for row in unrolled(FEW_ROWS):
            store(xs, row * VECTOR, load_if((row < rows) & (at < inputs), x, row * inputs + at))
            store(sums, row * VECTOR, splat(ZERO))
        for base in steps(first + slot, stop, IN_FLIGHT * slots):
            for u in unrolled(IN_FLIGHT):
                o = base + u * slots
                store(ws, u * VECTOR, load_if((o < stop) & (at < inputs), w, o * inputs + at))
                for row in unrolled(FEW_ROWS):
                    store(
                        dys,
                        u * FEW_ROWS + row,
                        load_one_if((o < stop) & (row < rows), dy.data, row * dy.pitch + o),
                    )
            for u in unrolled(IN_FLIGHT):
                o, weight, dw = base + u * slots, load(ws, u * VECTOR), splat(ZERO)
                for row in unrolled(FEW_ROWS):
                    store(sums, row * VECTOR, fma(dys[u * FEW_ROWS + row], weight, load(sums, row * VECTOR)))
                    dw = fma(dys[u * FEW_ROWS + row], load(xs, row * VECTOR), dw)
                if (o < stop) & (at < inputs):
                    store(w, o * inputs + at, weight - dw * step)

        by_slot = shared(shared_words)  # (FEW_ROWS, slots, FEW_ROWS_INPUTS)
        for row in unrolled(FEW_ROWS):
            store(by_slot, (row * FEW_ROWS_THREADS + thread_index()) * VECTOR, load(sums, row * VECTOR))
        cuda.syncthreads()
        if (slot < rows) & (at < inputs):  # from here on, each slot adds up one row of dx
            total = splat(ZERO)
            for other in unrolled(slots):
                total += load(by_slot, ((slot * slots + other) * lanes + thread_index() % lanes) * VECTOR)
            emit(dx, block_y(), slot, at, total)

    return kernel
