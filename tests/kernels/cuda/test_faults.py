"""Each reason for not running reaches the user as itself, through the real engine and the real `Driver`."""

import re

import pytest
from benchbook.kernels.cuda import bindings, toolchain
from benchbook.kernels.cuda.errors import NoDriver, NoExtra, OldGpu
from with_gpu import python, use_stand_in

PRODUCT = """
import numpy as np
from benchbook.kernels.problems import Gemm
from benchbook.workflow.engines import numba_cuda
from benchbook.workflow.engines.interface import Setup

a, b = (np.random.default_rng(0).integers(-9, 9, shape).astype("f") for shape in ((8, 512), (512, 4)))
try:
    program = numba_cuda.prepare(Gemm{sizes}, Setup(threads=1, passes=("fw",), device="cuda"))
    program.load(dict(a=a, b=b))
    program.poison()
    program.runner("fw", 2)()
    numba_cuda.driver.current().synchronize()
    answer("right" if np.array_equal(program.read("c"), a @ b) else "wrong")
except Exception as error:
    answer(type(error).__name__ + ": " + str(error))
"""


def product(sizes=(8, 4, 512)):
    return python(PRODUCT.format(sizes=sizes))


def test_with_nothing_wrong_the_real_driver_class_gives_the_answer(monkeypatch):
    use_stand_in(monkeypatch)
    assert product() == "right"


def test_no_driver(monkeypatch):
    def missing(name):
        raise OSError(f"{name}: cannot open shared object file")

    monkeypatch.setattr(bindings.ctypes, "CDLL", missing)
    with pytest.raises(NoDriver, match="no NVIDIA driver is installed"):
        bindings.api.__wrapped__()


@pytest.mark.parametrize(
    ("settings", "outcome"),
    [
        ({"failing": {"cuInit": "NO_DEVICE"}}, "Unsupported: the NVIDIA driver sees no GPU"),
        ({"failing": {"cuInit": "SYSTEM_DRIVER_MISMATCH"}}, r"Unsupported: .*does not start \(.*MISMATCH\)"),
        (
            {"failing": {"cuDevicePrimaryCtxRetain": "INVALID_DEVICE"}},
            "Unsupported: the GPU could not be opened",
        ),
        ({"capability": (5, 2)}, "Unsupported: .*too old: it is sm_52.*no extra supports it"),
        ({"driver_version": 11080}, "Unsupported: the NVIDIA driver runs CUDA 11, .*update the driver$"),
        ({"failing": {"cuMemAlloc": "OUT_OF_MEMORY"}}, "Unsupported: the GPU ran out of memory"),
        (
            {"failing": {"cuModuleLoadData": "INVALID_IMAGE"}},
            "LaunchFailed: .*refused a kernel.*INVALID_IMAGE",
        ),
        *(
            ({"failing": {call: status}}, f"LaunchFailed: a launch on the GPU failed: {call} gave .*{status}")
            for call, status in [
                ("cuGraphAddKernelNode", "INVALID_VALUE"),
                ("cuGraphLaunch", "LAUNCH_OUT_OF_RESOURCES"),
                ("cuCtxSynchronize", "ILLEGAL_ADDRESS"),
                ("cuMemcpyDtoH", "MISALIGNED_ADDRESS"),
            ]
        ),
    ],
    ids=lambda each: str(each)[:50],
)
def test_what_cannot_run_is_skipped_and_a_failed_launch_is_a_failure(monkeypatch, settings, outcome):
    use_stand_in(monkeypatch, **settings)
    assert re.match(outcome, product())


def test_a_hidden_gpu_names_the_variable(monkeypatch):
    use_stand_in(monkeypatch)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert product().endswith("sees no GPU with CUDA_VISIBLE_DEVICES=''")


@pytest.mark.parametrize(
    ("sizes", "reason"),
    [
        ((4096, 4096, 4096), "too little GPU memory: .* 192 MiB, but .* 100 MiB free"),
        ((50000, 50000, 8), "32-bit indices"),
    ],
)
def test_too_large_a_problem_is_blamed_on_the_right_limit(monkeypatch, sizes, reason):
    use_stand_in(monkeypatch, memory_bytes=100 << 20)
    assert re.match(f"Unsupported: .*{reason}", product(sizes))


def test_nvidias_bindings_are_preferred_and_without_them_the_facts_are_the_same(monkeypatch):
    use_stand_in(monkeypatch)
    source = """
        from benchbook.kernels.cuda import bindings, driver
        is_light = "numpy" not in sys.modules
        answer([type(bindings.api()).__name__, repr(driver.describe()), is_light])
        """
    nvidias, plain = python(source), python("sys.modules['cuda.bindings'] = None\nif True:" + source)
    assert (nvidias[0], plain[0]) == ("module", "_ThroughCtypes")
    assert nvidias[1] == plain[1] and "l2_bytes=65536" in plain[1]
    assert plain[2], "planning does without NumPy"


@pytest.mark.parametrize(
    ("installed", "capability", "driver_cuda", "kind", "reason"),
    [
        ({}, (9, 0), 13, NoExtra, "numba-cuda is not installed; install benchbook's extra cu13"),
        ({"cuda-bindings": "13.0"}, (6, 1), 13, NoExtra, "not installed; install benchbook's extra cu12"),
        ({"numba-cuda": "0.30", "cuda-bindings": "13.0"}, (6, 1), 13, OldGpu, "needs sm_75; .* cu12 instead"),
        ({"numba-cuda": "0.30", "cuda-bindings": "13.0"}, (9, 0), 12, NoExtra, "runs CUDA 12.* cu12 instead"),
    ],
)
def test_the_wrong_extra(monkeypatch, installed, capability, driver_cuda, kind, reason):
    monkeypatch.setattr(toolchain, "versions", lambda: installed)
    with pytest.raises(kind, match=reason):
        toolchain.require("GPU", capability, driver_cuda)
