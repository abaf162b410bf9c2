"""Finds out what a model computes from its tokens and masks, by trying a few values of them.

Exporters spell one padding mask in many ways. Comparing the results recognises them all, and the check
against the model's own graph would show a wrong guess.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product

import numpy as np

from .....kernels.layers.sequences import positions
from .....kernels.problems import ModelInput, Shape
from ..builder import Array, Lacking
from ..node import Node
from .builder import SequenceBuilder
from .views import View

PROBES = 3
# A padding token is looked for among this many first tokens, so one probe has only those.
_PADDING_TOKENS = 4


@dataclass(frozen=True, eq=False)
class Probed:
    """A tensor that depends only on tokens and masks. It has a sample for each probe of those inputs."""

    samples: tuple[Array, ...]
    inputs: Mapping[ModelInput, "tuple[Array, ...]"]  # the inputs that it depends on, with their own samples

    @property
    def shape(self) -> Shape:
        return self.samples[0].shape


def probed_input(described: ModelInput, shape: Shape) -> Probed:
    """The first place of a mask is always kept, as it is in the masks that are measured."""
    rng = np.random.default_rng(list(described.name.encode()))
    if described.values == "mask":
        kept = rng.random(shape) < 0.5
        samples = [np.ones(shape, bool), kept, ~kept]
        for each in samples:
            each[..., 0] = True
    else:
        end = int(described.number) if described.values == "indices" else shape[-1]
        samples = [rng.integers(0, each, shape) for each in (end, min(end, _PADDING_TOKENS), end)]
    typed = tuple(each.astype(described.dtype) for each in samples)
    return Probed(typed, {described: typed})


def samples_of(operand: Probed | Array) -> tuple[Array, ...]:
    return operand.samples if isinstance(operand, Probed) else (operand,) * PROBES


def lookup(b: SequenceBuilder, node: Node) -> View | Array | None:
    """Translates a node that indexes a constant. Returns None if its result just has to be probed too."""
    if node.op not in ("Gather", "GatherElements"):
        return None
    table, indices = node.inputs
    if not (isinstance(table, np.ndarray) and isinstance(indices, Probed)):
        return None
    if node.op == "GatherElements":  # RoBERTa looks up each token's type in a row of zeros.
        return np.full(indices.shape, table.flat[0]) if np.all(table == table.flat[0]) else None
    if table.dtype.kind != "f" or table.ndim != 2 or node.attributes.get("axis", 0) not in (0, -2):
        return None
    for (described, tokens), padding in product(indices.inputs.items(), (None, *range(_PADDING_TOKENS))):
        rows = tokens if padding is None else (positions(each, padding) for each in tokens)
        if tokens[0].ndim == 2 and all(
            np.array_equal(a.ravel(), c.ravel()) for a, c in zip(rows, indices.samples, strict=True)
        ):
            keys = {"rows": len(table), "out": table.shape[1], "padding_token": padding}
            return View.of(
                b.add("embedding", [described.name], table, **keys), (*indices.shape, table.shape[1])
            )
    raise Lacking("of computed indices")


@dataclass(frozen=True)
class Hiding:
    """A way in which the layer `attention` can hide keys."""

    causal: bool
    mask: str | None = None
    is_inverted: bool = False  # If so, the mask marks the padding and not the tokens.


def hidings(hidden: Probed, shape: Shape) -> Iterator[Hiding]:
    """Yields the ways that hide just these scores, which broadcast to (n, heads, queries, keys)."""
    n, _, queries, keys = shape
    masks = {each.name: samples for each, samples in hidden.inputs.items() if each.values == "mask"}
    if len(masks) < len(hidden.inputs):
        return
    ways = [Hiding(causal, mask) for mask in (None, *masks) for causal in (False, True)]
    # An inverted mask hides a lone key. A graph may then still give it weight, and `attention` would not.
    for way in ways + [Hiding(False, mask, is_inverted=True) for mask in masks if keys > 1]:
        if way.mask and masks[way.mask][0].shape != (n, keys):
            continue
        later = ~np.tri(queries, keys, dtype=bool) if way.causal else False
        padding = [(each[:, None, None] != 0) == way.is_inverted for each in masks.get(way.mask or "", ())]
        if all(
            np.all(got == later | own)
            for got, own in zip(hidden.samples, padding or [False] * PROBES, strict=True)
        ):
            yield way
