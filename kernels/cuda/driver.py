"""Makes every call to the CUDA driver: for the kernels, the planning of a grid, the clock and users' engines.

Work goes to the legacy default stream of device 0's primary context, which numba, PyTorch and CuPy share.
Planning a grid imports this module, so it must not import NumPy.

All code gets its driver from `current()`. To run kernels on something else within one process, such as an
interpreter, write a class with `Driver`'s public attributes and `real = False`, and work inside
`with substituted(it):`. Nothing is ever timed on such a driver.
"""

import os
import struct
import weakref
from array import array
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from .bindings import api
from .errors import EXTRAS, CudaError, LaunchFailed, NoDriver, OutOfMemory
from .launch import Device

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from .compiler import Compiled

# These constants come from cuda.h.
_LEGACY_STREAM = 1  # unlike 0, it means the same whether or not per-thread default streams are turned on
_NO_DEVICE, _NOT_READY = 100, 600
_MAX_THREADS, _MAX_GRID, _MULTIPROCESSORS, _L2_BYTES, _CAPABILITY = 1, (5, 6, 7), 16, 38, (75, 76)
_CAPTURE_THREAD_LOCAL, _CAPTURE_RELAXED, _CAPTURE_ACTIVE = 1, 2, 1


@dataclass(frozen=True)
class Call:
    """A launch that is ready to go: a function from `Driver.load`, and one scalar per kernel parameter."""

    function: Any
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    shared_bytes: int
    arguments: "tuple[np.generic, ...]"


def describe() -> Device:
    """Describes the first GPU in CUDA_VISIBLE_DEVICES. This creates no context, so it uses no GPU memory."""
    (status,) = api().cuInit(0)
    if status:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        setting = "" if visible is None else f" with CUDA_VISIBLE_DEVICES={visible!r}"
        cause = "sees no GPU" if int(status) == _NO_DEVICE else f"does not start ({_error_name(status)})"
        raise NoDriver(f"the NVIDIA driver {cause}{setting}")
    handle = _call("cuDeviceGet", 0)

    def fact(code: int) -> Any:
        return _call("cuDeviceGetAttribute", api().CUdevice_attribute(code), handle)

    def text(call: str) -> str:
        return str(_call(call, 256, handle).split(b"\0")[0].decode())

    return Device(
        name=text("cuDeviceGetName"),
        capability=(fact(_CAPABILITY[0]), fact(_CAPABILITY[1])),
        multiprocessors=fact(_MULTIPROCESSORS),
        memory_bytes=_call("cuDeviceTotalMem", handle),
        max_grid=(fact(_MAX_GRID[0]), fact(_MAX_GRID[1]), fact(_MAX_GRID[2])),
        max_threads=fact(_MAX_THREADS),
        l2_bytes=fact(_L2_BYTES),
        pci_bus_id=text("cuDeviceGetPCIBusId"),
        driver_cuda=_call("cuDriverGetVersion") // 1000,
    )


