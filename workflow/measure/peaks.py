"""A CPU's ceilings: float32 multiply-adds with nothing else to do, and a copy too large for any cache."""

import ctypes
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from llvmlite import binding, ir

from ..records.schema import Peaks
from .sampling import HostClock

_ROUNDS = 7
_CPU_STEPS, _CPU_COPY_BYTES = 2_000_000, 256 << 20


def of_cpu(threads: int) -> Peaks:
    features = binding.get_host_cpu_features()
    lanes = 16 if features.get("avx512f") else 8 if features.get("avx") else 4
    chains = 12 if features.get("sse2") and lanes < 16 else 24  # The sums must fit in 16 or 32 registers.
    compiled = _compile(_multiply_adds(lanes, chains))
    spin = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(compiled.get_function_address("spin"))
    state = np.full((threads, chains + 1, lanes), 0.5, np.float32)
    source, target = np.ones((2, threads, _CPU_COPY_BYTES // threads), np.uint8)
    with ThreadPoolExecutor(threads) as pool:  # Both calls release the GIL.

        def best(work: Callable[[int], object]) -> float:
            return min(HostClock().time(lambda: list(pool.map(work, range(threads)))) for _ in range(_ROUNDS))

        flops, spin_s = 2 * lanes * chains * _CPU_STEPS * threads, best(lambda i: spin(state[i].ctypes.data))
        copy_s = best(lambda i: np.copyto(target[i], source[i]))
    return Peaks(gflops=flops / spin_s / 1e9, gbytes_per_s=2 * source.size / copy_s / 1e9)


def _multiply_adds(lanes: int, chains: int) -> ir.Module:
    """Builds spin(state). It repeats v = v × f + f on `chains` vectors of `state`; the next vector is f."""
    module, index = ir.Module(), ir.IntType(32)
    vector = ir.VectorType(ir.FloatType(), lanes)
    fma = ir.Function(module, ir.FunctionType(vector, [vector] * 3), f"llvm.fmuladd.v{lanes}f32")
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), [vector.as_pointer()]), "spin")
    entry, loop, end = (function.append_basic_block() for _ in range(3))
    builder = ir.IRBuilder(entry)
    slots = [builder.gep(function.args[0], [index(i)]) for i in range(chains + 1)]
    *starts, factor = (builder.load(slot, align=4) for slot in slots)
    builder.branch(loop)
    builder.position_at_end(loop)
    step, *values = (builder.phi(kind) for kind in [index, *[vector] * chains])
    updated = [builder.add(step, index(1)), *(builder.call(fma, [v, factor, factor]) for v in values)]
    for phi, start, value in zip([step, *values], [index(0), *starts], updated, strict=True):
        phi.add_incoming(start, entry)
        phi.add_incoming(value, loop)
    builder.cbranch(builder.icmp_signed("<", updated[0], index(_CPU_STEPS)), loop, end)
    builder.position_at_end(end)
    for slot, value in zip(slots, updated[1:], strict=False):
        builder.store(value, slot, align=4)
    builder.ret_void()
    return module


def _compile(module: ir.Module) -> binding.ExecutionEngine:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    machine = binding.Target.from_default_triple().create_target_machine(
        binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten()
    )
    engine = binding.create_mcjit_compiler(binding.parse_assembly(str(module)), machine)
    engine.finalize_object()
    return engine
