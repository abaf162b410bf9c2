"""A user's engine with `device: cuda`. It is given numba device arrays, and returns device arrays."""

import inspect
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from cuda.bindings import driver
from numpy.typing import NDArray

from ...kernels.problems import Pass, Problem
from .functions import FunctionProgram
from .interface import Program, Setup
from .user_cpu import import_user_module

if not hasattr(np, "row_stack"):  # NumPy 2.5 dropped the name, and numba-cuda looks it up when it compiles
    np.row_stack = np.vstack  # type: ignore[attr-defined,assignment,unused-ignore]

from numba import config, cuda


def prepare(problem: Problem, setup: Setup) -> Program:
    if config.ENABLE_CUDASIM:
        raise RuntimeError("NUMBA_ENABLE_CUDASIM is set, and simulated times are not measurements")
    return DeviceFunctionProgram(import_user_module(setup), problem, setup)


class DeviceFunctionProgram(FunctionProgram):
    """A `prepare_` function that takes `stream` has its launches on that stream replayed as a graph.

    Any other function is launched from Python, so its time includes the launch.
    """

    def __init__(self, module: object, problem: Problem, setup: Setup) -> None:
        super().__init__(module, problem, setup)
        self._stream = cuda.stream()
        self._as_graph = all(
            prepares and "stream" in inspect.signature(function).parameters
            for function, prepares in map(self._function, self._used)
        )
        self._graph = cache(self._capture)

    def runner(self, name: Pass, calls: int) -> Callable[[], object]:
        if not self._as_graph:
            return super().runner(name, calls)
        return lambda: _checked(driver.cuGraphLaunch(self._graph(name, calls), 0))

    def algorithms(self) -> dict[str, str]:
        return super().algorithms() | {"launch": "graph" if self._as_graph else "from Python"}

    def _capture(self, name: Pass, calls: int) -> Any:
        super().runner(name, 1)()  # compiling and loading a kernel cannot be captured
        cuda.synchronize()
        self.poison()  # so that only the graph's work can pass a check
        handle = self._stream.handle
        stream = int(getattr(handle, "value", handle))
        with cuda.defer_cleanup():
            _checked(
                driver.cuStreamBeginCapture(stream, driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_GLOBAL)
            )
            super().runner(name, calls)()
            (graph,) = _checked(driver.cuStreamEndCapture(stream))
        return _checked(driver.cuGraphInstantiate(graph, 0))[0]

    def _prepare(self, prepare: "partial[Any]") -> Any:
        self._graph.cache_clear()
        return (
            prepare(stream=self._stream)
            if "stream" in inspect.signature(prepare.func).parameters
            else prepare()
        )

    def _timed_call(self, name: str) -> Callable[[], Any]:
        return self._calls[name]  # the harness waits for the device

    def _put(self, values: NDArray[Any], held: Any) -> Any:
        if held is None:
            return cuda.to_device(values)
        held.copy_to_device(values)
        return held

    def _get(self, array: Any) -> NDArray[Any]:
        if not hasattr(array, "__cuda_array_interface__"):
            raise TypeError(
                f"an engine with `device: cuda` must return device arrays, not {type(array).__name__}"
            )
        cuda.synchronize()
        return np.asarray(cuda.as_cuda_array(array).copy_to_host())

    def _spoil(self, result: Any) -> None:
        def address(array: Any) -> int:
            return int(array.__cuda_array_interface__["data"][0])

        if hasattr(result, "__cuda_array_interface__") and address(result) not in map(
            address, self._inputs.values()
        ):
            host = self._get(result)
            host.fill(np.nan)
            cuda.as_cuda_array(result).copy_to_device(host)


def _checked(result: tuple[Any, ...]) -> tuple[Any, ...]:
    if result[0] != driver.CUresult.CUDA_SUCCESS:
        raise RuntimeError(f"capturing or replaying the engine's launches gave {result[0].name}")
    return result[1:]
