"""Helpers that the tests of the CPU kernels share."""

import ctypes
import mmap
import os
import subprocess
import sys

import numpy as np
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

seeds = st.integers(0, 2**32 - 1)


def examples(count):
    return settings(
        max_examples=count,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )


def normal(seed, *shapes):
    rng = np.random.default_rng(seed)
    return [rng.standard_normal(shape, np.float32) for shape in shapes]


def assert_close(actual, exact, *, scale=0.0, limit=1e-4):
    """Asserts that no error exceeds `limit` times the exact result's RMS, or times `scale` if that is more.

    Pass a `scale` where terms may cancel, so that the result is smaller than its rounding would suggest.
    """
    assert (actual.dtype, actual.shape) == (np.float32, exact.shape)
    if exact.size:
        assert np.abs(actual - exact).max() <= limit * max(np.sqrt(np.mean(exact**2)), scale)


def _read_only(array):
    copy = array.copy()
    copy.flags.writeable = False
    return copy


def _sparse(array):
    spread = np.full([2 * size + 1 for size in array.shape], np.nan, array.dtype)
    view = spread[(np.s_[1::2],) * array.ndim]
    view[...] = array
    return view


def _unaligned(array):
    copy = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


# Each layout is a function that returns the same values in new memory.
WRITABLE_LAYOUTS = {
    "C": lambda array: array.copy(),
    "Fortran": lambda array: array.copy("F"),
    "reversed": lambda array: np.flip(np.flip(array).copy()),
    "upside down": lambda array: array[::-1].copy()[::-1],
    "sparse": _sparse,
    "unaligned": _unaligned,
}
LAYOUTS = WRITABLE_LAYOUTS | {"read-only": _read_only}
layouts, writable_layouts = (
    st.sampled_from(list(each)).map(each.get) for each in (LAYOUTS, WRITABLE_LAYOUTS)
)


def fenced(array, *, at_end):
    """Returns a copy that starts or ends at a forbidden page, so that a stray access ends the process."""
    page = mmap.PAGESIZE
    room = -(-array.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
    for fence in (0, page + room):
        address = ctypes.c_void_p(memory.ctypes.data + fence)
        assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(page), 0) == 0
    start = page + room - array.nbytes if at_end else page
    copy = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def start_python(*arguments, **environment):
    return subprocess.Popen(
        [sys.executable, "-P", *map(str, arguments)],
        env=os.environ | {name: str(value) for name, value in environment.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def output_of(process):
    try:
        output, _ = process.communicate(timeout=1800)
    finally:
        process.kill()
    assert process.returncode == 0, output
    return output.strip()
