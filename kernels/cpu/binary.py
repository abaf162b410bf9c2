"""The product with a matrix of signs that is stored as bits. Each call spreads them to ±1 for the tile."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .compiler import Kernel
from .memory import Array, Table, Workspace, ceil_div
from .plan import Stage
from .pointers import Floats, Integers
from .product import matmul
from .simd import ALL, signs, store
from .sink import Sink
from .target import LANES

WORD = 64


class _Spread(NamedTuple):
    bits: Integers
    out: Floats
    words: int
    words_per_task: int


@Kernel
def _spread(p: _Spread, task: int, scratch: Floats) -> None:
    for word in range(task * p.words_per_task, min((task + 1) * p.words_per_task, p.words)):
        for bit in range(0, WORD, LANES):
            store(p.out + (word * WORD + bit), ALL, signs(p.bits[word] >> bit))


def pack_flags(flags: NDArray[Any]) -> Table:
    """flags(m, k) as words(m, k / 64), with a bit set for each flag that is not zero."""
    m, k = flags.shape
    packed = np.zeros((m, ceil_div(k, WORD) * 8), np.uint8)
    packed[:, : ceil_div(k, 8)] = np.packbits(flags != 0, axis=1, bitorder="little")
    return packed.view("<i8").astype(np.int64, copy=False)


def signed_product(space: Workspace, bits: Table, b: Array, sink: Sink) -> list[Stage]:
    """sink ← s(m, k) b(k, n), for the signs s that `pack_flags` gave."""
    spread = space.temporary("signs", (len(bits), bits.shape[1] * WORD))
    each = space.share(bits.size, 4 * WORD / LANES)
    launch = _spread.launch(_Spread(bits, spread, bits.size, each), ceil_div(bits.size, each))
    return [[launch], *matmul(space, spread[:, : len(b)], b, sink)]
