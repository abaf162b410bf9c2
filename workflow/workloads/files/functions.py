"""A workload file of NumPy functions: `inputs`, `reference` and maybe `flops`."""

import inspect
from collections.abc import Callable
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from ....kernels.lazy_numpy import Array
from ..dtypes import widened
from .oracle import Arguments, Counts, Oracle
from .running import Script, argument_names, seeded


class FunctionsOracle(Oracle):
    @cached_property
    def _ran(self) -> Script:
        self.script.run({}, self._seed)
        return self.script

    @property
    def drawer(self) -> Callable[..., Any]:
        return self._ran.function("inputs")

    @property
    def evaluator(self) -> Callable[..., Any]:
        return self._ran.function("reference")

    def foresee(self) -> Counts:
        if self._ran.get("flops") is None:
            return Counts()
        flops = self._ran.function("flops")
        with self.script.calling(flops):
            count = flops(**self._keys_for(flops))
        if not (isinstance(count, Real) and 0 <= count < 2**63):  # type: ignore[operator,unused-ignore]
            raise self.script.fault(flops, f"`flops` must return a count, not {count!r:.60}")
        return Counts(flops=int(float(count)))

    def draw(self, seed: int) -> Arguments:
        inputs = self.drawer
        with self.script.calling(inputs), seeded(seed):
            drawn = inputs(np.random.default_rng(seed), **self._keys)
        values = (drawn,) if isinstance(drawn, np.ndarray) else drawn
        if not isinstance(values, tuple | list):
            raise self.script.fault(inputs, f"`inputs` must return a tuple of arrays, not {drawn!r:.60}")
        names = argument_names(reference := self.evaluator, len(values))
        for key, default in _defaults(reference).items():
            if key in self._keys and key not in names and self._keys[key] != default:
                cause = f"the key {key} does not reach `reference`, which gets only what `inputs` returns"
                raise self.script.fault(reference, f"{cause}; return {key} from `inputs` too")
        return dict(zip(names, values, strict=True))

    def exact(self, arguments: Arguments) -> list[Array]:
        return self._evaluate(arguments, widened)

    def single(self, arguments: Arguments, rounded: Callable[[Array], Array]) -> list[Array]:
        return self._evaluate(arguments, lambda each: widened(rounded(each), "float32"))

    def _evaluate(self, arguments: Arguments, converted: Callable[[Array], Array]) -> list[Array]:
        reference = self.evaluator
        given = [
            _fixed(converted(each)) if isinstance(each, np.ndarray) else each for each in arguments.values()
        ]
        with self.script.calling(reference), np.errstate(all="ignore"):
            result = reference(*given)
        is_several = isinstance(result, tuple) or (isinstance(result, list) and np.ndim(result[:1]) > 1)
        outputs = list(result) if is_several else [result]
        if not outputs or not all(isinstance(each, np.ndarray | np.generic | Real) for each in outputs):
            cause = f"`reference` must return an array or a tuple of arrays, not {result!r:.60}"
            raise self.script.fault(reference, " ".join(cause.split()))
        return [np.array(each) for each in outputs]  # The function may write into the same array again.

    def _keys_for(self, function: Callable[..., Any]) -> dict[str, Any]:
        """Gives a function those keys that it takes. One that the entry leaves out has its default."""
        keys = _defaults(self.drawer) | {**self._keys}
        taken = inspect.signature(function).parameters
        takes_any = any(each.kind is each.VAR_KEYWORD for each in taken.values())
        return {key: value for key, value in keys.items() if takes_any or key in taken}


def _defaults(function: Callable[..., Any]) -> dict[str, Any]:
    parameters = inspect.signature(function).parameters if inspect.isfunction(function) else {}
    return {key: each.default for key, each in parameters.items() if each.default is not each.empty}


def _fixed(values: Array) -> Array:
    view = values.view()
    view.flags.writeable = False
    return view
