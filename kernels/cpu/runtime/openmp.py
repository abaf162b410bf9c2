"""Calls the OpenMP library behind numba's pool directly, which starts its threads sooner than `prange`."""

import ctypes
from functools import cache
from importlib import import_module

import numba
from llvmlite import binding
from numba import types

# parallel(function, argument, threads, flags) returns once every thread has run function(argument).
parallel = types.ExternalFunction(
    "benchbook_GOMP_parallel", types.void(types.int64, types.int64, types.uint32, types.uint32)
)
thread_number = types.ExternalFunction("benchbook_omp_get_thread_num", types.int32())


@cache
def link() -> bool:
    """Makes the two functions above callable. Returns False unless numba's pool is OpenMP and has both."""
    numba.get_num_threads()  # This starts the pool.
    if numba.threading_layer() != "omp":
        return False
    pool = ctypes.CDLL(import_module("numba.np.ufunc.omppool").__file__)
    for function in (parallel, thread_number):
        found = getattr(pool, function.symbol.removeprefix("benchbook_"), None)
        if found is None:
            return False
        binding.add_symbol(function.symbol, ctypes.cast(found, ctypes.c_void_p).value)
    return True
