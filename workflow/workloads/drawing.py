"""Seeded values for the inputs of a network or a model."""

from ...kernels import lazy_numpy as np
from ...kernels.lazy_numpy import Array
from ...kernels.problems import ModelInput, Network, Shape
from .interface import Inputs
from .streams import Streams

DISTINCT_ROWS = 8  # A larger batch repeats this many rows. Engines do the full work; the reference need not.


def drawn_inputs(network: Network, streams: Streams, distinct: int = DISTINCT_ROWS) -> Inputs:
    inputs, sources = {}, row_sources(network.batch, streams.seed, distinct)
    for each in network.inputs:
        shape = each.sizes(min(network.batch, distinct), network.sequence)
        number = each.size(each.number, network.batch, network.sequence)
        values = np.array(
            np.broadcast_to(_values(each, shape, number, streams), shape), each.dtype, order="C"
        )
        inputs[each.name] = (
            values.take(sources, each.shape.index("batch")) if "batch" in each.shape else values
        )
    return inputs


def row_sources(batch: int, seed: int, distinct: int = DISTINCT_ROWS) -> Array:
    """Says which distinct row stands at each place of a batch. The distinct ones come first."""
    sources = Streams(seed)("sources").integers(0, distinct, batch, np.intp)
    sources[:distinct] = np.arange(min(batch, distinct))
    return sources


def _values(described: ModelInput, shape: Shape, number: int, streams: Streams) -> Array:
    """Returns an array that broadcasts to the shape."""
    rng = streams(described.name)
    match described.values:
        case "normal":
            return streams.normal(described.name, shape)
        case "positive":
            return rng.uniform(0.5, 1.5, shape)
        case "indices":
            return rng.integers(0, number, shape)
        case "constant":
            return np.array(number)
        case "lengths":  # The first is the longest, since models often pad to the largest length.
            lengths = rng.integers((number + 1) // 2, number + 1, shape)
            lengths.flat[:1] = number
            return lengths
    axes = [axis for axis, size in enumerate(described.shape) if size != "batch"]
    if not axes:  # Each row has a single position, which is not masked.
        return np.array(number if described.values == "positions" else 1)
    along = max(axes, key=lambda axis: (isinstance(described.shape[axis], str), axis))
    size = shape[along]
    places = np.arange(size).reshape(-1, *[1] * (len(shape) - 1 - along))
    if described.values == "positions":
        return number + places
    # Each row keeps at least half of its positions and loses at least one, so that an ignored mask shows.
    rows = [shape[axis] if axis not in axes else 1 for axis in range(len(shape))]
    kept = rng.integers((size + 1) // 2, max(size, 2), rows)
    # A decoder's past is padded at its start, since the new token comes last and must be seen.
    return np.asarray(places >= size - kept if described.values == "past mask" else places < kept)
