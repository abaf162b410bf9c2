"""The product c(m, n) = s(m, k) b(k, n), where s is +1 for a nonzero entry of `flags` and −1 for zero."""

from collections.abc import Iterator
from types import MappingProxyType
from typing import Any

from ....kernels import lazy_numpy as np
from ....kernels.lazy_numpy import Array
from ....kernels.problems import Call, GemmBin, Pass
from ..answers import Expected
from ..interface import Factors, Inputs
from ..streams import Streams
from .gemm import Product, ProductKeys


class GemmBinKeys(ProductKeys):
    def problem(self) -> GemmBin:
        return GemmBin(self.m, self.n, self.k)


class GemmBinOperator(Product[GemmBin]):
    keys = GemmBinKeys
    follows = MappingProxyType({"c": ("flags", "b")})

    def least_bytes(self) -> int:
        p = self.problem
        return self.dtype.bytes * (p.k + p.m) * p.n + (p.m * p.k + 7) // 8  # A flag counts as one bit.

    def inputs(self, streams: Streams, passes: tuple[Pass, ...]) -> Inputs:
        p = self.problem
        return {
            "flags": streams("flags").integers(0, 2, (p.m, p.k), "uint8"),
            "b": streams.normal("b", (p.k, p.n)),
        }

    def expected(self, inputs: Inputs, passes: tuple[Pass, ...]) -> Iterator[Expected]:
        yield self.product(np.where(inputs["flags"], np.int8(1), np.int8(-1)), inputs["b"])

    def calls(self, name: Pass) -> tuple[Call, ...]:
        return (Call("gemm_bin", ("flags", "b"), ("c",)),)

    def varied(self, name: str, inputs: Inputs, factors: Factors) -> Array:
        """Only the sign of the flags' factor counts. A negative one inverts them, and so negates c."""
        if name == "flags":
            return inputs[name] ^ 1 if factors.get(name, 1.0) < 0 else inputs[name]
        return super().varied(name, inputs, factors)

    def restored(self, name: str, got: Array, at: Any, inputs: Inputs, factors: Factors) -> Array:
        sign = -1.0 if factors.get("flags", 1.0) < 0 else 1.0
        return super().restored(name, got, at, inputs, {**factors, "flags": sign})


OPERATOR = GemmBinOperator
