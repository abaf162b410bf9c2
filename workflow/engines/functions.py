"""Runs operators through plain functions with the kernel library's signatures."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...kernels.problems import Given, Pass
from .interface import Arrays, Setup, Unsupported

_CACHE_LINE = 64


def is_float(array: Any) -> bool:
    return bool(array.dtype.kind == "f" or array.dtype.name == "bfloat16")


def poison_for(array: Any) -> float | None:
    """Returns the value that marks an element as unwritten, or None if the array does not hold numbers."""
    if is_float(array):
        return np.nan
    return np.iinfo(array.dtype).max if array.dtype.kind in "iu" else {"b": True}.get(array.dtype.kind)


def aligned_like(values: NDArray[Any]) -> NDArray[Any]:
    """Allocates from the start of a cache line, as PyTorch does. A transposed operand stays transposed.

    NumPy aligns to only 16 bytes, and where in a line an operand starts can change a product's time by 5%.
    """
    space = np.empty(values.nbytes + _CACHE_LINE, np.uint8)
    flat = space[-space.ctypes.data % _CACHE_LINE :][: values.nbytes].view(values.dtype)
    return flat.reshape(values.shape, order="F" if np.isfortran(values) else "C")


def _lone(result: Any) -> Any:
    """A single output may come in a tuple of one."""
    return result[0] if isinstance(result, tuple | list) and len(result) == 1 else result


class FunctionProgram:
    """Runs a module's `gemm` and so on, or the callables that its `prepare_gemm` and so on return."""

    def __init__(self, module: object, setup: Setup) -> None:
        self._module, self._float = module, "float32" if setup.dtype == "tf32" else setup.dtype
        self._functions = {name: [call.function for call in setup.calls[name]] for name in setup.passes}
        self._used = {call.function: call for name in setup.passes for call in setup.calls[name]}
        for name in self._used if setup.module is None else ():
            call = self._used[
                name
            ]  # A PyTorch module is not among these: it takes its params when it is made.
            self._used[name] = replace(call, options={**call.options, **setup.params})
        for name in self._used:
            self._check_signature(name)
        self._inputs: dict[str, Any] = {}
        self._calls: dict[str, Callable[[], Any]] = {}
        self._results: dict[str, Any] = {}
        self._lazy: set[str] = set()
        self._ignores_inputs: set[str] = set()

    def load(self, inputs: Arrays) -> None:
        prepared = [name for name in self._results if self._function(name)[1]]
        answers = {name: self.read(self._used[name].outputs[0]).copy() for name in prepared}
        self.rewrite(inputs)
        for name, answer in answers.items():
            self._results[name] = self._calls[name]()
            if np.array_equal(self.read(self._used[name].outputs[0]), answer):
                self._ignores_inputs.add(name)
        for name, wanted in self._used.items():
            function, prepares = self._function(name)
            arguments = map(self._argument, wanted.arguments)
            call = partial(function, *arguments, **wanted.options)
            self._calls[name] = self._prepare(call) if prepares else call
            if not callable(self._calls[name]):
                raise TypeError(f"prepare_{name} must return the function to time")

    def rewrite(self, inputs: Arrays) -> None:
        """Writes new values into the same arrays, and calls no `prepare_` function."""
        for name, values in inputs.items():
            self._inputs[name] = self._put(values, self._inputs.get(name))

    def runner(self, name: Pass, calls: int) -> Callable[[], object]:
        """A pass of several functions calls them in turn, as training does, so they share the caches."""
        functions = self._functions[name]

        def run() -> None:
            steps = [self._timed_call(function) for function in functions]
            call = steps[0] if len(steps) == 1 else lambda: [step() for step in steps]
            for _ in repeat(None, calls):
                result = call()
            for function, each in zip(functions, [result] if len(steps) == 1 else result, strict=True):
                self._results[function] = self._settled(function, each)

        return run

    def poison(self) -> None:
        for result in self._results.values():
            for array in result if isinstance(result, tuple | list) else [result]:
                self._spoil(array)

    def read(self, name: str) -> NDArray[Any]:
        if name in self._inputs:
            return self._get(self._inputs[name])
        function = next(each for each in self._used if name in self._used[each].outputs)
        names, result = self._used[function].outputs, self._results[function]
        values = [_lone(result)] if len(names) == 1 else result
        is_complete = isinstance(values, tuple | list) and len(values) == len(names)
        if not is_complete or any(each is None for each in values):
            raise TypeError(f"{function} must return {', '.join(names)}, but gave {result!r:.60}")
        return self._get(values[names.index(name)])

    def algorithms(self) -> dict[str, str]:
        return {
            name: "prepared outside the timing"
            + ", from copies of all its inputs" * (name in self._ignores_inputs)
            for name in self._used
            if self._function(name)[1]
        }

    def layer_times(self, name: Pass) -> dict[str, float]:
        return {}

    def _argument(self, each: str | int | Given) -> Any:
        if isinstance(each, str):
            return self._inputs[each]
        return each.value if isinstance(each, Given) else each

    def _timed_call(self, name: str) -> Callable[[], Any]:
        call = self._calls[name]
        return (lambda: self._settled(name, call())) if name in self._lazy else call

    def _settled(self, name: str, result: Any) -> Any:
        """Some libraries return a promise and do the work when it is read, so reading it is timed too."""
        if len(self._used[name].outputs) > 1 and isinstance(result, tuple | list):
            return [self._array(name, each) for each in result]
        return self._array(name, _lone(result))

    def _array(self, name: str, output: Any) -> Any:
        if output is None or type(output) is np.ndarray:
            return output
        self._lazy.add(name)
        return self._forced(output)

    def _forced(self, output: Any) -> Any:
        """Reads an output of an unknown type, so that it does any work that it has put off."""
        return np.asarray(output, self._float if type(output) is float else None)

    def _put(self, values: NDArray[Any], held: Any) -> Any:
        held = aligned_like(values) if held is None else held
        held[...] = values
        return held

    def _get(self, array: Any) -> NDArray[Any]:
        return np.asarray(array)

    def _spoil(self, result: Any) -> None:
        array = self._get(result)
        is_kept = any(np.may_share_memory(array, self._get(each)) for each in self._kept())
        if (poison := poison_for(array)) is not None and array.flags.writeable and not is_kept:
            array.fill(poison)

    def _kept(self) -> list[Any]:
        """Lists the arrays that poisoning must leave alone, even where an output is a view of one."""
        return list(self._inputs.values())

    def _prepare(self, prepare: "partial[Any]") -> Any:
        return prepare()

    def _function(self, name: str) -> tuple[Callable[..., Any], bool]:
        for attribute in (f"prepare_{name}", name):
            if callable(function := getattr(self._module, attribute, None)):
                return function, attribute != name
        raise Unsupported(f"this engine defines neither {name} nor prepare_{name}")

    def _check_signature(self, name: str) -> None:
        function, _ = self._function(name)
        wanted = self._used[name]
        try:
            signature = inspect.signature(getattr(function, "py_func", function))
        except (TypeError, ValueError):
            return  # A compiled function may have no signature. Calling it then shows whether it fits.
        for option in filter(None, [wanted.optional, *wanted.options]):
            try:
                if option == wanted.optional:
                    signature.bind_partial(*wanted.arguments)
                else:
                    signature.bind_partial(**{option: None})
            except TypeError:
                raise Unsupported(f"this engine's {name} does not take {option}") from None
