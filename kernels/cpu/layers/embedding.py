"""Embeddings, which copy a row of a table for each token."""

from typing import NamedTuple

from ..runtime.compiler import Kernel
from ..runtime.memory import Array, Workspace, ceil_div
from ..runtime.plan import Stage
from ..simd.blocks import full
from ..simd.load_store import load, store
from ..simd.pointers import Floats
from ..simd.target import LANES

_VECTOR_CYCLES = 20  # A table seldom fits in a cache, so one vector takes this long to arrive.
_NO_PADDING = -1


class _Lookup(NamedTuple):
    tokens: Floats
    table: Floats
    y: Floats
    rows: int
    features: int
    length: int
    padding_token: int
    all_tokens: int
    per_task: int


@Kernel
def _look_up(p: _Lookup, task: int, scratch: Floats) -> None:
    first, blank, counted = task * p.per_task, full(1, 1, 0), 0
    for i in range(first - first % p.length, first):
        counted += p.tokens[i] != p.padding_token
    for i in range(first, min(first + p.per_task, p.all_tokens)):
        row = int(p.tokens[i])
        if p.padding_token != _NO_PADDING:
            is_real = row != p.padding_token
            counted = is_real + (counted if i % p.length else 0)
            row = p.padding_token + is_real * counted
        source = p.table + min(max(row, 0), p.rows - 1) * p.features  # No token can lead outside the table.
        for j in range(0, p.features, LANES):
            store(p.y + (i * p.features + j), p.features - j, load(source + j, p.features - j, blank))


def embedding(
    space: Workspace, tokens: Array, table: Array, y: Array, padding_token: int | None
) -> list[Stage]:
    """Plans the layer `embedding` for tokens(n, length) and y(n × length, features). All are contiguous."""
    each = space.share(tokens.size, ceil_div(table.shape[1], LANES) * _VECTOR_CYCLES)
    padding = _NO_PADDING if padding_token is None else padding_token
    arguments = _Lookup(
        tokens, table, y, len(table), table.shape[1], tokens.shape[1], padding, tokens.size, each
    )
    return [[_look_up.launch(arguments, ceil_div(tokens.size, each))]]
