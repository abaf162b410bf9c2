"""A C kernel as an engine, through ctypes. As gemm.c is under `depends`, an edit to it is measured anew."""

import ctypes
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float32]

with tempfile.TemporaryDirectory() as folder:
    source, built = Path(__file__).with_name("gemm.c"), Path(folder, "gemm.so")
    subprocess.run(["cc", "-O3", "-march=native", "-shared", "-fPIC", source, "-o", built], check=True)
    library = ctypes.CDLL(str(built))


def prepare_gemm(a: Matrix, b: Matrix) -> Callable[[], Matrix]:
    """What happens here is not timed. The function that it returns is."""
    (m, k), n = a.shape, b.shape[1]
    a, b, c = np.ascontiguousarray(a), np.ascontiguousarray(b), np.empty((m, n), np.float32)
    arguments = [
        *map(ctypes.c_long, (m, n, k)),
        *(each.ctypes.data_as(ctypes.c_void_p) for each in (a, b, c)),
    ]

    def run() -> Matrix:
        library.gemm(*arguments)
        return c

    return run
