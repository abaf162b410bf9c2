"""The array libraries that a user's GPU engine may be written in: their arrays, streams and graphs.

A library is imported only when its class is made, so an engine needs no other than its own.

The stream that an engine is given takes turns with the default one. So a kernel that names no stream stays in
order with the library's work around it, and the driver refuses its launch in a capture.
"""

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any, ClassVar

from ...kernels.cuda import driver
from ...kernels.cuda.arrays import DeviceArray
from ...kernels.problems import DType
from .interface import Unsupported
from .tensors import use_gpu

Launch = Callable[[], object]  # It replays a graph on the default stream, and keeps the graph's memory alive.
_DEFAULT_STREAMS = (0, 1, 2)  # the null, the legacy and the per-thread stream


class Library:
    name: ClassVar[str]
    has_current_stream: ClassVar[bool] = True  # If so, its work can be captured without the engine's help.
    stream: Any  # the stream as an object of the library
    handle: int  # the same stream, as the driver knows it

    def __init__(self, dtype: DType = "float32") -> None:
        """Sets the library up for a cell of this type."""

    def wrap(self, array: DeviceArray) -> Any:
        """Returns an array of the library's own type, in the same memory."""
        raise NotImplementedError

    def exposed(self, array: Any) -> Any:
        """Returns one of the library's arrays in a form that offers `__cuda_array_interface__`."""
        return array

    def on_stream(self) -> AbstractContextManager[object]:
        """Makes `stream` the current one."""
        return nullcontext()

    def capture(self, work: Callable[[], None]) -> Launch:
        """Captures `work` in a graph. Whatever it allocates stays the graph's own, even if it is freed."""
        raise NotImplementedError

    def _capture_by_driver(self, work: Callable[[], None], memory: object) -> Launch:
        with self.on_stream(), (capture := driver.Capture(self.handle)):
            work()
        gpu = driver.current()
        return lambda kept=memory: gpu.replay(capture.graph)  # type: ignore[misc]


class Numba(Library):
    name, has_current_stream = "numba", False

    def __init__(self, dtype: DType = "float32") -> None:
        if not find_spec("numba_cuda"):
            raise Unsupported("numba-cuda is not installed; install benchbook's extra cu13 or cu12")
        if import_module("numba").config.ENABLE_CUDASIM:
            raise RuntimeError("NUMBA_ENABLE_CUDASIM is set, and simulated times are not measurements")
        self._cuda = import_module("numba.cuda")
        self.stream = self._cuda.stream()
        _, self.handle = self.stream.__cuda_stream__()
        self._deferring = ExitStack()

    def wrap(self, array: DeviceArray) -> Any:
        # The interface's own name for bfloat16 stands for two raw bytes, so numba is told NumPy's name.
        described = array.__cuda_array_interface__ | {"typestr": array.dtype.name}
        return self._cuda.from_cuda_array_interface(described, owner=array)

    def capture(self, work: Callable[[], None]) -> Launch:
        # numba has no memory pools. So from the first graph on it frees nothing, lest a graph still use it.
        self._deferring.enter_context(self._cuda.defer_cleanup())
        return self._capture_by_driver(work, self._deferring)


class Cupy(Library):
    name = "cupy"

    def __init__(self, dtype: DType = "float32") -> None:
        self._cupy = cupy = import_module("cupy")
        chosen = cupy.cuda.get_current_stream()  # The engine may have made a stream of its own current.
        self.stream = cupy.cuda.Stream(non_blocking=False) if chosen.ptr in _DEFAULT_STREAMS else chosen
        self.handle = self.stream.ptr

    def wrap(self, array: DeviceArray) -> Any:
        if array.dtype.name != "bfloat16":
            return self._cupy.asarray(array)
        if int(self._cupy.__version__.partition(".")[0]) < 14:
            raise Unsupported(f"CuPy {self._cupy.__version__} has no bfloat16, which came with version 14")
        return self._cupy.asarray(array.as_bits()).view(array.dtype)

    def on_stream(self) -> AbstractContextManager[object]:
        return self.stream  # type: ignore[no-any-return]

    def capture(self, work: Callable[[], None]) -> Launch:
        pool = self._cupy.cuda.MemoryPool()

        def allocate(nbytes: int) -> Any:
            with driver.allocating_in_capture():
                return pool.malloc(nbytes)

        with self._cupy.cuda.using_allocator(allocate):
            return self._capture_by_driver(work, pool)


class Torch(Library):
    """This class also serves Triton, which launches on PyTorch's current stream."""

    name = "torch"

    def __init__(self, dtype: DType = "float32") -> None:
        self._torch = torch = import_module("torch")
        use_gpu(dtype)
        chosen = torch.cuda.current_stream()  # The engine may have made a stream of its own current.
        is_default = chosen.cuda_stream in _DEFAULT_STREAMS
        self.stream = torch.cuda.ExternalStream(driver.blocking_stream()) if is_default else chosen
        self.handle = self.stream.cuda_stream
        torch.cuda.set_stream(torch.cuda.default_stream())  # A graph is replayed on the current stream.

    def wrap(self, array: DeviceArray) -> Any:
        if array.dtype.name == "bfloat16":
            return self.wrap(array.as_bits()).view(self._torch.bfloat16)
        return self._torch.as_tensor(array, device="cuda")

    def exposed(self, array: Any) -> Any:
        return self._torch.Tensor.detach(array) if isinstance(array, self._torch.Tensor) else array

    def on_stream(self) -> AbstractContextManager[object]:
        return self._torch.cuda.stream(self.stream)  # type: ignore[no-any-return]

    def capture(self, work: Callable[[], None]) -> Launch:
        # `torch.cuda.graph` would do, but after a failed capture it leaves its stream the current one.
        graph = self._torch.cuda.CUDAGraph()
        with self.on_stream():
            graph.capture_begin(capture_error_mode="thread_local")  # PyTorch can allocate in this mode.
            try:
                work()
            except Exception:
                with suppress(RuntimeError):
                    graph.capture_end()
                raise
            graph.capture_end()
        return graph.replay  # type: ignore[no-any-return]


_LIBRARIES: dict[str, type[Library]] = {each.name: each for each in (Numba, Torch, Cupy)}


def candidates(module: ModuleType) -> list[type[Library]]:
    """Lists the library that BENCHBOOK_ARRAYS names, or else those that the engine imported, then numba."""
    if (named := getattr(module, "BENCHBOOK_ARRAYS", None)) is not None:
        if named not in list(_LIBRARIES):
            raise ValueError(f"BENCHBOOK_ARRAYS must be one of {', '.join(_LIBRARIES)}, not {named!r}")
        return [_LIBRARIES[named]]
    imports = {"numba": Numba, "torch": Torch, "cupy": Cupy, "triton": Torch}
    return list(dict.fromkeys([*(imports[name] for name in imports if name in sys.modules), Numba]))
