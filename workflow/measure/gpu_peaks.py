"""A GPU's ceilings: float32 multiply-adds with nothing else to do, and a copy too large for any cache."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ...kernels.cuda.arrays import Allocation
from ...kernels.cuda.compiler import Compiled
from ...kernels.cuda.driver import Call, Driver
from ...kernels.cuda.launch import WORD
from ..engines.interface import looped
from ..records.schema import Peaks
from .sampling import Clock, Run, warm_up

CHAINS, UNROLL = 8, 32  # A thread has 8 independent sums, and a turn of its loop makes 32 steps of each.
_BLOCK, _BLOCKS_PER_MULTIPROCESSOR = 256, 32
_COPY_BYTES = 512 << 20
_ROUNDS = 7


def of_gpu(gpu: Driver, clock: Clock) -> Peaks:
    blocks = _BLOCKS_PER_MULTIPROCESSOR * gpu.device.multiprocessors
    copy_words = min(_COPY_BYTES, gpu.free_bytes() // 4) // WORD
    source, target, sums = (Allocation(gpu, words) for words in (copy_words, copy_words, blocks * _BLOCK))
    gpu.fill(source.address, 0.5, copy_words)
    function = gpu.load(Compiled("spin", multiply_adds_ptx(), cubin=b"", log=""))

    def spin(turns: int) -> Run:
        arguments = (np.uint64(sums.address), np.int32(turns))
        return partial(gpu.launch, Call(function, (blocks, 1, 1), (_BLOCK, 1, 1), 0, arguments))

    copy = partial(looped, partial(gpu.copy, target.address, source.address, copy_words * WORD))
    return Peaks(
        gflops=2 * blocks * _BLOCK * CHAINS * UNROLL / _best(spin, clock) / 1e9,
        gbytes_per_s=2 * copy_words * WORD / _best(copy, clock) / 1e9,
    )


def _best(runner: Callable[[int], Run], clock: Clock) -> float:
    """Returns the best time of a call. An idle GPU runs at a low clock, so it is warmed up first."""
    warm = warm_up(runner, clock)
    return min(clock.time(warm.run) for _ in range(_ROUNDS)) / warm.calls


def multiply_adds_ptx() -> str:
    """Writes the kernel spin(sums, turns) as PTX. The driver assembles that, so it needs no extra."""
    chains = range(CHAINS)
    return "\n".join(
        [
            ".version 6.0",
            ".target sm_60",
            ".address_size 64",
            ".visible .entry spin(.param .u64 sums, .param .u32 turns)",
            "{",
            f".reg .f32 %v<{CHAINS}>, %f; .reg .u32 %i, %n, %b; .reg .u64 %at; .reg .pred %more;",
            "mov.u32 %i, %tid.x; mov.u32 %n, %ntid.x; mov.u32 %b, %ctaid.x; mad.lo.u32 %i, %b, %n, %i;",
            "ld.param.u64 %at, [sums]; mad.wide.u32 %at, %i, 4, %at; ld.param.u32 %n, [turns];",
            "cvt.rn.f32.u32 %f, %i;",
            *(f"add.f32 %v{c}, %f, {c}.0;" for c in chains),
            "again:",
            *(f"fma.rn.f32 %v{c}, %v{c}, 0.5, %f;" for _ in range(UNROLL) for c in chains),
            "sub.u32 %n, %n, 1; setp.ne.u32 %more, %n, 0; @%more bra again;",
            *(f"add.f32 %f, %f, %v{c};" for c in chains),
            "st.global.f32 [%at], %f; ret;",
            "}",
        ]
    )
