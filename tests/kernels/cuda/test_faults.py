"""Each reason for not running reaches the user as itself, through the real engine and the real `Driver`."""

import ctypes
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from benchbook.kernels.cuda import compiler as kernel_compiler
from benchbook.kernels.cuda import driver
from benchbook.kernels.cuda.errors import LaunchFailed
from benchbook.kernels.problems import Gemm
from benchbook.workflow.engines import numba_cuda
from benchbook.workflow.engines.interface import Setup, Unsupported
from interpreted_driver import DEVICE, InterpretedDriver

PROBLEM = Gemm(8, 4, 512)
SETUP = Setup(threads=1, passes=("fw",), device="cuda")
A, B = (np.random.default_rng(0).integers(-9, 9, shape).astype(np.float32) for shape in ((8, 512), (512, 4)))


class Bindings:
    """`cuda.bindings.driver` on top of the interpreter. The calls named in `failing` return that status."""

    def __init__(self, device=DEVICE, **failing):
        from cuda.bindings import driver as real

        self._real, self._gpu, self._failing = real, InterpretedDriver(device), failing
        self._functions, self.compiled = [None], {}
        gpu, facts = (
            self._gpu,
            {
                "COMPUTE_CAPABILITY_MAJOR": device.capability[0],
                "COMPUTE_CAPABILITY_MINOR": device.capability[1],
                "MULTIPROCESSOR_COUNT": device.multiprocessors,
                "MAX_THREADS_PER_BLOCK": device.max_threads,
                **{f"MAX_GRID_DIM_{axis}": most for axis, most in zip("XYZ", device.max_grid, strict=True)},
            },
        )
        self._calls = {
            "cuDeviceGet": lambda ordinal: ordinal,
            "cuDevicePrimaryCtxRetain": lambda handle: "context",
            "cuDeviceGetName": lambda size, handle: device.name.encode().ljust(size, b"\0"),
            "cuDeviceGetAttribute": lambda name, handle: facts[
                name.name.removeprefix("CU_DEVICE_ATTRIBUTE_")
            ],
            "cuDeviceTotalMem": lambda handle: device.memory_bytes,
            "cuMemGetInfo": lambda: (gpu.free_bytes(), device.memory_bytes),
            "cuMemAlloc": gpu.allocate,
            "cuMemFree": gpu.free,
            "cuMemcpyHtoD": lambda address, host, size: gpu.upload(address, _host_bytes(host, size)),
            "cuMemcpyDtoH": lambda host, address, size: gpu.download(address, _host_bytes(host, size)),
            "cuMemsetD32": lambda address, bits, count: gpu.fill(
                address, np.uint32(bits).view(np.float32), count
            ),
            "cuModuleLoadData": lambda cubin: self.compiled[cubin],
            "cuModuleGetFunction": self._function,
            "cuGraphCreate": lambda flags: SimpleNamespace(calls=[], after=[]),
            "cuGraphAddKernelNode": self._node,
            "cuGraphInstantiate": lambda graph, flags: gpu.build_graph(graph.calls, graph.after),
            "cuGraphLaunch": lambda graph, stream: gpu.replay(graph),
            "cuGraphExecDestroy": gpu.destroy_graph,
        }
        for name in (
            "Init",
            "CtxSetCurrent",
            "CtxPushCurrent",
            "CtxPopCurrent",
            "CtxSynchronize",
            "GraphDestroy",
        ):
            self._calls[f"cu{name}"] = lambda *arguments: None

    def __getattr__(self, name):
        original, statuses = getattr(self._real, name), self._real.CUresult
        if not name.startswith("cu"):
            return original

        def call(*arguments):
            if name in self._failing:
                return (getattr(statuses, self._failing[name]),)
            result = self._calls[name](*arguments)
            results = () if result is None else result if isinstance(result, tuple) else (result,)
            return statuses.CUDA_SUCCESS, *results

        return call

    def _function(self, module, entry):
        self._functions.append(self._gpu.load(replace(module, entry=entry.decode())))
        return len(self._functions) - 1

    def _node(self, graph, waits, count, node):
        """Reads the arguments through the array of pointers, as the driver does."""
        kernel = self._functions[int(node.func)]
        pointers = _host_bytes(node.kernelParams, 8 * len(kernel.parameters)).view(np.uint64).tolist()
        values = [
            _host_bytes(at, each.size).copy() for at, each in zip(pointers, kernel.parameters, strict=True)
        ]
        grid, block = ([getattr(node, f"{name}Dim{axis}") for axis in "XYZ"] for name in ("grid", "block"))
        graph.calls.append(driver.Call(kernel, grid, block, node.sharedMemBytes, values))
        graph.after.append(waits[:count])
        return len(graph.calls) - 1


