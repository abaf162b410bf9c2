"""Prints how many vector FMAs one core does while a cache line arrives from main memory, if two cores read.

Run it as `memory_probe.py TRIPLE CPU FEATURES LANES`. It does without numba, so that it starts quickly.
"""

import ctypes
import os
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from llvmlite import binding

_CHAINS, _STEPS = 12, 100_000  # This many independent sums keep every FMA unit busy, and fit in 16 registers.
_BYTES, _LINE_BYTES = 256 << 20, 64


def _spin_source(lanes: int) -> str:
    """Returns LLVM code that repeats v = v × f + f on several vectors, and stores their last values."""
    vector, chains = f"<{lanes} x float>", range(_CHAINS)
    lines = [
        "define void @spin(ptr %state) {",
        "entry:",
        *(f"%start{i} = load volatile {vector}, ptr %state, align 4" for i in [*chains, "f"]),
        "br label %loop",
        "loop:",
        "%step = phi i32 [0, %entry], [%next, %loop]",
        *(f"%v{i} = phi {vector} [%start{i}, %entry], [%sum{i}, %loop]" for i in chains),
        *(f"%product{i} = fmul contract {vector} %v{i}, %startf" for i in chains),
        *(f"%sum{i} = fadd contract {vector} %product{i}, %startf" for i in chains),
        "%next = add i32 %step, 1",
        f"%more = icmp slt i32 %next, {_STEPS}",
        "br i1 %more, label %loop, label %end",
        "end:",
        *(f"store volatile {vector} %sum{i}, ptr %state, align 4" for i in chains),
        "ret void",
        "}",
    ]
    return "\n".join(lines)


def _shortest(work: Callable[[], object], rounds: int) -> float:
    times = []
    for _ in range(rounds):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def line_cost(triple: str, cpu: str, features: str, lanes: int) -> float:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    target = binding.Target.from_triple(triple).create_target_machine(cpu, features, jit=True)
    engine = binding.create_mcjit_compiler(binding.parse_assembly(_spin_source(lanes)), target)
    engine.finalize_object()
    spin = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(engine.get_function_address("spin"))
    state, stream = np.full(lanes, 0.5, np.float32), np.ones(_BYTES // 4, np.float32)
    fma_s = _shortest(lambda: spin(state.ctypes.data), 50) / (_CHAINS * _STEPS)
    parts = np.array_split(stream, min(os.cpu_count() or 1, 2))
    with ThreadPoolExecutor(len(parts)) as pool:
        stream_s = _shortest(lambda: list(pool.map(np.max, parts)), 7)
    return stream_s / (parts[0].nbytes / _LINE_BYTES) / fma_s


if __name__ == "__main__":
    print(line_cost(sys.argv[1], sys.argv[2], sys.argv[3], int(sys.argv[4])))
