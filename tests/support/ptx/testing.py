"""Helpers for tests that need the CUDA compiler, or that run a few lines of PTX."""

import os
from importlib import metadata

import numpy as np
import pytest
from benchbook.kernels.cuda import compiler
from benchbook.kernels.cuda.driver import Call

_FRAME = """
.version {version}
.target sm_{target}
.address_size 64
.visible .entry snippet(.param .u64 x, .param .u64 y) {directives}
{{
    .reg .b32 %a, %b, %c, %d, %r, %t, %s, %u<4>;
    .reg .b64 %x, %y, %row, %word, %w<4>;
    .reg .b16 %h<2>;
    .reg .pred %p, %q;
    .shared .align 16 .b8 tile[1024];
    ld.param.u64 %x, [x];
    ld.param.u64 %y, [y];
    mov.u32 %t, %tid.x;
    mov.u32 %s, tile;
    mad.lo.u32 %s, %t, 16, %s;
    mad.wide.u32 %row, %t, 16, %x;
    mad.wide.u32 %word, %t, 4, %y;
    ld.global.v4.u32 {{%a, %b, %c, %d}}, [%row];
    {body}
    st.global.u32 [%word], %r;
    ret;
}}
"""


def require_package(name):
    """Skips the test if the package is missing. In CI, and when a GPU is required, that is a failure."""
    try:
        metadata.version(name)
    except metadata.PackageNotFoundError:
        reason = f"{name} is not installed: install benchbook[cu13,dev]"
    else:
        return
    if os.environ.get("CI") == "true" or os.environ.get("BENCHBOOK_REQUIRE_GPU") == "1":
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def snippet(body, directives="", target=75):
    """Returns a kernel that loads row %t of x into %a, %b, %c and %d, runs `body`, and stores %r to y[%t].

    %t is the thread's index. %row and %word hold the addresses of its row of x and its word of y, and %s
    holds the address of its 16 bytes of the shared array `tile`.
    """
    version = 8.1 if target < 100 else 8.7
    return _FRAME.format(body=body, directives=directives, target=target, version=version)


def loaded(driver, body, target=75):
    """Assembles and loads the snippet. NVIDIA's assembler must accept it, so it is legal PTX."""
    require_package("numba-cuda")
    if driver.device.capability < divmod(target, 10):
        pytest.skip(f"needs sm_{target}")
    text = snippet(body, target=target)
    return driver.load(compiler.assemble(text, driver.device.capability))


def call(function, x, y, threads):
    return Call(function, (1, 1, 1), (threads, 1, 1), 0, (np.uint64(x), np.uint64(y)))


def evaluate(driver, body, *columns, target=75):
    """Runs a snippet with a thread for each element of these 32-bit arrays, and returns y as uint32."""
    rows = np.zeros((len(columns[0]), 4), np.uint32)
    rows[:, : len(columns)] = np.stack([column.view(np.uint32) for column in columns], axis=1)
    result = np.empty(len(rows), np.uint32)
    function, x, y = (
        loaded(driver, body, target),
        driver.allocate(rows.nbytes),
        driver.allocate(result.nbytes),
    )
    try:
        driver.upload(x, rows)
        driver.launch(call(function, x, y, len(rows)))
        driver.download(y, result)
    finally:
        driver.free(x)
        driver.free(y)
    return result
