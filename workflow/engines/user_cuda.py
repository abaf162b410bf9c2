"""A user's engine with `device: cuda`. It is given device arrays of its own library, and returns any."""

import gc
import inspect
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...kernels.cuda import arrays, driver, toolchain
from ...kernels.cuda.arrays import DeviceArray
from ...kernels.cuda.errors import NoExtra
from ...kernels.problems import Pass, Problem
from .functions import is_float, poison_for
from .gpu_libraries import Launch, Library, Torch, candidates
from .interface import Arrays, Program, Setup
from .launching import FROM_PYTHON, GRAPH, LAUNCH, WHY_NO_GRAPH
from .tensors import ModuleProgram, TensorProgram, use_gpu, users_model
from .user_cpu import import_user_module

# A replay this close to a plain call, in relative L2, did the same work. The harness's checks come on top.
_SAME_WORK = 1e-3
_SAME_NARROW_WORK = {"float16": 4e-3, "bfloat16": 3e-2}  # These allow for sums in another order.
_ARRAY_LIBRARIES = ("numba", "cupy", "benchbook")


class NotCaptured(Exception):
    """A graph would not hold all of the engine's work, so its time would be no measure of that work."""


class _Refused(NotCaptured):
    """The driver or a library allows no capture of the call, which may be honest all the same."""


@dataclass(frozen=True)
class _Graph:
    launch: Launch
    results: dict[str, Any]  # what each function returned in its last captured call


def prepare(problem: Problem, setup: Setup) -> Program:
    toolchain.restore_row_stack()
    if setup.options.get("compiler") == "numba":
        with suppress(NoExtra):  # numba will say what is missing, if the engine comes to need it.
            toolchain.libraries()
    engine = import_user_module(setup)
    if problem.op == "module":
        return DeviceModuleProgram(partial(users_model, engine, setup), setup)
    return DeviceFunctionProgram(engine, setup)


