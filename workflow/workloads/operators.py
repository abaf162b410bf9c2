"""Operators as a grid writes them. A list in place of a value is a sweep."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from itertools import product
from math import prod
from typing import Annotated, Any, Literal

from pydantic import Field

from ...kernels.problems import Conv, Gemm, GemmBin, Pair, Pass, Problem, Reduce, ReduceFn, Window
from ..document import Count, Document, Integer, Label, Natural, Place, Section, Several, choice, listed
from ..errors import unknown
from .workload import Workload

MAX_SWEEP = 100_000
_PASSES: tuple[Pass, ...] = ("fw", "bw", "fwbw")


class OperatorEntry(Section):
    op: str
    name: Label | None = None
    passes: Annotated[Several[Annotated[Pass, choice("pass", Pass)]], Field(min_length=1)] = Field(["fw"])

    @abstractmethod
    def problem(self) -> Problem: ...

    def workload(self, swept: list[str]) -> Workload:
        problem = self.problem()
        if problem.op != "conv" and set(self.passes) != {"fw"}:
            raise ValueError(f"{problem.op} has only the pass fw")
        name = "-".join([self.name, *swept]) if self.name else shape_label(problem)
        return Workload(name, problem, tuple(each for each in _PASSES if each in self.passes))


class GemmBinEntry(OperatorEntry):
    m: Count
    n: Count
    k: Count

    def problem(self) -> Problem:
        return GemmBin(self.m, self.n, self.k)


class GemmEntry(GemmBinEntry):
    trans_a: bool = False
    trans_b: bool = False

    def problem(self) -> Problem:
        return Gemm(self.m, self.n, self.k, self.trans_a, self.trans_b)


class ConvEntry(OperatorEntry):
    n: Count
    c: Count
    h: Count
    w: Count
    k: Count
    r: Count
    s: Count
    pad: Natural = 0
    pad_h: Natural | None = None
    pad_w: Natural | None = None
    stride: Count = 1
    stride_h: Count | None = None
    stride_w: Count | None = None
    dilation: Count = 1
    dilation_h: Count | None = None
    dilation_w: Count | None = None
    groups: Count = 1
    bias: bool = False

    def problem(self) -> Problem:
        def pair(both: int, h: int | None, w: int | None) -> Pair:
            return both if h is None else h, both if w is None else w

        window = Window(
            (self.r, self.s),
            pair(self.stride, self.stride_h, self.stride_w),
            pair(self.pad, self.pad_h, self.pad_w),
            pair(self.dilation, self.dilation_h, self.dilation_w),
        )
        return Conv(self.n, self.c, self.h, self.w, self.k, window, self.groups, self.bias)


class ReduceEntry(OperatorEntry):
    shape: Annotated[Several[Count], Field(min_length=1)]
    axis: Integer
    fn: Annotated[ReduceFn, choice("fn", ReduceFn)] = "sum"

    def problem(self) -> Problem:
        if len(self.shape) > 16:
            raise ValueError("a shape has at most 16 axes")
        if not -len(self.shape) <= self.axis < len(self.shape):
            raise ValueError(f"shape {self.shape} has no axis {self.axis}; axes count from 0")
        return Reduce(tuple(self.shape), self.axis % len(self.shape), self.fn)


_ENTRIES: dict[str, type[OperatorEntry]] = {
    "conv": ConvEntry,
    "gemm": GemmEntry,
    "gemm_bin": GemmBinEntry,
    "reduce": ReduceEntry,
}


def expand_operator(document: Document, place: Place, entry: Mapping[str, Any]) -> Iterator[Workload]:
    if "op" not in entry:
        raise document.error(place, f"an operator needs the key op: one of {', '.join(_ENTRIES)}")
    axes = {key: _sweep(key, value) for key, value in entry.items()}
    for key, values in axes.items():
        if not values:
            raise document.error((*place, key), "must not be empty")
    if (size := prod(map(len, axes.values()))) > MAX_SWEEP:
        raise document.error(place, f"this sweep has {size} points, more than the limit of {MAX_SWEEP}")
    for point in product(*axes.values()):
        fields = dict(zip(axes, point, strict=True))
        model = _ENTRIES.get(str(fields["op"]).lower().replace("-", "_"))
        if model is None:
            raise document.error(place, unknown("op", str(fields["op"]), _ENTRIES))
        parsed = document.parse(model, fields, place)
        swept = [key + _sizes(listed(getattr(parsed, key))) for key in axes if len(axes[key]) > 1]
        try:
            yield parsed.workload(swept)
        except ValueError as error:
            raise document.error(place, str(error)) from None


def _sweep(key: str, value: object) -> list[Any]:
    if key in ("name", "passes"):
        return [value]
    if key == "shape" and not all(isinstance(item, list) for item in listed(value)):
        return [value]
    return listed(value)


def _sizes(values: Any) -> str:
    return "x".join(map(str, values))


def shape_label(problem: Problem) -> str:
    """A name that says everything about an operator, such as gemm-m64-n128-k32-ta."""
    parts: list[str | Literal[False]] = []
    if problem.op == "gemm" or problem.op == "gemm_bin":
        parts = [problem.op, f"m{problem.m}", f"n{problem.n}", f"k{problem.k}"]
        if problem.op == "gemm":
            parts += [problem.trans_a and "ta", problem.trans_b and "tb"]
    elif problem.op == "reduce":
        parts = [problem.fn, _sizes(problem.shape), f"axis{problem.axis}"]
    elif problem.op == "conv":
        window = problem.window
        parts = ["conv", _sizes(problem.x_shape), f"k{problem.k}", _sizes(window.kernel)]
        for letter, pair, plain in (("p", window.pad, 0), ("s", window.stride, 1), ("d", window.dilation, 1)):
            parts.append(pair != (plain, plain) and letter + _sizes(dict.fromkeys(pair)))
        parts += [problem.groups > 1 and f"g{problem.groups}", problem.bias and "bias"]
    return "-".join(part for part in parts if part)
