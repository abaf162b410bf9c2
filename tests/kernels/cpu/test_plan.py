import pytest
from cpu_checks import output_of, start_python

SETUP = """
import numba, numpy as np
from benchbook.kernels import cpu
a = np.ones((300, 300), np.float32)
def right(_=None):
    return bool((cpu.gemm(a, a) == 300).all())
"""


def run(code, **environment):
    return output_of(start_python("-c", SETUP + code, **{"NUMBA_NUM_THREADS": 3} | environment))


def test_a_forked_child_can_go_on_using_the_kernels():
    code = """
import multiprocessing
assert right()
child = multiprocessing.get_context("fork").Process(target=lambda: print(right()))
child.start()
child.join()
"""
    assert run(code, PYTHONWARNINGS="ignore") == "True"


@pytest.mark.parametrize("layer", ["default", "workqueue"])
def test_python_threads_may_call_at_once(layer):
    code = """
from concurrent.futures import ThreadPoolExecutor
print(all(ThreadPoolExecutor(4).map(right, range(40))))
"""
    assert run(code, NUMBA_THREADING_LAYER=layer) == "True"


def test_large_work_takes_the_allowed_threads_and_small_work_one():
    code = """
from benchbook.kernels.cpu import operators
from benchbook.kernels.cpu.runtime import plan
from benchbook.kernels.problems import Gemm
def threads(size):
    allowed = plan.allowed_threads()
    return plan.Plan(operators.gemm_operator(Gemm(size, size, size), allowed).stages["fw"], allowed).threads
print(threads(8), threads(500), numba.set_num_threads(2) or threads(500))
"""
    assert run(code) == "1 3 2"
