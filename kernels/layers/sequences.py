"""The layers of transformers. They work on sequences, whose shape is (tokens, features)."""

from dataclasses import replace
from math import inf, prod, sqrt

from .. import lazy_numpy as np
from ..lazy_numpy import Array, Exact
from .fields import LayerFields, Shape, as_channels_last
from .interface import BOUND_KEYS, L, LayerType

MOST_ROWS = 2**24  # Our engines keep a token's number as a float32, which is exact up to this.
_SCORES_AT_A_TIME = 1 << 21


class Embedding(LayerType):
    """Looks up each token in a table of `rows` rows.

    With `padding_token`, it looks up positions instead, as RoBERTa numbers them: the other tokens count up
    from padding_token + 1, and padding stays as it is.
    """

    required = frozenset({"rows", "out"})
    optional = frozenset({"padding_token"})

    def infer(self, layer: L, shapes: list[Shape], inference: bool) -> L:
        if len(layer.in_shape) != 1:
            raise ValueError(f"embedding needs a row of tokens, but its input is {list(layer.in_shape)}")
        if not 1 <= layer.rows <= MOST_ROWS:
            raise ValueError(f"rows must be from 1 to {MOST_ROWS}")
        if layer.padding_token is not None and layer.padding_token + layer.in_shape[0] >= layer.rows:
            raise ValueError(f"{layer.rows} rows are too few for the positions of {layer.in_shape[0]} tokens")
        return replace(layer, out_shape=(*layer.in_shape, *layer.out_shape))

    def parameters(self, layer: LayerFields) -> dict[str, Shape]:
        return {"weight": (layer.rows, layer.out_shape[1])}

    def forward(self, layer: LayerFields, xs: list[Exact], parameters: list[Array]) -> Exact:
        rows = xs[0].astype(np.intp)
        if layer.padding_token is not None:
            rows = positions(rows, layer.padding_token)
        return np.asarray(parameters[0][rows], np.float64)


class Linear(LayerType):
    """Multiplies the features of each token by a matrix, and adds a bias."""

    required = frozenset({"out"})
    optional = BOUND_KEYS

    def infer(self, layer: L, shapes: list[Shape], inference: bool) -> L:
        _require_sequences(layer, shapes)
        return replace(layer, out_shape=(layer.in_shape[0], *layer.out_shape))

    def parameters(self, layer: LayerFields) -> dict[str, Shape]:
        return {"weight": (layer.out_shape[1], layer.in_shape[1]), "bias": layer.out_shape[1:]}

    def macs(self, layer: LayerFields) -> int:
        return prod(layer.out_shape) * layer.in_shape[1]

    def forward(self, layer: LayerFields, xs: list[Exact], parameters: list[Array]) -> Exact:
        (weight, bias), rows = parameters, xs[0].reshape(-1, layer.in_shape[1])
        return np.asarray(rows @ np.asarray(weight, np.float64).T + bias).reshape(-1, *layer.out_shape)


class LayerNorm(LayerType):
    """Standardises the features of each token or pixel, and then scales and shifts them."""

    optional = frozenset({"eps"})

    def parameters(self, layer: LayerFields) -> dict[str, Shape]:
        return dict.fromkeys(("weight", "bias"), as_channels_last(layer.in_shape)[-1:])

    def forward(self, layer: LayerFields, xs: list[Exact], parameters: list[Array]) -> Exact:
        x, (weight, bias) = np.moveaxis(xs[0], layer.channel_axis, -1), parameters
        return np.moveaxis(layer_norm(x, weight, bias, layer.eps), -1, layer.channel_axis)


class Attention(LayerType):
    """Takes queries, keys and values, whose features are cut into `heads`, and optionally a padding mask."""

    required = frozenset({"inputs", "heads"})
    optional = frozenset({"causal"})
    takes_several = True

    def infer(self, layer: L, shapes: list[Shape], inference: bool) -> L:
        if len(shapes) not in (3, 4):
            raise ValueError("attention takes queries, keys, values and optionally a mask")
        q, k, v, *mask = shapes
        _require_sequences(layer, [q, k, v])
        if k != v or q[1] != k[1]:
            raise ValueError(f"queries {list(q)}, keys {list(k)} and values {list(v)} do not fit")
        if q[1] % layer.heads:
            raise ValueError(f"heads ({layer.heads}) must divide the features ({q[1]})")
        if mask not in ([], [k[:1]]):
            raise ValueError(f"the mask must have a value for each of the {k[0]} keys, not {list(mask[0])}")
        return replace(layer, rows=k[0])

    def macs(self, layer: LayerFields) -> int:
        queries, features = layer.in_shape
        return 2 * features * visible_pairs(queries, layer.rows, layer.causal)

    def forward(self, layer: LayerFields, xs: list[Exact], parameters: list[Array]) -> Exact:
        q, k, v = (x.reshape(*x.shape[:2], layer.heads, -1).swapaxes(1, 2) for x in xs[:3])
        return attention(q, k, v, layer.causal, *xs[3:]).swapaxes(1, 2).reshape(xs[0].shape)


