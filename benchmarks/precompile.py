"""Compiles every CUDA kernel for this GPU on all cores. Otherwise each compiles, one by one, on first use."""

from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

from benchbook.kernels.cuda.catalogue import catalogue
from benchbook.kernels.cuda.compiler import compile_kernel, versions
from benchbook.platforms.libcuda import Libcuda

if __name__ == "__main__":
    gpu = Libcuda().device()
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        compiled = list(pool.map(partial(compile_kernel, capability=gpu.capability), catalogue()))
    print(f"{len(compiled)} kernels for the {gpu.name}, with {versions()}")
