"""Each check, proved on a compiled numba.cuda kernel that passes when right and fails when not."""

import re
from functools import cache

import numpy as np
import ptx
import pytest
from benchbook.kernels.cuda.toolchain import restore_row_stack
from ptx.testing import require_package

THREADS = 64


@cache
def kernels():
    """Kernels of the form (x, y, k). Each is right for k = 0, and has one fault for another k."""
    require_package("numba-cuda")
    restore_row_stack()
    from numba import cuda, float32

    def shifted_load(x, y, k):
        i = cuda.grid(1)
        y[i] = x[i + k]

    def shifted_store(x, y, k):
        i = cuda.grid(1)
        y[i + k] = x[i]

    def shifted_shared(x, y, k):
        first, second = cuda.shared.array(THREADS, float32), cuda.shared.array(THREADS, float32)
        t, i = cuda.threadIdx.x, cuda.grid(1)
        first[t] = second[t] = x[i]
        cuda.syncthreads()
        y[i] = first[t + k] + second[t ^ 1]

    def dynamic_shared(x, y, k):
        tile = cuda.shared.array(0, float32)
        t, i = cuda.threadIdx.x, cuda.grid(1)
        tile[t + k] = x[i]
        cuda.syncthreads()
        y[i] = tile[(t ^ 1) + k]

    def partly_filled(x, y, k):
        tile = cuda.shared.array(THREADS, float32)
        t, i = cuda.threadIdx.x, cuda.grid(1)
        if t < THREADS - k * cuda.blockIdx.x:
            tile[t] = x[i]
        cuda.syncthreads()
        y[i] = tile[t ^ 1]

    def partly_filled_local(x, y, k):
        items, i = cuda.local.array(16, float32), cuda.grid(1)
        for j in range(16 - k):
            items[j] = x[j]
        y[i] = items[i & 15]

    def accumulates(x, y, k):
        i = cuda.grid(1)
        if k:
            y[i] += x[i]
        else:
            y[i] = x[i]

    def maybe_assigned(x, y, k):
        item, i = cuda.local.array(1, float32), cuda.grid(1)
        if i >= k:
            item[0] = x[i]
        cuda.syncthreads()
        y[i] = item[0] * x[i]

    def two_barriers(x, y, k):
        tile = cuda.shared.array(THREADS, float32)
        t, i = cuda.threadIdx.x, cuda.grid(1)
        tile[t] = x[i]
        if k != 1:
            cuda.syncthreads()
        value = tile[THREADS - 1 - t]
        if k != 2:
            cuda.syncthreads()
        tile[t] = value
        cuda.syncthreads()
        y[i] = tile[t ^ 1]

    def shared_slot(x, y, k):
        tile = cuda.shared.array(THREADS, float32)
        t, i = cuda.threadIdx.x, cuda.grid(1)
        tile[t >> k] = x[i]
        cuda.syncthreads()
        y[i] = tile[(t ^ 1) >> k]

    def warp_barrier(x, y, k):
        tile = cuda.shared.array(THREADS, float32)
        t, i = cuda.threadIdx.x, cuda.grid(1)
        tile[t] = x[i]
        if k != 1:
            cuda.syncwarp(0xFFFFFFFF)
        y[i] = tile[t ^ (32 if k == 2 else 1)]

    def folded_store(x, y, k):
        i = cuda.grid(1)
        y[i & ~k] = x[i]

    def in_place(x, y, k):
        i = cuda.grid(1)
        value = x[i ^ (1 + k)]
        cuda.syncthreads()
        x[i] = y[i] = value

    def total(x, y, k):
        sums = cuda.shared.array(THREADS, float32)
        t, i = cuda.threadIdx.x, cuda.grid(1)
        sums[t] = 0
        cuda.syncthreads()
        cuda.atomic.add(sums, 0, x[t])
        if k != 1:
            cuda.syncthreads()
        y[i] = sums[0]

    def early_return(x, y, k):
        i = cuda.grid(1)
        if i < k:
            return
        cuda.syncthreads()
        y[i] = x[i]

    def uneven_loop(x, y, k):
        i = cuda.grid(1)
        for _ in range(2 + (i & k)):
            cuda.syncthreads()
        y[i] = x[i]

    def shuffle(x, y, k):
        i = cuda.grid(1)
        if i >= k:
            y[i] = cuda.shfl_xor_sync(0xFFFFFFFF, x[i], 1)

    def shuffle_before_barrier(x, y, k):
        i = cuda.grid(1)
        value = x[i]
        if i >= k:
            value = cuda.shfl_xor_sync(0xFFFFFFFF, value, 1)
        cuda.syncthreads()
        y[i] = value

    def spin(x, y, k):
        i = cuda.grid(1)
        value = x[i]
        while value < 200:
            value += float32(50 - k)
        y[i] = value

    return {name: value for name, value in locals().items() if hasattr(value, "__code__")}


@cache
def compiled(name):
    function = kernels()[name]
    from numba import cuda, types

    pointer = types.CPointer(types.float32)
    text, _ = cuda.compile_ptx(function, (pointer, pointer, types.int32), cc=(7, 5))
    if name in ("partly_filled_local", "maybe_assigned"):  # numba zeroes local arrays, so undo that
        text = re.sub(
            r"mov\.[bf]32\s+%\w+, (0f00000000|0);|st\.local\.v4\S+\s+\S+ \{(%\w+)(, \2){3}\};", "", text
        )
    return text