class BatchedProduct(LayerType):
    """Cuts the rows of both inputs into `groups` matrices, and multiplies those in pairs."""

    required = frozenset({"inputs"})
    optional = frozenset({"groups", "transposed"})
    takes_several = True

    def infer(self, layer: L, shapes: list[Shape], inference: bool) -> L:
        if len(shapes) != 2:
            raise ValueError("matmul takes two inputs")
        _require_sequences(layer, shapes)
        a, b = shapes
        if a[0] % layer.groups or b[0] % layer.groups:
            raise ValueError(f"groups ({layer.groups}) must divide the rows of both inputs ({a[0]}, {b[0]})")
        k, n = (b[0] // layer.groups, b[1])[:: -1 if layer.transposed else 1]
        if k != a[1]:
            raise ValueError(f"matrices with {a[1]} columns cannot be multiplied by ones with {k} rows")
        return replace(layer, out_shape=(a[0], n))

    def macs(self, layer: LayerFields) -> int:
        return prod(layer.out_shape) * layer.in_shape[1]

    def forward(self, layer: LayerFields, xs: list[Exact], parameters: list[Array]) -> Exact:
        a, b = (x.reshape(len(x), layer.groups, -1, x.shape[2]) for x in xs)
        return np.asarray(a @ (b.mT if layer.transposed else b)).reshape(-1, *layer.out_shape)


def positions(tokens: Array, padding_token: int) -> Array:
    is_real = tokens != padding_token
    return np.asarray(padding_token + is_real * is_real.cumsum(axis=-1))


def layer_norm(x: Array, weight: Array, bias: Array, eps: float = 1e-5) -> Exact:
    x = np.asarray(x, np.float64)
    centred = x - x.mean(axis=-1, keepdims=True)
    return np.asarray(
        centred / np.sqrt(np.square(centred).mean(axis=-1, keepdims=True) + eps) * weight + bias
    )


def attention(q: Array, k: Array, v: Array, causal: bool = False, mask: Array | None = None) -> Exact:
    """Returns softmax(q kᵀ / √dim) v for arrays (n, heads, tokens, dim), a few queries at a time.

    With `causal`, query i sees keys 0 to i. No query sees a key whose mask(n, keys) is zero. A query that
    sees no key gives zeros.
    """
    out, step = np.zeros(q.shape), max(_SCORES_AT_A_TIME // k.shape[2], 1)
    for image, head in np.ndindex(q.shape[:2]):
        queries, keys, values = (np.asarray(each[image, head], np.float64) for each in (q, k, v))
        for first in range(0, len(queries), step):
            rows, seen = np.s_[first : first + step], first + step if causal else None
            scores = queries[rows] / sqrt(q.shape[3]) @ keys[:seen].T
            if causal:
                scores[~np.tri(len(scores), scores.shape[1], first, bool)] = -inf
            if mask is not None:
                scores[:, mask[image, :seen] == 0] = -inf
            scores -= scores.max(axis=1, keepdims=True, initial=-1e300)
            weights = np.exp(scores, scores)
            out[image, head, rows] = weights @ values[:seen] / np.maximum(weights.sum(1, keepdims=True), 1)
    return out


def visible_pairs(queries: int, keys: int, causal: bool) -> int:
    """Counts the pairs of a query and a key that it sees, whatever the padding."""
    side = min(queries, keys)
    return side * (side + 1) // 2 + (queries - side) * keys if causal else queries * keys


def _require_sequences(layer: LayerFields, shapes: list[Shape]) -> None:
    for shape in shapes:
        if len(shape) != 2:
            raise ValueError(f"{layer.op} needs [tokens, features], but an input is {list(shape)}")
