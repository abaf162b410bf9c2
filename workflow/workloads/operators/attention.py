"""Scaled dot-product attention: out = softmax(q kᵀ / √dim) v, for arrays (n, heads, seq, dim)."""

from collections.abc import Iterator
from math import prod, sqrt

from ....kernels import lazy_numpy as np
from ....kernels import reference
from ....kernels.layers.sequences import visible_pairs
from ....kernels.problems import Attention, Call, Pass
from ...base.document import Count
from ..answers import Expected
from ..interface import Inputs, Operator, OperatorKeys, are_sizes
from ..streams import Streams

_OFFSET = 100  # The exponential of a score this far from zero overflows or vanishes in float32.


class AttentionKeys(OperatorKeys):
    n: Count = 1
    heads: Count
    seq: Count
    dim: Count
    causal: bool = False

    def problem(self) -> Attention:
        return Attention(self.n, self.heads, self.seq, self.dim, self.causal)


class AttentionOperator(Operator[Attention]):
    keys = AttentionKeys

    def label(self) -> str:
        p = self.problem
        return f"attention-n{p.n}-heads{p.heads}-seq{p.seq}-dim{p.dim}" + "-causal" * p.causal

    def flops(self) -> int:
        """Counts the two products, without the pairs that causal attention hides."""
        p = self.problem
        return 4 * p.n * p.heads * p.dim * visible_pairs(p.seq, p.seq, p.causal)

    def least_bytes(self) -> int:
        return 4 * self.dtype.bytes * prod(self.problem.shape)

    def sizes(self) -> dict[str, int]:
        return dict(zip(("n", "heads", "seq", "dim"), self.problem.shape, strict=True))

    def traits(self) -> set[str]:
        return {"causal"} if self.problem.causal else set()

    def is_sound(self, passes: tuple[Pass, ...]) -> bool:
        return passes == self.passes and are_sizes(*self.problem.shape)

    def inputs(self, streams: Streams, passes: tuple[Pass, ...]) -> Inputs:
        """In the second draw, all the scores of a query lie far above zero, or far below it."""
        q, k, v = (streams.normal(name, self.problem.shape) for name in "qkv")
        if streams.draw % 2 and not self.dtype.is_narrow:
            k[..., -1] = 1
            q[..., -1] = _OFFSET * sqrt(self.problem.dim) * np.sign(q[..., -1])
        return {"q": q, "k": k, "v": v}

    def expected(self, inputs: Inputs, passes: tuple[Pass, ...]) -> Iterator[Expected]:
        out = reference.attention(inputs["q"], inputs["k"], inputs["v"], self.problem.causal)
        yield Expected("out", self.problem.shape, out, typical=1 / sqrt(self.problem.seq))

    def calls(self, name: Pass) -> tuple[Call, ...]:
        return (
            Call("attention", ("q", "k", "v"), ("out",), {"causal": True} if self.problem.causal else {}),
        )


OPERATOR = AttentionOperator
