"""Compiles every CUDA kernel for this GPU on all cores. Otherwise each compiles, one by one, on first use."""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

from benchbook.kernels.cuda import driver, toolchain
from benchbook.kernels.cuda.catalogue import catalogue
from benchbook.kernels.cuda.compiler import compile_kernel
from benchbook.kernels.cuda.errors import CudaError

if __name__ == "__main__":
    try:
        print(gpu := driver.describe(), toolchain.versions(), sep="\n")
        toolchain.require(gpu.name, gpu.capability, gpu.driver_cuda)
        print(*toolchain.libraries().values(), sep="\n")
        with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
            compiled = list(pool.map(partial(compile_kernel, capability=gpu.capability), catalogue()))
    except CudaError as error:
        sys.exit(f"error: {error}")
    print(f"{len(compiled)} kernels, by {toolchain.describe(compiled[0].ptx)}")
