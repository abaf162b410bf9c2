"""Follows a Julia session's arrays far enough to tell which reduction a `@benchmark` times."""

import re
from dataclasses import dataclass, replace

from ....kernels.problems import Reduce, ReduceFn, Shape
from ...records.schema import Unrecognised
from .text import label

_LONGEST_LINE = 1000
_FUNCTIONS: dict[str, ReduceFn] = {"sum": "sum", "mean": "mean", "maximum": "max", "minimum": "min"}
_GPU_ARRAYS = {"KnetArray": "knet", "CuArray": "cuda.jl"}
_SIZES = r"\d{1,12}(?:,\d{1,12}){0,15},?"
_NEW = re.compile(
    rf"(?:randn?|zeros|ones)\((?:(Float\d\d),)?(?:\(?({_SIZES})\)?|(\w+)\[(\d{{1,9}})\]\.\.\.)\)"
)
_MOVED = re.compile(rf"({'|'.join(_GPU_ARRAYS)})\((.+)\)")
_REDUCTION = re.compile(rf"({'|'.join(_FUNCTIONS)})\(\$?(\w+)[,;](?:dims=)?(\d\d?)\)")


@dataclass(frozen=True)
class Array:
    shape: Shape  # column-major
    dtype: str
    package: str | None = None  # the Julia package that holds the array on a GPU
    assumptions: tuple[str, ...] = ()


@dataclass(frozen=True)
class Call:
    problem: Reduce | Unrecognised
    array: Array | None = None


class Session:
    def __init__(self) -> None:
        self._arrays: dict[str, Array] = {}
        self._shapes: list[Shape] = []  # the list of tuples that was printed last
        self._listing = False

    def follow(self, line: str) -> None:
        """Takes a line of input or output, without its prompt."""
        code = _code(line)
        if re.search(r"-element(?:Array|Vector)\{N?Tuple", code):
            self._shapes, self._listing = [], True
        elif self._listing and (sizes := re.fullmatch(rf"\(({_SIZES})\)", code)):
            self._shapes.append(_shape(sizes[1]))
        elif code:
            self._listing = False
            for statement in code.split(";"):
                if assignment := re.fullmatch(r"(\w+)=(.*)", statement):
                    self._assign(assignment[1], self._array(assignment[2]))

    def call(self, expression: str) -> Call:
        """Works out which workload the expression is, given the arrays as they are now."""
        reduction = _REDUCTION.fullmatch(_code(expression))
        array = self._arrays.get(reduction[2]) if reduction else None
        if reduction and array and array.dtype == "float32" and 1 <= int(reduction[3]) <= len(array.shape):
            # A column-major array is the row-major one with its axes reversed.
            axis = len(array.shape) - int(reduction[3])
            return Call(Reduce(array.shape[::-1], axis, _FUNCTIONS[reduction[1]]), array)
        # One expression on arrays of two sizes is two workloads.
        used = [name for name in dict.fromkeys(re.findall(r"\w+", expression[:200])) if name in self._arrays]
        arrays = ((name, self._arrays[name]) for name in used)
        about = "".join(f", {name}: {each.dtype} {'x'.join(map(str, each.shape))}" for name, each in arrays)
        return Call(Unrecognised(name=(label(expression) or "unnamed trial") + about))

    def _assign(self, name: str, array: Array | None) -> None:
        if array:
            self._arrays[name] = array
        else:
            self._arrays.pop(name, None)

    def _array(self, code: str) -> Array | None:
        package = None
        if moved := _MOVED.fullmatch(code):
            package, code = _GPU_ARRAYS[moved[1]], moved[2]
        array = self._arrays.get(code)
        if new := _NEW.fullmatch(code):
            dtype, sizes, name, index = (new[1] or "Float64").lower(), *new.groups()[1:]
            if sizes:
                array = Array(_shape(sizes), dtype)
            elif 1 <= int(index) <= len(self._shapes):
                assumed = f"{name} is the list of shapes that the log prints before it"
                array = Array(self._shapes[int(index) - 1], dtype, assumptions=(assumed,))
        return array and replace(array, package=package or array.package)


def _code(line: str) -> str:
    return line[:_LONGEST_LINE].partition("#")[0].replace(" ", "").replace("…", "...").strip("|").rstrip(";")


def _shape(sizes: str) -> Shape:
    return tuple(int(size) for size in sizes.split(",") if size)
