"""The ONNX package's own node tests, on the CUDA kernels."""

from benchbook.workflow.engines import numba_cuda
from models import run_engine
from node_cases import failures


def test_the_kernels_pass(device):
    assert not failures(lambda case: run_engine(numba_cuda, case.network, case.inputs, device="cuda"))
