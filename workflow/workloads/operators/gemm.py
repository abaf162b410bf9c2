"""The matrix product c(m, n) = a(m, k) b(k, n)."""

from collections.abc import Iterator
from math import sqrt
from types import MappingProxyType
from typing import TypeVar

from ....kernels import reference
from ....kernels.lazy_numpy import Array
from ....kernels.problems import Call, Gemm, GemmBin, Pass
from ...base.document import Count
from ..answers import Expected, fold
from ..interface import Inputs, Operator, OperatorKeys, are_sizes
from ..streams import Streams

P = TypeVar("P", Gemm, GemmBin)


class ProductKeys(OperatorKeys):
    m: Count
    n: Count
    k: Count


class Product(Operator[P]):
    """What the products share, whatever their left operand is made of."""

    def label(self) -> str:
        return f"{self.problem.op}-m{self.problem.m}-n{self.problem.n}-k{self.problem.k}"

    def flops(self) -> int:
        return 2 * self.problem.m * self.problem.n * self.problem.k

    def sizes(self) -> dict[str, int]:
        return {"m": self.problem.m, "n": self.problem.n, "k": self.problem.k}

    def is_sound(self, passes: tuple[Pass, ...]) -> bool:
        return passes == self.passes and are_sizes(*self.sizes().values())

    def product(self, a: Array, b: Array) -> Expected:
        p, axis = self.problem, 0 if self.is_large() else None
        return Expected("c", (p.m, p.n), reference.gemm(fold(a, axis), b), axis, typical=sqrt(p.k))


class GemmKeys(ProductKeys):
    trans_a: bool = False
    trans_b: bool = False

    def problem(self) -> Gemm:
        return Gemm(self.m, self.n, self.k, self.trans_a, self.trans_b)


class GemmOperator(Product[Gemm]):
    keys = GemmKeys
    follows = MappingProxyType({"c": ("a", "b")})

    def label(self) -> str:
        return super().label() + "-ta" * self.problem.trans_a + "-tb" * self.problem.trans_b

    def least_bytes(self) -> int:
        p = self.problem
        return self.dtype.bytes * (p.m * p.k + p.k * p.n + p.m * p.n)

    def may_branch(self) -> bool:
        return False

    def traits(self) -> set[str]:
        return {name for name in ("trans_a", "trans_b") if getattr(self.problem, name)}

    def inputs(self, streams: Streams, passes: tuple[Pass, ...]) -> Inputs:
        p = self.problem
        return {
            "a": streams.normal("a", (p.k, p.m)).T if p.trans_a else streams.normal("a", (p.m, p.k)),
            "b": streams.normal("b", (p.n, p.k)).T if p.trans_b else streams.normal("b", (p.k, p.n)),
        }

    def expected(self, inputs: Inputs, passes: tuple[Pass, ...]) -> Iterator[Expected]:
        yield self.product(inputs["a"], inputs["b"])

    def calls(self, name: Pass) -> tuple[Call, ...]:
        return (Call("gemm", ("a", "b"), ("c",)),)


OPERATOR = GemmOperator
