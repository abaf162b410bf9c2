import pytest
from benchbook.kernels.cuda import driver
from interpreted_driver import real_or_interpreted
from ptx.testing import require_package


@pytest.fixture(scope="session")
def compiler():
    """For tests that compile kernels."""
    require_package("numba-cuda")


@pytest.fixture(scope="module")
def device(compiler):
    """The driver that all CUDA code now uses: the real one where a GPU works, or else the interpreter."""
    chosen = real_or_interpreted()
    with driver.substituted(chosen):
        yield chosen
