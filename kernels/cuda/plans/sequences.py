"""Plans what transformers need besides products: attention, softmax, layer norm and embeddings."""

from math import e, log2, sqrt

from ...problems import Shape
from .. import catalogue
from ..launch import NULL, Kernel, Launch, Pointer, ceil_div
from ..operands import ATTENTION_SIDE, IN_FLIGHT, REDUCTION_THREADS, Heads, Scores, divisor, width_for

# Neighbouring threads should take neighbouring columns, so only a column longer than this gets a team.
_LONGEST_LONE_COLUMN = 256


def attention(
    q: Heads, k: Heads, v: Heads, out: Heads, shape: Shape, keys: int, causal: bool, mask: Pointer = NULL
) -> Launch:
    """Plans attention for queries of the shape (n, heads, queries, dim)."""
    n, heads, queries, dim = shape
    parts, width = ceil_div(dim, ATTENTION_SIDE), width_for(*q, *k, *v, *out, dim)
    sizes = Scores(
        divisor(n * heads * parts),
        divisor(heads),
        divisor(parts),
        queries,
        keys,
        dim,
        int(causal),
        log2(e) / sqrt(dim),
    )
    grid = (ceil_div(queries, ATTENTION_SIDE) * n * heads * parts, 1, 1)
    return Launch(
        catalogue.attention(width), grid, (q, k, v, out._replace(data=out.data.for_writing()), mask, sizes)
    )


def softmax(x: Pointer, y: Pointer, outer: int, length: int, inner: int) -> Launch:
    """Plans the softmax along the middle axis of x(outer, length, inner)."""
    width = width_for(x, y, length) if inner == 1 else 1
    level = _level(length // width, IN_FLIGHT if inner == 1 else _LONGEST_LONE_COLUMN)
    rows = outer * inner
    return _in_teams(
        catalogue.softmax(width), rows, level, x, y.for_writing(), rows, divisor(inner), length, level
    )


def layer_norm(
    x: Pointer, y: Pointer, weight: Pointer, bias: Pointer, rows: int, length: int, eps: float
) -> Launch:
    width = width_for(x, y, weight, bias, length)
    level = _level(length // width, IN_FLIGHT)
    arguments = (x, y.for_writing(), weight, bias, rows, length, level, 1 / length, float(eps))
    return _in_teams(catalogue.layer_norm(width), rows, level, *arguments)


def embedding(tokens: Pointer, table: Pointer, y: Pointer, shape: Shape, padding_token: int | None) -> Launch:
    """Plans an embedding whose output has the shape (n, tokens, features)."""
    n, length, features = shape
    level, padding = _level(features, IN_FLIGHT), -1 if padding_token is None else padding_token
    sizes = (n * length, divisor(length), level, table.size // features, features, padding)
    return _in_teams(catalogue.EMBEDDING, n * length, level, tokens, table, y.for_writing(), *sizes)


def _level(items: int, each: int) -> int:
    """Returns the level of the smallest team in which a thread has at most `each` items, up to a block."""
    return min(ceil_div(items, each) - 1, REDUCTION_THREADS - 1).bit_length()


def _in_teams(kernel: Kernel, rows: int, level: int, *arguments: object) -> Launch:
    return Launch(kernel, (ceil_div(rows, REDUCTION_THREADS >> level), 1, 1), arguments)