def run(name, k, blocks=2):
    memory, size = ptx.GlobalMemory(), blocks * THREADS
    x, y = memory.allocate(4 * size, "x"), memory.allocate(4 * size, "y")
    memory.write(x, np.arange(size, dtype=np.float32))
    arguments = [np.uint64(x), np.uint64(y), np.int32(k)]
    ptx.launch(ptx.load(compiled(name)), memory, [blocks], [THREADS], arguments, 4 * THREADS, patience=10_000)
    return memory.read(y, size, np.float32)


INDEX = np.arange(2 * THREADS)
RIGHT = {
    "shifted_load": INDEX,
    "shifted_store": INDEX,
    "shifted_shared": INDEX + (INDEX ^ 1),
    "dynamic_shared": INDEX ^ 1,
    "partly_filled": INDEX ^ 1,
    "partly_filled_local": INDEX & 15,
    "accumulates": INDEX,
    "maybe_assigned": INDEX**2,
    "two_barriers": INDEX ^ 62,
    "shared_slot": INDEX ^ 1,
    "warp_barrier": INDEX ^ 1,
    "folded_store": INDEX,
    "in_place": INDEX ^ 1,
    "total": np.full_like(INDEX, 63 * 64 // 2),
    "early_return": INDEX,
    "uneven_loop": INDEX,
    "shuffle": INDEX ^ 1,
    "shuffle_before_barrier": INDEX ^ 1,
    "spin": 200 + INDEX % 50,
}


@pytest.mark.parametrize("name", RIGHT)
def test_a_right_kernel_passes(name):
    np.testing.assert_array_equal(run(name, 0), RIGHT[name])


@pytest.mark.parametrize(
    ("name", "k", "fault", "message"),
    [
        (
            "shifted_load",
            1,
            ptx.OutOfBounds,
            r"block \(1, 0, 0\), thread \(63, 0, 0\).* byte 512 of global x",
        ),
        ("shifted_load", -1, ptx.OutOfBounds, r"block \(0, 0, 0\), thread \(0, 0, 0\).* byte -4 of global x"),
        ("shifted_load", 2**31 - 1, ptx.OutOfBounds, "byte 8589934588 of global x"),
        ("shifted_store", 1, ptx.OutOfBounds, "byte 512 of global y"),
        ("shifted_shared", 1, ptx.OutOfBounds, "byte 256 of shared"),
        ("dynamic_shared", 1, ptx.OutOfBounds, "byte 256 of shared"),
        (
            "partly_filled",
            1,
            ptx.Uninitialised,
            r"block \(1, 0, 0\), thread \(62, 0, 0\).* byte 252 of shared",
        ),
        ("partly_filled_local", 1, ptx.Uninitialised, r"thread \(15, 0, 0\).* byte 60 of local"),
        ("accumulates", 1, ptx.Uninitialised, "byte 0 of global y"),
        ("maybe_assigned", 1, ptx.Uninitialised, r"thread \(0, 0, 0\).* unwritten register"),
        ("two_barriers", 1, ptx.Race, "reads byte .* of shared .* writes at"),
        ("two_barriers", 2, ptx.Race, "writes byte .* of shared .* reads at"),
        ("shared_slot", 1, ptx.Race, "writes byte 0 of shared .* writes at"),
        ("warp_barrier", 1, ptx.Race, "of shared"),
        ("warp_barrier", 2, ptx.Race, "of shared"),
        ("folded_store", 1, ptx.Race, r"thread \(1, 0, 0\): writes byte 0 of global y"),
        ("folded_store", 64, ptx.Race, r"block \(1, 0, 0\), thread \(0, 0, 0\): writes byte 0 of global y"),
        ("in_place", 63, ptx.Race, "writes byte .* of global x .* reads at"),
        ("total", 1, ptx.Race, "reads byte 0 of shared .* atomically updates"),
        ("early_return", 1, ptx.Divergence, "only 63 of the block's 64 threads"),
        ("uneven_loop", 32, ptx.Divergence, "only 32 of the block's 64 threads"),
        ("shuffle", 1, ptx.Divergence, "reads lane 0, which takes no part"),
        ("shuffle_before_barrier", 2, ptx.Divergence, "lanes 0x00000003 of the member mask never arrive"),
        ("spin", 50, ptx.Runaway, "still running"),
    ],
)
def test_a_planted_fault_is_found_and_placed(name, k, fault, message):
    with pytest.raises(fault, match=message) as caught:
        run(name, k)
    place = re.match(
        r"kernel (\S+), PTX line (\d+) `(.*?)`, block \(.*?\), thread \(.*?\): ", str(caught.value)
    )
    assert name in place[1]
    assert compiled(name).splitlines()[int(place[2]) - 1].split() == f"{place[3]};".split()


def test_blocks_may_take_different_numbers_of_barriers():
    np.testing.assert_array_equal(run("uneven_loop", 64), INDEX)


def test_a_race_is_found_between_blocks_that_run_in_different_batches():
    lanes = ptx.execution.BATCH_LANES
    blocks = lanes // THREADS + 1
    np.testing.assert_array_equal(run("folded_store", 0, blocks), np.arange(lanes + THREADS))
    with pytest.raises(ptx.Race, match=rf"block \({blocks - 1}, 0, 0\)"):
        run("folded_store", lanes, blocks)


def test_the_host_cannot_read_what_the_kernel_left_unwritten():
    with pytest.raises(ptx.Uninitialised, match="the host reads byte 0 of global y"):
        run("shuffle", 32)
