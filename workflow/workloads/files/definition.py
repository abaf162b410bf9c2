"""A user's workload behind the same interface as an operator. Only a worker may call what runs its code."""

import re
from dataclasses import replace
from functools import cached_property
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ....kernels import lazy_numpy as np
from ....kernels.lazy_numpy import Array
from ....kernels.problems import Call, DType, Given, Outline, Pass, Tensor, UserProblem
from ...base.errors import Unfit
from ...base.values import decoded, spelt
from ..answers import Answers, Expected
from ..dtypes import FLOAT32, is_float
from ..interface import Function, Inputs, are_sizes
from ..limits import exactly, in_type, require_range
from ..streams import Streams

if TYPE_CHECKING:
    from .oracle import Arguments, Oracle

NO_OUTLINE = Outline((), ())
_ROUNDED_ONCE = "the limit allows for rounding the output, but not for steps before it in 16 bits"
_CONSTANTS = (bool, int, float, str, type(None))


class UserDefinition(Function[UserProblem]):
    """`model` is the file within its unpacked snapshot. `timeout_s` limits each call of the user's code."""

    has_shortcuts = True  # Nothing says that the count of operations is the least possible.

    def __init__(
        self,
        problem: UserProblem,
        model: Path | None = None,
        dtype: DType = "float32",
        seed: int = 0,
        timeout_s: float | None = None,
    ) -> None:
        super().__init__(problem, model, dtype)
        self.seed, self.timeout_s = seed, timeout_s
        self.outline = problem.outline or NO_OUTLINE
        self.typical: dict[str, float] = {}  # the usual size of each output, for one of very few elements

    def label(self) -> str:
        return "-".join(filter(None, [Path(self.problem.file).stem, spelt(self.problem.keys, "", "-")]))

    def flops(self) -> int:
        return self.outline.flops

    def least_bytes(self) -> int:
        return self.outline.least_bytes

    def sizes(self) -> dict[str, int]:
        sides = {"the inputs' size": self.outline.inputs, "the outputs' size": self.outline.outputs}
        return {name: max(1, sum(prod(each.shape) for each in side)) for name, side in sides.items()}

    def traits(self) -> set[str]:
        return {f"the workload file {self.problem.file} ({self.problem.code})"}

    def is_sound(self, passes: tuple[Pass, ...]) -> bool:
        decoded(self.problem.keys)  # This raises ValueError for a value that is not JSON.
        outline = self.outline
        sizes = [size for each in (*outline.inputs, *outline.outputs) for size in each.shape]
        has_sizes = are_sizes(*(size + 1 for size in sizes)) and min(outline.flops, outline.least_bytes) >= 0
        return passes == ("fw",) and has_sizes and bool(re.fullmatch("[0-9a-f]{16}", self.problem.code))

    @cached_property
    def oracle(self) -> "Oracle":
        from .running import Script

        assert self.model, "the task lacks the path of its workload file"
        kind: type[Oracle]
        if self.problem.op == "module":
            from .module import ModuleOracle as kind  # This imports PyTorch.
        else:
            from .functions import FunctionsOracle as kind
        script = Script(self.model, self.problem.file, self.timeout_s)
        return kind(script, decoded(self.problem.keys), self.dtype, self.seed)

    def calls(self, name: Pass) -> tuple[Call, ...]:
        arguments = tuple(each if isinstance(each, Given) else key for key, each in self._form.items())
        function = "forward" if self.problem.op == "module" else self.problem.function
        return (Call(function, arguments, tuple(each.name for each in self.outline.outputs)),)

    def inputs(self, streams: Streams, passes: tuple[Pass, ...]) -> Inputs:
        values = self._draw(streams)
        if (form := self._form_of(values)) != self._form:
            key = next(key for key in form | self._form if form.get(key) != self._form.get(key))
            was, now = (_worded(each.get(key)) for each in (self._form, form))
            cause = f"the input {key} is {was} in one draw and {now} in another; only its values may vary"
            raise self.oracle.script.fault(self.oracle.drawer, cause)
        inputs = {}
        for key in (key for key, each in form.items() if isinstance(each, Tensor)):
            inputs[key] = self.dtype.stored(given := np.asarray(values.pop(key)))
            if is_float(given) and not np.array_equal(np.isfinite(given), np.isfinite(inputs[key])):
                raise Unfit(f"the input {key} has values that overflow {self.dtype.name}")
        return inputs

    def arguments(self, inputs: Inputs) -> "Arguments":
        return {
            key: each.value if isinstance(each, Given) else inputs[key] for key, each in self._form.items()
        }

    def answers_for(self, inputs: Inputs, passes: tuple[Pass, ...]) -> Answers:
        return self.judged(self.exact(inputs), inputs)

    def exact(self, inputs: Inputs) -> dict[str, Array]:
        """Returns the right outputs by name."""
        oracle = self.oracle
        outputs = oracle.exact(self.arguments(inputs))
        names = ["output"] if len(outputs) == 1 else [f"output{index}" for index in range(len(outputs))]
        for name, values in zip(names, outputs, strict=True):
            self._require_numbers(oracle.evaluator, name, values)
            if is_float(values) and (bad := np.isnan(values)).any():
                cause = f"{name} has {bad.sum()} of {values.size} elements NaN, so it cannot judge an engine"
                raise oracle.script.fault(oracle.evaluator, cause)
            if is_float(values) and values.itemsize < self.dtype.bytes:
                place = oracle.script.place_of(oracle.evaluator)
                raise Unfit(f"{place}: {name} is only {values.dtype}, so it cannot judge {self.dtype.name}")
        return dict(zip(names, outputs, strict=True))

    def judged(self, exact: dict[str, Array], inputs: Inputs) -> Answers:
        """Gives the right outputs their limits."""
        from .close_calls import close_calls  # This imports NumPy.

        oracle, dtype = self.oracle, self.dtype
        unsure = close_calls(
            lambda moved: oracle.exact(self.arguments(moved)), inputs, [*exact.values()], dtype
        )
        hint = _ROUNDED_ONCE if self.problem.op == "file" and dtype.bytes < FLOAT32.bytes else ""
        expected = [
            replace(exactly(name, values, self.typical.get(name, 0.0)), unsure=mask, hint=hint)
            for (name, values), mask in zip(exact.items(), unsure, strict=True)
        ]
        for each in (each for each in expected if is_float(each.values)):
            require_range(each, dtype)
        baselines = oracle.narrow(self.arguments(inputs)) if dtype.is_narrow else []
        return {
            each.name: in_type(each, dtype, _like(each, baselines, at)) for at, each in enumerate(expected)
        }

    @cached_property
    def _form(self) -> dict[str, Tensor | Given]:
        """What every draw must have in common: each array's shape and type, and each constant."""
        return self._form_of(self._draw(Streams(self.seed)))

    @cached_property
    def _drawn_numbers(self) -> set[str]:
        """Names the plain numbers that differ between draws. They are passed as arrays of no dimension."""
        first, *others = (_constants(self._draw(Streams(self.seed, draw))) for draw in range(4))
        numbers = (key for key, value in first.items() if isinstance(value, int | float))
        return {key for key in numbers if any(each.get(key) != first[key] for each in others)}

    def _draw(self, streams: Streams) -> "Arguments":
        values = self.oracle.draw(int(streams("inputs").integers(2**63)))
        return {key: each.item() if isinstance(each, np.generic) else each for key, each in values.items()}

    def _form_of(self, values: "Arguments") -> dict[str, Tensor | Given]:
        form: dict[str, Tensor | Given] = {}
        for key, value in values.items():
            if _is_constant(value) and not (isinstance(value, int | float) and key in self._drawn_numbers):
                form[key] = Given(value)
                continue
            if not isinstance(value, np.ndarray | int | float):
                cause = f"the input {key} is a {type(value).__name__}; return each array or number by itself"
                raise self.oracle.script.fault(self.oracle.drawer, cause)
            self._require_numbers(self.oracle.drawer, f"the input {key}", array := np.asarray(value))
            form[key] = Tensor(
                key, array.shape, self.dtype.stored_as if is_float(array) else array.dtype.name
            )
        return form

    def _require_numbers(self, function: object, name: str, values: Array) -> None:
        if not (is_float(values) or values.dtype.kind in "iub"):
            cause = f"{name} is {values.dtype}, not integers, booleans, or real floats of 16 bits or more"
            raise self.oracle.script.fault(function, cause)


def _like(expected: Expected, outputs: list[Array], at: int) -> Array | None:
    """Returns an output of another evaluation, unless its shape has come out otherwise."""
    return outputs[at] if at < len(outputs) and outputs[at].shape == expected.shape else None


def _constants(values: "Arguments") -> dict[str, Any]:
    return {key: value for key, value in values.items() if _is_constant(value)}


def _is_constant(value: object) -> bool:
    return all(map(_is_constant, value)) if isinstance(value, tuple | list) else isinstance(value, _CONSTANTS)


def _worded(form: Tensor | Given | None) -> str:
    if isinstance(form, Tensor):
        return f"{form.dtype} of shape {form.shape}"
    return f"{form.value!r:.40}" if form else "missing"
