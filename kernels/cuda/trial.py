"""Checks the CUDA compiler by compiling a small kernel and running it on the GPU.

Version numbers do not show that a library is missing or that two do not work together, so the planning of a
grid runs this module as a program. It prints its finding as one line of JSON.
"""

import json
import sys

import numpy as np
import psutil

from . import catalogue, driver
from .compiler import compile_afresh
from .errors import CudaError, LaunchFailed
from .launch import Pointer, over
from .operands import Dimension, divisor
from .runtime import Memory

_ELEMENTS = 40


def try_a_kernel() -> None:
    """Compiles and runs a copy kernel. It skips the cache, which would hide a compiler that is broken."""
    gpu, kernel = driver.current(), catalogue.REARRANGE
    source, target = Pointer("source", _ELEMENTS), Pointer("target", _ELEMENTS, written=True)
    axes = [Dimension(divisor(size), 1, 1) for size in (1, 1, 1, _ELEMENTS)]
    function = gpu.load(compile_afresh(kernel, gpu.device.capability))
    memory, values = (
        Memory(gpu, {"source": _ELEMENTS, "target": _ELEMENTS}),
        np.arange(_ELEMENTS, dtype=np.float32),
    )
    memory.upload(source, values)
    memory.fill(target, np.nan)
    gpu.launch(memory.bind(over(_ELEMENTS, kernel, source, target, *axes, _ELEMENTS), function))
    if not np.array_equal(memory.download(target, _ELEMENTS), values):
        raise LaunchFailed("a trial kernel ran, but gave a wrong answer")


def main() -> None:
    """Prints the fault, or else the shared libraries that the trial used."""
    try:
        try_a_kernel()
    except CudaError as error:
        finding: dict[str, object] = {"fault": str(error)}
    except Exception as error:
        finding = {"fault": f"a trial kernel does not compile: {type(error).__name__}: {error}"}
    else:
        finding = {"libraries": [each.path for each in psutil.Process().memory_maps() if ".so" in each.path]}
    sys.stdout.write(f"\n{json.dumps(finding)}\n")


if __name__ == "__main__":
    main()