class DeviceFunctionProgram(TensorProgram):
    """Calls are captured in a graph where they can be, and otherwise launched from Python.

    A `prepare_` function that takes `stream` promises to launch on it, and fails if its graph lacks work.
    """

    _module: ModuleType

    def __init__(self, module: ModuleType, setup: Setup) -> None:
        super().__init__(module, setup)
        self._gpu, self._dtype = driver.current(), setup.dtype
        self._takes_stream = all(
            prepares and _takes_stream(function) for function, prepares in map(self._function, self._used)
        )
        self._graphs: dict[tuple[Pass, int], _Graph] = {}
        self._why_no_graph: str | None = None
        self._library: Library

    def load(self, inputs: Arrays) -> None:
        if self._inputs:
            self._load(inputs)
            return
        # An engine that imports several libraries does not say whose arrays it takes, so each is tried.
        # A failed call may import another, so the candidates are listed anew each time.
        errors: dict[type[Library], Exception] = {}
        while kind := next((each for each in self._candidates() if each not in errors), None):
            try:
                self._start(kind(self._dtype), inputs)
            except Exception as error:
                errors[kind] = error
                print(f"With the arrays of {kind.name}:\n{traceback.format_exc()}", file=sys.stderr)
                for held in (self._inputs, self._results, self._graphs):
                    held.clear()
            else:
                return
        raise next(iter(errors.values()))

    def runner(self, name: Pass, calls: int) -> Callable[[], object]:
        if self._why_no_graph:
            return partial(self._call, name, calls)

        def replay() -> None:
            graph = self._graphs.get((name, calls)) or self._new_graph(name, calls)
            graph.launch()
            self._results |= graph.results

        return replay

    def poison(self) -> None:
        self._gpu.synchronize()
        for results in (self._results, *(graph.results for graph in self._graphs.values())):
            for result in results.values():
                for array in _each(result):
                    self._spoil(array)
        self._gpu.synchronize()

    def algorithms(self) -> dict[str, str]:
        launch = {LAUNCH: FROM_PYTHON, WHY_NO_GRAPH: self._why_no_graph} if self._why_no_graph else {}
        return super().algorithms() | {"arrays": self._library.name, LAUNCH: GRAPH} | launch

    def _candidates(self) -> list[type[Library]]:
        return candidates(self._module)

    def _start(self, library: Library, inputs: Arrays) -> None:
        """Makes the first calls, and settles whether they can be timed as graphs."""
        self._library, self._why_no_graph = library, None
        self._load(inputs)
        for name in self._functions:
            self._call(name, 1)
        if not (self._takes_stream or library.has_current_stream):
            self._why_no_graph = "numba's launches are captured only if a prepare_ function takes `stream`"
            return
        try:
            for name in self._functions:
                self._new_graph(name, 1)
        except NotCaptured as error:
            if self._takes_stream and not isinstance(error, _Refused):
                raise
            self._why_no_graph = str(error)
            self._graphs.clear()

    def _load(self, inputs: Arrays) -> None:
        self._gpu.synchronize()
        with self._library.on_stream():
            super().load(inputs)
        self._gpu.synchronize()

    def _call(self, name: Pass, calls: int) -> None:
        with self._library.on_stream():
            super().runner(name, calls)()

    def _new_graph(self, name: Pass, calls: int) -> _Graph:
        """Captures a graph, and checks that it does the work of a plain call. Its outputs end up poisoned."""
        self._graphs = {key: each for key, each in self._graphs.items() if key[1] == 1}  # Each holds memory.
        self._call(name, 1)  # Compiling, tuning and loading a kernel cannot be captured.
        expected = self._outputs(name)
        with self._inputs_spoiled():
            graph = self._graphs[name, calls] = self._capture(name, calls)
        self.poison()
        graph.launch()
        for got, right in zip(self._outputs(name), expected, strict=True):
            if not _is_close(got, right):
                raise NotCaptured(
                    "a replay of its graph gives another answer than a plain call, "
                    "so part of its work is not on the stream that it was given"
                )
        self.poison()
        return graph

    def _capture(self, name: Pass, calls: int) -> _Graph:
        once, stream = super().runner(name, 1), self._library.handle

        def work() -> None:
            before = 0
            for number in range(calls):
                once()
                if (captured := driver.captured_so_far(stream)) == before:
                    raise NotCaptured(
                        f"call {number + 1} of a graph of {calls} put no work on the stream that it was given"
                        if number
                        else "its graph is empty: it put no work on the stream that it was given"
                    )
                before = captured

        gc.collect()  # Freeing device memory would spoil the capture.
        try:
            launch = self._library.capture(work)
        except NotCaptured:
            raise
        except Exception as error:
            traceback.print_exc()
            cause = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"
            raise _Refused(
                f"capturing it gave {cause}; a call that waits for the GPU, uses another stream, "
                "allocates through numba or calls cuBLAS through CuPy cannot be captured"
            ) from None
        return _Graph(launch, {function: self._results[function] for function in self._functions[name]})

    @contextmanager
    def _inputs_spoiled(self) -> Iterator[None]:
        """Spoils the inputs for a while. Work that escapes a capture runs at once, and so gives no answer."""
        self._gpu.synchronize()
        kept = [(view, view.copy_to_host()) for view in map(self._view, self._inputs.values())]
        for view, _ in kept:
            view.copy_from_host(np.nan if is_float(view) else 0)  # Integers may be indices.
        self._gpu.synchronize()
        try:
            yield
        finally:
            self._gpu.synchronize()
            for view, values in kept:
                view.copy_from_host(values)
            self._gpu.synchronize()

    def _outputs(self, name: Pass) -> list[NDArray[Any]]:
        return [
            self._get(array) for function in self._functions[name] for array in _each(self._results[function])
        ]

    def _prepare(self, prepare: "partial[Any]") -> Any:
        self._graphs.clear()
        return prepare(stream=self._library.stream) if _takes_stream(prepare.func) else prepare()

    def _is_plain(self, output: Any) -> bool:
        """The work behind a library's own array is queued by now, and the harness waits for the device."""
        library = type(output).__module__.partition(".")[0]
        return super()._is_plain(output) or type(output) is DeviceArray or library in _ARRAY_LIBRARIES

    def _forced(self, output: Any) -> Any:
        return self._view(output)

    def _put(self, values: NDArray[Any], held: Any) -> Any:
        view = arrays.like(self._gpu, values) if held is None else self._view(held)
        view.copy_from_host(values)
        self._gpu.synchronize()  # A copy from the host may return before it has arrived.
        return self._library.wrap(view) if held is None else held

    def _get(self, array: Any) -> NDArray[Any]:
        self._gpu.synchronize()
        return self._view(array).copy_to_host()

    def _spoil(self, result: Any) -> None:
        if not hasattr(self._library.exposed(result), "__cuda_array_interface__"):
            return  # Reading it will say what is wrong.
        view = self._view(result)
        is_kept = any(view.overlaps(self._view(each)) for each in self._kept())
        if (poison := poison_for(view)) is not None and not is_kept:
            view.copy_from_host(poison)

    def _view(self, array: Any) -> DeviceArray:
        if not hasattr(exposed := self._library.exposed(array), "__cuda_array_interface__"):
            kind = type(array).__name__
            raise TypeError(f"an engine with `device: cuda` must return arrays on the GPU, not this {kind}")
        return arrays.adopt(self._gpu, "a result", exposed)


class DeviceModuleProgram(DeviceFunctionProgram, ModuleProgram):
    """Calls the PyTorch module that `build` makes on the GPU, in a graph where it can be captured."""

    def __init__(self, build: Callable[[], Any], setup: Setup) -> None:
        use_gpu(setup.dtype)
        super().__init__(build().to("cuda"), setup)

    def _candidates(self) -> list[type[Library]]:
        return [Torch]

    def _kept(self) -> list[Any]:
        return [each for each in super()._kept() if hasattr(each.detach(), "__cuda_array_interface__")]


def _takes_stream(function: Callable[..., Any]) -> bool:
    return "stream" in inspect.signature(function).parameters


def _each(result: Any) -> list[Any]:
    return list(result) if isinstance(result, tuple | list) else [result]


def _is_close(got: NDArray[Any], right: NDArray[Any]) -> bool:
    """Compares the elements that are finite in `right`. The harness's checks judge the others."""
    if got.shape != right.shape:
        return False
    limit, finite = _SAME_NARROW_WORK.get(right.dtype.name, _SAME_WORK), np.isfinite(right)
    got, right = (each[finite].astype(np.float64) for each in (got, right))
    return bool(np.linalg.norm(got - right) <= limit * np.linalg.norm(right))
