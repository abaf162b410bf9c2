"""Problems that many tests share."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from benchbook.kernels.problems import DATA, Layer, Network
from benchbook.workflow.workloads import catalogue
from benchbook.workflow.workloads.network_file import read_network

EVERY_LAYER = Path(__file__).with_name("every_layer.yaml")
SMALL_NETWORK = Path(__file__).with_name("small_network.yaml")
EVERY_INFERENCE_LAYER = Path(__file__).with_name("every_inference_layer.yaml")
EVERY_SEQUENCE_LAYER = Path(__file__).with_name("every_sequence_layer.yaml")
ACTIVATIONS = ("gelu", "gelu_tanh", "silu", "tanh")


def every_layer(batch):
    return replace(read_network(EVERY_LAYER).problem, batch=batch)


def every_inference_layer(batch):
    return replace(read_network(EVERY_INFERENCE_LAYER).problem, batch=batch)


def every_sequence_layer(batch, sequence):
    return read_network(EVERY_SEQUENCE_LAYER).at_batch(batch).at_sequences([sequence])[0].problem


def activation(op):
    """Returns a network of that one layer, and inputs from the tiny to the huge."""
    sizes = np.concatenate([np.linspace(0, 12, 3000), np.geomspace(1e-30, 1e38, 300)])
    data = np.concatenate([sizes, -sizes]).astype(np.float32)
    layer = Layer("only", op, (DATA,), data.shape, data.shape)
    return Network(1, data.shape, (layer,), inference=True), {DATA: data[None]}


def builtin(name, batch):
    return catalogue.network(name).at_batch(batch).problem


def suite(name):
    return [workload.problem for workload in catalogue.suite(name)]