def _host_bytes(address, size):
    return np.frombuffer((ctypes.c_uint8 * size).from_address(address), np.uint8)


@pytest.fixture
def unopened(monkeypatch):
    """No driver has been opened yet, and none that a test opens gets a trial or outlives the test."""
    monkeypatch.setattr(driver.Driver, "real", False)
    with driver.substituted(None):
        yield


@pytest.fixture
def install(compiler, unopened, monkeypatch):
    def install(*device, **failing):
        bindings, load = Bindings(*device, **failing), driver.Driver.load

        def noting_the_source(self, compiled):
            bindings.compiled[compiled.cubin] = compiled
            return load(self, compiled)

        monkeypatch.setattr(driver, "_bindings", lambda: bindings)
        monkeypatch.setattr(driver.Driver, "load", noting_the_source)

    return install


def product():
    program = numba_cuda.prepare(PROBLEM, SETUP)
    program.load({"a": A, "b": B})
    program.poison()
    program.runner("fw", 2)()
    driver.current().synchronize()
    return program.read("c")


def test_with_nothing_wrong_the_real_driver_class_gives_the_answer(install):
    install()
    np.testing.assert_array_equal(product(), A @ B)


def test_no_driver(unopened, monkeypatch):
    def missing(name):
        raise OSError(f"{name}: cannot open shared object file")

    monkeypatch.setattr(driver, "ctypes", SimpleNamespace(CDLL=missing))
    with pytest.raises(Unsupported, match="no NVIDIA driver is installed"):
        product()


def test_a_driver_without_a_gpu(install):
    install(cuInit="CUDA_ERROR_NO_DEVICE")
    with pytest.raises(Unsupported, match=r"no usable GPU .*CUDA_ERROR_NO_DEVICE"):
        product()


def test_no_extra(unopened, monkeypatch):
    monkeypatch.setattr(driver, "ctypes", SimpleNamespace(CDLL=lambda name: object()))
    monkeypatch.setitem(sys.modules, "cuda.bindings", None)
    with pytest.raises(Unsupported, match=r"packages are not installed: install benchbook\[cu13\]"):
        product()


def test_bindings_from_another_package_but_no_compiler(install, monkeypatch):
    install()
    monkeypatch.setattr(kernel_compiler, "versions", lambda: {"cuda-bindings": "13.0.1"})
    with pytest.raises(Unsupported, match=r"numba-cuda is not installed: install benchbook\[cu13\]"):
        product()


@pytest.mark.parametrize(
    ("capability", "bindings", "reason"),
    [
        ((6, 1), "13.0.1", r"too old.* is 6\.1.* needs 7\.5 .*benchbook\[cu12\]"),
        ((5, 2), "12.9.0", r"too old.* is 5\.2.*no extra supports it"),
    ],
)
def test_too_old_a_gpu(install, monkeypatch, capability, bindings, reason):
    install(replace(DEVICE, capability=capability))
    monkeypatch.setattr(
        kernel_compiler, "versions", lambda: {"numba-cuda": "0.30", "cuda-bindings": bindings}
    )
    with pytest.raises(Unsupported, match=reason):
        product()


def test_too_little_memory(install):
    install(replace(DEVICE, memory_bytes=100 * 2**20))
    with pytest.raises(Unsupported, match=r"too little GPU memory: .* 192 MiB, but .* 100 MiB free"):
        numba_cuda.prepare(Gemm(4096, 4096, 4096), SETUP)


def test_memory_that_another_process_takes_in_the_meantime(install):
    install(cuMemAlloc="CUDA_ERROR_OUT_OF_MEMORY")
    with pytest.raises(Unsupported, match="ran out of memory"):
        product()


def test_too_large_a_problem_is_not_blamed_on_memory(install):
    install()
    with pytest.raises(Unsupported, match="32-bit indices"):
        numba_cuda.prepare(Gemm(50000, 50000, 8), SETUP)


@pytest.mark.parametrize(
    ("call", "status", "reason"),
    [
        ("cuModuleLoadData", "CUDA_ERROR_INVALID_IMAGE", "refused a kernel"),
        ("cuGraphAddKernelNode", "CUDA_ERROR_INVALID_VALUE", "a launch on the GPU failed"),
        ("cuGraphLaunch", "CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES", "a launch on the GPU failed"),
        ("cuCtxSynchronize", "CUDA_ERROR_ILLEGAL_ADDRESS", "a launch on the GPU failed"),
        ("cuMemcpyDtoH", "CUDA_ERROR_MISALIGNED_ADDRESS", "a launch on the GPU failed"),
    ],
)
def test_a_failed_launch_is_a_failure_and_not_a_skip(install, call, status, reason):
    install(**{call: status})
    with pytest.raises(LaunchFailed, match=f"{reason}.*{status}"):
        product()
