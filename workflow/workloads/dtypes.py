"""The number types that a grid's `dtypes` may name, and how values are rounded to each."""

from dataclasses import dataclass
from importlib import import_module
from typing import Annotated, Any

from pydantic import BeforeValidator

from ...kernels import lazy_numpy as np
from ...kernels.lazy_numpy import Array
from ...kernels.problems import DType
from ..base.errors import unknown


@dataclass(frozen=True)
class NumberType:
    name: DType
    stored_as: str  # the name of the arrays' type, in NumPy and in PyTorch
    bytes: int
    precision: int  # the bits of the significand, with the one that is not stored
    aliases: tuple[str, ...]

    @property
    def unit(self) -> float:
        """The largest relative error of one rounding."""
        return 2.0**-self.precision

    @property
    def is_narrow(self) -> bool:
        return self.precision < FLOAT32.precision

    @property
    def numpy(self) -> Any:
        if self.stored_as == "bfloat16":
            import_module("ml_dtypes")  # Importing it teaches NumPy the name.
        return np.dtype(self.stored_as)

    def stored(self, values: Array) -> Array:
        """Returns floats in this type's arrays, in the same layout. Other values stay as they are."""
        with np.errstate(over="ignore"):
            return values.astype(self.numpy, copy=False) if is_float(values) else values

    def rounded(self, values: Array) -> Array:
        """Does what `stored` does, and also drops the bits that tf32 keeps in memory but does not use."""
        values = self.stored(values)
        if self.name == self.stored_as or not is_float(values):
            return values
        fraction, exponent = np.frexp(values)
        return np.asarray(np.ldexp(np.rint(fraction / self.unit) * self.unit, exponent))


FLOAT32 = NumberType("float32", "float32", 4, 24, ("fp32", "f32", "float", "single"))
TYPES: dict[DType, NumberType] = {
    each.name: each
    for each in (
        FLOAT32,
        NumberType("float64", "float64", 8, 53, ("fp64", "f64", "double")),
        NumberType("float16", "float16", 2, 11, ("fp16", "f16", "half")),
        NumberType("bfloat16", "bfloat16", 2, 8, ("bf16",)),
        NumberType("tf32", "float32", 4, 11, ("tensorfloat32", "tfloat32")),
    )
}


def dtype_named(word: object) -> DType:
    """Accepts the usual spellings, such as `BF16` or `torch.float16`. Raises ValueError for any other."""
    bare = str(word).lower().rpartition(".")[2]
    for each in TYPES.values():
        if bare in (each.name, *each.aliases):
            return each.name
    raise ValueError(unknown("dtype", str(word), TYPES))


NamedType = Annotated[DType, BeforeValidator(dtype_named)]  # the type of a key in a grid


def is_float(values: Array) -> bool:
    return bool(values.dtype.kind == "f" or values.dtype.name == "bfloat16")


def widened(values: Array, to: str = "float64") -> Array:
    """Returns floats in a wider type. Integers and booleans stay as they are."""
    return values.astype(to, copy=False) if is_float(values) else values
