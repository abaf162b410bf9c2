"""Multiplies by a matrix of signs, +1 and −1, that is stored as bits."""

from typing import Any, Literal, NamedTuple, assert_never

import numpy as np
from numpy.typing import NDArray

from ..runtime.compiler import Kernel
from ..runtime.memory import Array, Table, Workspace, ceil_div, steps
from ..runtime.plan import Stage
from ..runtime.sink import Sink, finished
from ..simd.blocks import full, signs, sum_of_lanes
from ..simd.load_store import ALL, load, store
from ..simd.pointers import Floats, Integers
from ..simd.target import LANES
from .binary_lookup import WORD, lookup_product
from .strided import gemm

_FEWEST_ROWS = 10  # With fewer rows, making the lookup tables costs more than it saves.
_DOT_TERMS = 64 * WORD  # A dot product is summed in parts of this many terms.


class _Dots(NamedTuple):
    bits: Integers  # (words, m)
    b: Floats
    b_row_step: int
    b_column_step: int
    c: Sink
    c_step: int
    m: int
    n: int
    k: int
    rows_per_task: int


@Kernel
def _signed_dots(p: _Dots, task: int, scratch: Floats) -> None:
    """Computes dot products, with lanes along the sum. It suits columns too few to fill a table's vectors."""
    blank = full(1, 1, 0)
    for j in range(p.n):
        for k in range(0, p.k, _DOT_TERMS):
            depth = min(_DOT_TERMS, p.k - k)
            words = (depth + WORD - 1) // WORD
            for row in range(words * WORD):
                scratch[row] = p.b[(k + row) * p.b_row_step + j * p.b_column_step] if row < depth else 0
            for i in range(task * p.rows_per_task, min((task + 1) * p.rows_per_task, p.m)):
                total = blank
                for w in range(words):
                    word, column = p.bits[(k // WORD + w) * p.m + i], scratch + w * WORD
                    part = signs(word) * load(column, ALL, blank)
                    for bit in range(LANES, WORD, LANES):
                        part += signs(word >> bit) * load(column + bit, ALL, blank)
                    total += part
                at, first, last = i * p.c_step + j, k == 0, k + depth == p.k
                value = finished(p.c, sum_of_lanes(total), p.c.values + at, p.c.mask + at, j, 1, first, last)
                store(p.c.values + at, 1, value)


class _Expansion(NamedTuple):
    bits: Integers  # (words, m)
    out: Floats
    m: int
    words: int
    rows_per_task: int


@Kernel
def _expand_signs(p: _Expansion, task: int, scratch: Floats) -> None:
    """Expands the bits to floats of +1 and −1, for a dense product."""
    for i in range(task * p.rows_per_task, min((task + 1) * p.rows_per_task, p.m)):
        for word in range(p.words):
            for bit in range(0, WORD, LANES):
                store(p.out + ((i * p.words + word) * WORD + bit), ALL, signs(p.bits[word * p.m + i] >> bit))


def pack_flags(flags: NDArray[Any]) -> Table:
    """Packs flags(m, k) into column-major words(m, k / 64), with a bit set for each flag that is not zero."""
    m, k = flags.shape
    packed = np.zeros((m, ceil_div(k, WORD) * 8), np.uint8)
    packed[:, : ceil_div(k, 8)] = np.packbits(flags != 0, axis=1, bitorder="little")
    return np.asfortranarray(packed.view("<i8"), np.int64)


def algorithm(bits: Table, b: Array) -> Literal["dense", "signed dots", "table lookup"]:
    k, n = b.shape
    if len(bits) < _FEWEST_ROWS or not b.size:
        return "dense"
    if n <= LANES // 4 and k >= WORD:
        return "signed dots"
    return "table lookup" if steps(b)[1] == 1 else "dense"


def signed_product(space: Workspace, bits: Table, b: Array, sink: Sink) -> list[Stage]:
    """Plans sink ← s(m, k) b(k, n), for the signs s from `pack_flags`. The sink must suit `strided.gemm`."""
    (m, words), (k, n) = bits.shape, b.shape
    assert bits.flags.f_contiguous
    chosen, c_step = algorithm(bits, b), steps(sink.values)[0]
    if chosen == "dense":
        spread = space.temporary("signs", (m, words * WORD))
        each = space.share(m, 4 * words * WORD / LANES)
        launch = _expand_signs.launch(_Expansion(bits, spread, m, words, each), ceil_div(m, each))
        return [[launch], *gemm(space, spread[:, :k], b, sink)]
    if chosen == "signed dots":
        each = space.share(m, n * words * 2 * WORD / LANES)
        row_step, column_step = steps(b)
        dots = _Dots(bits, b, row_step, column_step, sink, c_step, m, n, k, each)
        return [[_signed_dots.launch(dots, ceil_div(m, each))]]
    if chosen == "table lookup":
        return lookup_product(space, bits, b, sink)
    assert_never(chosen)
