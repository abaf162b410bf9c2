"""Every call to the CUDA driver, in one thin class.

All other code gets its driver from `current()`. To put something else in its place, such as an interpreter,
write a class with `Driver`'s public attributes and `real = False`, and work inside `with substituted(it):`.
Nothing is ever timed on a driver that is not real.

Work goes to the legacy default stream of device 0's primary context.
"""

import ctypes
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .compiler import EXTRAS, Compiled
from .errors import CudaError, LaunchFailed, NoDriver, NoExtra, OutOfMemory
from .launch import Device

Scalar = np.uint64 | np.int32 | np.float32


@dataclass(frozen=True)
class Call:
    """A launch that is ready to go: a function from `Driver.load`, and one scalar per kernel parameter."""

    function: Any
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    shared_bytes: int
    arguments: tuple[Scalar, ...]


class Driver:
    real = True

    def __init__(self) -> None:
        self._api = api = _bindings()
        try:
            (status,) = api.cuInit(0)
        except RuntimeError as error:
            raise NoDriver(f"the NVIDIA driver could not be loaded: {error}") from None
        if status:
            raise NoDriver(f"the NVIDIA driver found no usable GPU ({status.name})")
        handle = self._call("cuDeviceGet", 0)
        self._context = self._call("cuDevicePrimaryCtxRetain", handle)

        def fact(name: str) -> int:
            attribute = getattr(api.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
            return int(self._call("cuDeviceGetAttribute", attribute, handle))

        self.device = Device(
            name=self._call("cuDeviceGetName", 256, handle).split(b"\0")[0].decode(),
            capability=(fact("COMPUTE_CAPABILITY_MAJOR"), fact("COMPUTE_CAPABILITY_MINOR")),
            multiprocessors=fact("MULTIPROCESSOR_COUNT"),
            memory_bytes=int(self._call("cuDeviceTotalMem", handle)),
            max_grid=(fact("MAX_GRID_DIM_X"), fact("MAX_GRID_DIM_Y"), fact("MAX_GRID_DIM_Z")),
            max_threads=fact("MAX_THREADS_PER_BLOCK"),
        )

    def activate(self) -> None:
        """Make the context current on the calling thread."""
        self._call("cuCtxSetCurrent", self._context)

    def free_bytes(self) -> int:
        return int(self._call("cuMemGetInfo")[0])

    def allocate(self, nbytes: int) -> int:
        """The address of `nbytes` (at least 1) of uninitialised memory, aligned to 256 bytes."""
        return int(self._call("cuMemAlloc", nbytes))

    def free(self, address: int) -> None:
        # Finalisers call this, from any thread and after any fault, so a failure is not reported.
        self._api.cuCtxPushCurrent(self._context)
        self._api.cuMemFree(address)
        self._api.cuCtxPopCurrent()

    def upload(self, address: int, array: NDArray[Any]) -> None:
        """Copy in a C-contiguous array."""
        self._call("cuMemcpyHtoD", address, array.ctypes.data, array.nbytes)

    def download(self, address: int, array: NDArray[Any]) -> None:
        """Fill a C-contiguous array, once the queued work is done."""
        self._call("cuMemcpyDtoH", array.ctypes.data, address, array.nbytes)

    def fill(self, address: int, value: float, count: int) -> None:
        """Set `count` float32 elements."""
        self._call("cuMemsetD32", address, int(np.float32(value).view(np.uint32)), count)

    def load(self, compiled: Compiled) -> Any:
        """The function to put in a `Call`."""
        module = self._call("cuModuleLoadData", compiled.cubin)
        return self._call("cuModuleGetFunction", module, compiled.entry.encode())

    def launch(self, call: Call) -> None:
        slots = _Slots(call.arguments)
        shape = (*call.grid, *call.block, call.shared_bytes)
        self._call("cuLaunchKernel", call.function, *shape, 0, slots.address, 0)

    def build_graph(self, calls: Sequence[Call], after: Sequence[Sequence[int]]) -> Any:
        """A graph in which call i waits for the earlier calls `after[i]`, and for no others."""
        graph = self._call("cuGraphCreate", 0)
        try:
            nodes: list[Any] = []
            for call, earlier in zip(calls, after, strict=True):
                slots = _Slots(call.arguments)
                node = self._api.CUDA_KERNEL_NODE_PARAMS()
                node.func, node.sharedMemBytes = call.function, call.shared_bytes
                node.gridDimX, node.gridDimY, node.gridDimZ = call.grid
                node.blockDimX, node.blockDimY, node.blockDimZ = call.block
                node.kernelParams = slots.address
                waits = [nodes[index] for index in earlier]
                nodes.append(self._call("cuGraphAddKernelNode", graph, waits, len(waits), node))
            return self._call("cuGraphInstantiate", graph, 0)
        finally:
            self._api.cuGraphDestroy(graph)

    def replay(self, graph: Any) -> None:
        self._call("cuGraphLaunch", graph, 0)

    def destroy_graph(self, graph: Any) -> None:
        self._api.cuGraphExecDestroy(graph)  # unchecked, as in `free`

    def time(self, graphs: Sequence[Any]) -> list[float]:
        """Replay the graphs one after another, and give the seconds that each took on the device."""
        events = [self._call("cuEventCreate", 0) for _ in range(len(graphs) + 1)]
        try:
            self._call("cuEventRecord", events[0], 0)
            for graph, event in zip(graphs, events[1:], strict=True):
                self.replay(graph)
                self._call("cuEventRecord", event, 0)
            self.synchronize()
            return [self._call("cuEventElapsedTime", *events[i : i + 2]) / 1e3 for i in range(len(graphs))]
        finally:
            for event in events:
                self._api.cuEventDestroy(event)

    def synchronize(self) -> None:
        """Wait for the work of every stream."""
        self._call("cuCtxSynchronize")

    def _call(self, name: str, *arguments: Any) -> Any:
        status, *results = getattr(self._api, name)(*arguments)
        if status:
            raise _failure(name, status.name)
        return results[0] if len(results) == 1 else results


class _Slots:
    """Kernel parameters as the driver takes them: an array of pointers to the values."""

    def __init__(self, arguments: Sequence[Scalar]) -> None:
        self._values = np.frombuffer(
            b"".join(each.tobytes().ljust(8, b"\0") for each in arguments), np.uint64
        )
        self._pointers = np.arange(len(arguments), dtype=np.uint64) * 8 + self._values.ctypes.data
        self.address = self._pointers.ctypes.data


def _failure(call: str, status: str) -> CudaError:
    if status == "CUDA_ERROR_OUT_OF_MEMORY":
        return OutOfMemory(f"the GPU ran out of memory in {call}: free some, or use a smaller batch or shape")
    if call == "cuModuleLoadData":
        return LaunchFailed(
            f"the driver refused a kernel ({status}); it may be older than the extra: {EXTRAS}"
        )
    if call.startswith(("cuDevice", "cuCtxSetCurrent")):
        return NoDriver(f"the GPU could not be opened: {call} gave {status}")
    return LaunchFailed(f"a launch on the GPU failed: {call} gave {status}")


def _bindings() -> Any:
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        raise NoDriver("no NVIDIA driver is installed (libcuda.so.1 was not found)") from None
    try:
        from cuda.bindings import driver
    except ImportError:
        raise NoExtra(f"the CUDA packages are not installed: {EXTRAS}") from None
    supported, installed = driver.cuDriverGetVersion()[1] or 0, driver.CUDA_VERSION
    if 0 < supported // 1000 < installed // 1000:
        raise NoExtra(f"the driver runs CUDA {supported // 1000}, not {installed // 1000}: {EXTRAS}")
    return driver


_current: Driver | None = None


def current() -> Driver:
    """The driver, ready for this thread. Raises an `Unavailable` that says why there is none."""
    global _current
    if _current is None:
        _current = Driver()
    if _current.real:
        _current.activate()
    return _current


@contextmanager
def substituted(driver: Any) -> Iterator[None]:
    global _current
    previous, _current = _current, driver
    try:
        yield
    finally:
        _current = previous
