"""A network's seeded inputs, and the right answers for them."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from math import prod, sqrt

from ...kernels import lazy_numpy as np
from ...kernels import reference
from ...kernels.layers import LAYER_TYPES
from ...kernels.lazy_numpy import Array
from ...kernels.problems import DATA, Layer, Network, Shape
from ...kernels.reference.network import log_shares
from .answers import FEW, FOLD, FRAGILE_LIMIT, GRADIENT_LIMIT, Expected, fold, logarithms
from .drawing import DISTINCT_ROWS, drawn_inputs, row_sources
from .dtypes import NumberType, widened
from .interface import Inputs
from .limits import in_type, rms
from .streams import Streams

STEP_SIZE = 1e-8
# The timed step barely moves a float32 weight. After a step of this size, the weights show their gradients.
CHECK_STEP = 2.0**20
_FULL_GRADIENT = 1 << 16  # A gradient with more elements is checked folded.


def network_inputs(network: Network, streams: Streams, weights: Inputs | None = None) -> Inputs:
    """A network from a model file takes its parameters from `weights`."""
    inputs = drawn_inputs(network, streams)
    if not network.inference:
        sources, distinct = row_sources(network.batch, streams.seed), min(network.batch, DISTINCT_ROWS)
        inputs["labels"] = streams("labels").integers(0, network.classes, distinct, np.int32)[sources]
        inputs["step_size"] = np.array(STEP_SIZE, np.float32)
    if network.model:
        assert weights is not None, "a model's weights are never made up"
        return inputs | weights
    for layer in network.layers:
        for name, shape in layer.parameters.items():
            inputs[name] = streams.uniform(name, shape, _spread(layer, name, shape))
    return inputs


def _spread(layer: Layer, name: str, shape: Shape) -> float:
    """Weights keep the activations' scale from layer to layer, far from subnormals and overflow."""
    if name.endswith(".bias"):
        return 0.05
    return (
        sqrt((2 if layer.bounds[0] == 0 else 1) / prod(shape[1:]))
        if layer.macs or layer.op == "scale"
        else 1.0
    )


def forward_answers(network: Network, streams: Streams, weights: Inputs | None) -> Iterator[Expected]:
    if not network.layers:  # The model has an operator that the reference lacks.
        return
    if not network.inference:
        yield from islice(training_answers(network, streams), 2)
        return
    shape, sources = (network.batch, network.classes), row_sources(network.batch, streams.seed)
    # A model's outputs may have any scale. Where there are too few to show it, more images do.
    images = DISTINCT_ROWS if prod(shape) < FEW else min(network.batch, DISTINCT_ROWS)
    distinct = replace(network, batch=images)
    logits = reference.logits(distinct, network_inputs(distinct, streams, weights))
    if not np.all(np.abs(logits) <= np.finfo(np.float32).max):
        raise ValueError("the network's output overflows float32")
    if LAYER_TYPES[network.layers[-1].op].gives_shares:
        values = logarithms(logits)
        yield Expected("logits", shape, values[sources], typical=max(1.0, values.std()), is_logarithmic=True)
    else:
        yield Expected("logits", shape, logits[sources], typical=sqrt(np.square(logits).mean()))


def typed_answers(
    network: Network, streams: Streams, weights: Inputs | None, dtype: NumberType
) -> Iterator[Expected]:
    """Yields the outputs of `fw` in another type than float32. The baseline rounds each layer's output."""
    sources = row_sources(network.batch, streams.seed)
    distinct = replace(network, batch=min(network.batch, DISTINCT_ROWS))
    drawn = network_inputs(distinct, streams, weights)

    def rounded(values: Array) -> Array:
        return widened(dtype.rounded(values), "float32" if dtype.is_narrow else "float64")

    operands = {name: rounded(each) for name, each in drawn.items()}
    logits = reference.logits(distinct, operands if dtype.name == dtype.stored_as else drawn)[sources]
    baseline = reference.logits(distinct, operands, rounded)[sources] if dtype.is_narrow else logits
    right = in_type(Expected("logits", logits.shape, logits, typical=rms(logits)), dtype, baseline)
    yield right
    if not network.inference:
        loss = -log_shares(logits)[np.arange(network.batch), drawn["labels"][sources]].mean()
        # One number's rounding error may be near zero by chance. It moves by as much as the logits do.
        moved = np.asarray(loss + max(rms(baseline - logits), dtype.unit * loss))
        yield in_type(Expected("loss", (), np.asarray(loss), typical=1.0), dtype, moved)


def training_answers(network: Network, streams: Streams) -> Iterator[Expected]:
    """Yields the logits, the loss, the input's gradient, and each parameter after one step of CHECK_STEP."""
    sources = row_sources(network.batch, streams.seed)
    copies = np.bincount(sources)
    distinct = replace(network, batch=min(network.batch, DISTINCT_ROWS))
    inputs = network_inputs(distinct, streams)
    evaluation = reference.Evaluation(distinct, inputs, copies / network.batch)
    yield Expected("logits", (network.batch, network.classes), evaluation.logits[sources], typical=1.0)
    yield Expected("loss", (), np.array(evaluation.loss), typical=1.0)
    for name, factors in evaluation.factored_gradients():
        left, right = factors.left, factors.right
        limit = FRAGILE_LIMIT if name in evaluation.fragile else GRADIENT_LIMIT
        if name == DATA:
            left = (left.T / copies).T[sources]
        shape = left.shape if right is None else (len(left), right.shape[1])
        axis = 0 if prod(shape) > _FULL_GRADIENT and len(shape) > 1 and shape[0] >= FOLD else None
        values = fold(left, axis) if right is None else fold(left, axis) @ right
        if name != DATA:
            values = fold(inputs[name], axis) - CHECK_STEP * values
        yield Expected("ddata" if name == DATA else name, shape, values, axis, "gradient", limit)