class Driver:
    """The real GPU: device 0 and its primary context."""

    real = True

    def __init__(self) -> None:
        self.device = describe()
        self._context = _call("cuDevicePrimaryCtxRetain", _call("cuDeviceGet", 0))

    def activate(self) -> None:
        """Makes the context current on the calling thread."""
        _call("cuCtxSetCurrent", self._context)

    def free_bytes(self) -> int:
        return int(_call("cuMemGetInfo")[0])

    def allocate(self, nbytes: int) -> int:
        """Returns the address of `nbytes` (at least 1) of uninitialised memory, aligned to 256 bytes."""
        return int(_call("cuMemAlloc", nbytes))

    def free(self, address: int) -> None:
        # Finalisers call this, from any thread and after any fault, so a failure is not reported.
        api().cuCtxPushCurrent(self._context)
        api().cuMemFree(address)
        api().cuCtxPopCurrent()

    def upload(self, address: int, array: "NDArray[Any]") -> None:
        """Copies a C-contiguous host array to the device."""
        _call("cuMemcpyHtoD", address, array.ctypes.data, array.nbytes)

    def download(self, address: int, array: "NDArray[Any]") -> None:
        """Copies from the device into a C-contiguous host array, once the queued work is done."""
        _call("cuMemcpyDtoH", array.ctypes.data, address, array.nbytes)

    def copy(self, target: int, source: int, nbytes: int) -> None:
        """Queues a copy from one device address to another."""
        _call("cuMemcpyDtoDAsync", target, source, nbytes, _LEGACY_STREAM)

    def fill(self, address: int, value: float, count: int) -> None:
        """Queues a fill of `count` float32 elements with `value`."""
        (bits,) = struct.unpack("I", struct.pack("f", value))
        _call("cuMemsetD32Async", address, bits, count, _LEGACY_STREAM)

    def load(self, compiled: "Compiled") -> Any:
        """Loads a kernel, and returns it for use in a `Call`. With no cubin, the driver assembles the PTX."""
        module = _call("cuModuleLoadData", compiled.cubin or compiled.ptx.encode() + b"\0")
        return _call("cuModuleGetFunction", module, compiled.entry.encode())

    def launch(self, call: Call) -> None:
        parameters = _KernelParameters(call)
        shape = (*call.grid, *call.block, call.shared_bytes)
        _call("cuLaunchKernel", call.function, *shape, _LEGACY_STREAM, parameters.address, 0)

    def build_graph(self, calls: Sequence[Call], after: Sequence[Sequence[int]]) -> Any:
        """Returns a graph in which call i waits for the earlier calls `after[i]`, and for no others."""
        graph = _call("cuGraphCreate", 0)
        try:
            nodes: list[Any] = []
            for call, earlier in zip(calls, after, strict=True):
                parameters = _KernelParameters(call)
                node = api().CUDA_KERNEL_NODE_PARAMS()
                node.func, node.sharedMemBytes = call.function, call.shared_bytes
                node.gridDimX, node.gridDimY, node.gridDimZ = call.grid
                node.blockDimX, node.blockDimY, node.blockDimZ = call.block
                node.kernelParams = parameters.address
                waits = [nodes[index] for index in earlier]
                nodes.append(_call("cuGraphAddKernelNode", graph, waits, len(waits), node))
            return _call("cuGraphInstantiate", graph, 0)
        finally:
            api().cuGraphDestroy(graph)

    def replay(self, graph: Any) -> None:
        _call("cuGraphLaunch", graph, _LEGACY_STREAM)

    def destroy_graph(self, graph: Any) -> None:
        api().cuGraphExecDestroy(graph)  # a finaliser calls this, so a failure is not reported

    def time(self, graphs: Sequence[Any]) -> list[float]:
        """Replays the graphs one after another, and returns the seconds that each took on the device."""
        events = [Event() for _ in range(len(graphs) + 1)]
        events[0].record()
        for graph, event in zip(graphs, events[1:], strict=True):
            self.replay(graph)
            event.record()
        self.synchronize()
        return [end.seconds_since(start) for start, end in pairwise(events)]

    def synchronize(self) -> None:
        """Waits until every stream has finished its work."""
        _call("cuCtxSynchronize")


class Event:
    """A mark in the default stream, at which the device notes the time."""

    def __init__(self) -> None:
        self._handle = _call("cuEventCreate", 0)
        weakref.finalize(self, api().cuEventDestroy, self._handle).atexit = False

    def record(self) -> None:
        _call("cuEventRecord", self._handle, _LEGACY_STREAM)

    def is_reached(self) -> bool:
        (status,) = api().cuEventQuery(self._handle)
        if status and int(status) != _NOT_READY:
            raise _failure("cuEventQuery", status)
        return not status

    def wait(self) -> None:
        _call("cuEventSynchronize", self._handle)

    def seconds_since(self, start: "Event") -> float:
        """Returns the device time from `start` to this event. The device must have reached both."""
        return float(_call("cuEventElapsedTime", start._handle, self._handle)) / 1e3


