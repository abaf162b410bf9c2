"""Reads an ONNX file into a workload, and into the weights of its network."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from ....kernels.problems import ModelFile, Network, Shape
from ...base.errors import InputError, ModelChanged
from ..network_file import MAX_LAYERS
from ..workload import Workload
from .file import check_float32, input_shape, open_model
from .folding import Weights
from .translation import operator_name, translate


def read_model(path: Path, image: Shape | None = None) -> Workload:
    """Reads a model at batch 1. `image` is the size of one input, for a model that leaves it open."""
    try:
        opened = open_model(path)
        check_float32(opened.model)
        shape = input_shape(opened.model, image)
        if image and image != shape[1:]:
            raise ValueError(f"its input is {list(shape[1:])} for each image, not {list(image)}")
        found = translate(opened.model, shape)
        if len(found.layers) > MAX_LAYERS:
            raise ValueError(f"it has more than the limit of {MAX_LAYERS} layers")
        for name, weight in found.weights.items():
            if not np.isfinite(weight).all():
                raise ValueError(
                    f"{name} has NaN or infinity, so no answer could be checked; mend the weights"
                )
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None
    operators = tuple(sorted(Counter(map(operator_name, opened.model.graph.node)).items()))
    file = ModelFile(opened.sha256, operators, found.lacking, path.name)
    network = Network(1, found.input_shape, found.layers, inference=True, model=file)
    return Workload(path.stem, network, ("fw",), path.absolute())


def read_again(network: Network, path: Path) -> Network:
    """Returns a recorded network with the layers that today's translator makes of its file."""
    assert network.model
    try:
        model = open_model(path).model
        found = translate(model, input_shape(model, network.input_shape))
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None
    return replace(network, layers=found.layers, model=replace(network.model, lacking=found.lacking))


def read_weights(network: Network, path: Path) -> Weights:
    """Returns a network's weights. Raises ModelChanged unless the file is the network's own."""
    assert network.model
    try:
        opened = open_model(path)
    except ValueError as error:
        raise ModelChanged(f"{path} changed during the run: {error}") from None
    if opened.sha256 != network.model.sha256:
        raise ModelChanged(f"{path} changed during the run, so it is no longer the model that was planned")
    if not network.layers:
        return {}
    found = translate(opened.model, input_shape(opened.model, network.input_shape))
    if found.layers != network.layers:
        raise ModelChanged(
            f"benchbook changed during the run, and reads {path} into other layers than planned"
        )
    return found.weights
