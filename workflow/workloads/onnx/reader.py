"""Reads an ONNX file into a workload, and into the weights of its network."""

from collections import Counter
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
from onnx import ModelProto

from ....kernels.problems import ModelFile, Network, Shape
from ...base.errors import InputError, ModelChanged
from ..network_file import MAX_LAYERS
from ..workload import DEFAULT_SEQUENCE, Workload
from .file import check_float32, open_model
from .folding import Weights
from .sequences.walk import translated
from .signature import input_shape
from .sizes import Given, has_sequence, image_batch, symbolic_shapes
from .translation import inlined, operator_name, translate
from .values import with_values


def read_model(path: Path, image: Given = None, sequence: int = DEFAULT_SEQUENCE) -> Workload:
    """Reads a model at batch 1. `image` has the sizes that the model leaves open, without the batch.

    It is the shape of one image, or else maps the names of inputs to their shapes.
    """
    try:
        opened = open_model(path)
        check_float32(model := opened.model)
        operators = tuple(sorted(Counter(map(operator_name, model.graph.node)).items()))
        file = ModelFile(opened.sha256, operators, name=path.name)
        shape = image_batch(model, image)
        network = _translated(model, file, shape) if shape else _described(model, file, image, sequence)
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None
    at_sequence = cache(partial(_at_sequence, network, path.absolute()))
    return Workload(path.stem, network, ("fw",), path.absolute(), at_sequence=at_sequence)


def _at_sequence(network: Network, path: Path, sequence: int) -> Network:
    """Reads the file again for another length, so that planning need not keep every model in memory."""
    if sequence == network.sequence:
        return network
    return translated(reopen(network, path), replace(network, sequence=sequence))[0]


def _translated(model: ModelProto, file: ModelFile, shape: Shape) -> Network:
    found = translate(model, shape)
    if len(found.layers) > MAX_LAYERS:
        raise ValueError(f"it has more than the limit of {MAX_LAYERS} layers")
    for name, weight in found.weights.items():
        if not np.isfinite(weight).all():
            raise ValueError(f"{name} has NaN or infinity, so no answer could be checked; mend the weights")
    network = Network(1, found.input_shape, found.layers, inference=True, model=file)
    return translated(model, network)[0] if found.lacking else network


def _described(model: ModelProto, file: ModelFile, given: Given, length: int) -> Network:
    """Describes the inputs of a model that takes something other than one batch of images."""
    model = inlined(model)
    inputs = with_values(model, symbolic_shapes(model, given))
    sequence = length if any(has_sequence(each.shape) for each in inputs) else None
    network = Network(1, (), (), inference=True, model=replace(file, inputs=inputs), sequence=sequence)
    return translated(model, network)[0]


def read_again(network: Network, path: Path) -> Network:
    """Returns a recorded network with the layers that today's translators make of its file."""
    assert network.model
    if not network.layers:  # Its engine ran the file itself, and may be too old to know today's layers.
        return network
    try:
        return _with_layers(open_model(path).model, network)[0]
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None


def _with_layers(model: ModelProto, network: Network) -> tuple[Network, Weights]:
    """Translates the model again, with the translator that gave the network its layers."""
    if network.outputs:
        return translated(model, network)
    assert network.model
    found = translate(model, input_shape(model, network.input_shape))
    file = replace(network.model, lacking=found.lacking)
    return replace(network, layers=found.layers, model=file), found.weights


def reopen(network: Network, path: Path) -> ModelProto:
    """Raises ModelChanged unless the file is the network's own."""
    assert network.model
    try:
        opened = open_model(path)
    except ValueError as error:
        raise ModelChanged(f"{path} changed during the run: {error}") from None
    if opened.sha256 != network.model.sha256:
        raise ModelChanged(f"{path} changed during the run, so it is no longer the model that was planned")
    return opened.model


def read_weights(network: Network, path: Path) -> Weights:
    """Returns a network's weights. Raises ModelChanged unless the file is the network's own."""
    model = reopen(network, path)
    if not network.layers:
        return {}
    found, weights = _with_layers(model, network)
    if found.layers != network.layers:
        raise ModelChanged(
            f"benchbook changed during the run, and reads {path} into other layers than planned"
        )
    return weights