class Capture:
    """A context manager that records the work sent to a stream in a graph, instead of running it.

    During the capture, the driver refuses calls that a replay could not repeat, such as an allocation or a
    wait for another stream. Afterwards, `graph` is ready for `Driver.replay`, and lasts as long as this
    object.
    """

    graph: Any

    def __init__(self, stream: int) -> None:
        self._stream = stream

    def __enter__(self) -> None:
        _call("cuStreamBeginCapture", self._stream, api().CUstreamCaptureMode(_CAPTURE_THREAD_LOCAL))

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        status, captured = api().cuStreamEndCapture(self._stream)
        if status:
            if kind is None:  # otherwise the error that spoiled the capture says more
                raise _failure("cuStreamEndCapture", status)
            return
        try:
            self.graph = _call("cuGraphInstantiate", captured, 0)
            weakref.finalize(self, api().cuGraphExecDestroy, self.graph).atexit = False
        finally:
            api().cuGraphDestroy(captured)


@contextmanager
def allocating_in_capture() -> Iterator[None]:
    """Lets this thread allocate device memory inside the `with` block, even during a capture."""
    before = _call("cuThreadExchangeStreamCaptureMode", api().CUstreamCaptureMode(_CAPTURE_RELAXED))
    try:
        yield
    finally:
        _call("cuThreadExchangeStreamCaptureMode", before)


def blocking_stream() -> int:
    """Creates a stream that synchronises with the default stream. It lasts as long as the process."""
    return int(_call("cuStreamCreate", 0))


def captured_so_far(stream: int) -> int:
    """Counts the nodes in a stream's capture, whichever library began it. Returns 0 if none is active."""
    state, _, graph, *_ = _call("cuStreamGetCaptureInfo", stream)
    if int(state) != _CAPTURE_ACTIVE:
        return 0
    status, *_, count = api().cuGraphGetNodes(graph)
    if status:
        raise _failure("cuGraphGetNodes", status)
    return int(count)


class _KernelParameters:
    """Kernel parameters as the driver takes them: an array of pointers to the values."""

    def __init__(self, call: Call) -> None:
        self._values = array("Q", b"".join(each.tobytes().ljust(8, b"\0") for each in call.arguments))
        first, count = self._values.buffer_info()
        self._pointers = array("Q", range(first, first + 8 * count, 8))
        self.address = self._pointers.buffer_info()[0]


def _call(name: str, *arguments: Any) -> Any:
    status, *results = getattr(api(), name)(*arguments)
    if status:
        raise _failure(name, status)
    return results[0] if len(results) == 1 else results


def _error_name(status: Any) -> str:
    return str((api().cuGetErrorName(status)[1] or b"error %d" % int(status)).decode())


def _failure(call: str, status: Any) -> CudaError:
    name = _error_name(status)
    if name == "CUDA_ERROR_OUT_OF_MEMORY":
        return OutOfMemory(f"the GPU ran out of memory in {call}: free some, or use a smaller batch or shape")
    if call == "cuModuleLoadData":
        return LaunchFailed(f"the driver refused a kernel ({name}); it may be older than the extra: {EXTRAS}")
    if call.startswith(("cuDevice", "cuCtxSetCurrent")):
        return NoDriver(f"the GPU could not be opened: {call} gave {name}")
    return LaunchFailed(f"a launch on the GPU failed: {call} gave {name}")


_current: Driver | None = None


def current() -> Driver:
    """Returns the driver, with its context current on this thread. Raises `Unavailable` if there is none."""
    global _current
    if _current is None:
        _current = Driver()
    _current.activate()
    return _current


@contextmanager
def substituted(driver: Any) -> Iterator[None]:
    """Makes `current()` return `driver` inside the `with` block."""
    global _current
    previous, _current = _current, driver
    try:
        yield
    finally:
        _current = previous
