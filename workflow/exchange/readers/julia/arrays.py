"""The Julia expressions whose size and element type are understood. Any other has no known value."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import prod

from .....kernels.problems import Shape
from .code import NAME

CUDA_JL, KNET = "cuda.jl", "knet"
CUDA = r"(?:CUDA|CuArrays)\."
MAKERS = "randn?|zeros|ones|fill"

_LONGEST = 300
_LARGEST = 10**12
_MOVERS = r"cu|(?:Cu)?(?:Array|Matrix|Vector)|KnetArray"
_NEW = re.compile(rf"({CUDA})?({MAKERS})\((.+)\)")
_MOVED = re.compile(rf"(?:{CUDA}|Knet\.)?({_MOVERS})(?:\{{(\w+)(?:,\d)?\}})?\(([^()]*(?:\([^|]*\))?)\)")
_PIPED = re.compile(rf"(.+)\|>((?:{CUDA})?(?:{_MOVERS}))")
_LISTED = re.compile(rf"({NAME})\[(\d{{1,9}})\]\.\.\.")
_FLOAT = re.compile(r"Float(?:16|32|64)")
_COEFFICIENT = re.compile(r"[0-9]+(?![eEf]\d)(?=[^\W\d_])")  # as in 2n, but not in 2e3
_FILLERS = {r"-?[\d.]+f-?\d+|Float32\(-?[\d.]+\)": "float32", r"-?\d*\.\d*(?:e-?\d+)?": "float64"}


@dataclass(frozen=True)
class Array:
    shape: Shape  # column-major
    dtype: str
    package: str | None = None  # the Julia package that holds the array on a GPU
    assumptions: tuple[str, ...] = ()


@dataclass(frozen=True)
class Evaluator:
    value_of: Callable[[str], object]
    shapes_in: Callable[[str], Sequence[Shape]]  # the list of shapes that a name holds

    def value(self, code: str) -> Array | int | str | None:
        """Returns an array, a whole number, or the name of an element type."""
        code = _compact(code)
        return self._number(code) or self._dtype(code) or self._array(code)

    def _dtype(self, code: str) -> str | None:
        value = code.lower() if _FLOAT.fullmatch(code) else self.value_of(code)
        return value if isinstance(value, str) else None

    def _array(self, code: str) -> Array | None:
        if not (moved := _MOVED.fullmatch(code)):
            return self._plain_array(code)
        mover, element, inner = moved.groups()
        if element and not (element := self._dtype(element)):
            return None
        if element and inner.startswith("undef,"):
            array = self._sized(inner.removeprefix("undef,"), element)
        else:
            array = self._plain_array(inner)
        # `cu` narrows Float64 to Float32. What it does with Float16 depends on its version.
        if not array or (mover == "cu" and array.dtype == "float16"):
            return None
        dtype = "float32" if mover == "cu" else element or array.dtype
        return replace(array, dtype=dtype, package=gpu_package(code))

    def _plain_array(self, code: str) -> Array | None:
        if not (new := _NEW.fullmatch(code)):
            value = self.value_of(code)
            return value if isinstance(value, Array) else None
        on_gpu, maker, arguments = new.groups()
        first, _, others = arguments.partition(",")
        if maker == "fill":  # The value gives the element type, also on a GPU.
            dtype = next((name for form, name in _FILLERS.items() if re.fullmatch(form, first)), None)
            array = self._sized(others, dtype) if dtype else None
        elif dtype := self._dtype(first):
            array = self._sized(others, dtype)
        elif maker == "rand" and first.startswith("("):  # This picks among the numbers of a tuple.
            return None
        else:
            array = self._sized(arguments, "float32" if on_gpu else "float64")
        return array and replace(array, package=CUDA_JL if on_gpu else None)

    def _sized(self, code: str, dtype: str) -> Array | None:
        if listed := _LISTED.fullmatch(code):
            shapes, index = self.shapes_in(listed[1]), int(listed[2])
            assumed = f"{listed[1]} is the list of shapes that the log prints before it"
            return Array(shapes[index - 1], dtype, None, (assumed,)) if 1 <= index <= len(shapes) else None
        code = code[1:-1] if code.startswith("(") and code.endswith(")") else code
        shape = tuple(self._number(each) or 0 for each in code.removesuffix(",").split(","))
        return Array(shape, dtype) if all(shape) and len(shape) <= 16 else None

    def _number(self, code: str) -> int | None:
        """Works out a product of powers and shifts, such as `4*n^2`, if it is a whole number from 1 up."""
        factors = []
        for factor in code.split("*"):
            left, shift, right = factor.partition("<<")
            number, bits = self._power(left), self._power(right) if shift else 0
            if not number or bits is None or bits >= 64:
                return None
            factors.append(number << bits)
        return product if (product := prod(factors)) < _LARGEST else None

    def _power(self, code: str) -> int | None:
        coefficient = match[0] if (match := _COEFFICIENT.match(code)) else ""
        base, caret, exponent = code.removeprefix(coefficient).partition("^")
        number, power = self._atom(base), self._atom(exponent) if caret else 1
        return int(coefficient or 1) * number**power if number and power and power < 64 else None

    def _atom(self, code: str) -> int | None:
        value = int(code) if re.fullmatch(r"[0-9]+(?:_[0-9]+)*", code) else self.value_of(code)
        return value if isinstance(value, int) else None


def gpu_package(code: str) -> str | None:
    """Names the package that puts the expression's value on a GPU, even if its size is not known."""
    code = _compact(code)
    if moved := _MOVED.fullmatch(code):
        return KNET if moved[1] == "KnetArray" else CUDA_JL if moved[1].startswith(("cu", "Cu")) else None
    new = _NEW.fullmatch(code)
    return CUDA_JL if new and new[1] else None


def shape_in(text: str) -> Shape:
    """Returns the sizes in text such as `300×400` or `300, 400`."""
    return tuple(map(int, re.findall(r"\d+", text)))


def _compact(code: str) -> str:
    code = "".join(code.split()).replace("…", "...") if len(code) <= _LONGEST else ""
    return f"{piped[2]}({piped[1]})" if (piped := _PIPED.fullmatch(code)) else code
