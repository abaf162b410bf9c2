"""Problems that many tests share."""

from dataclasses import replace
from pathlib import Path

from benchbook.workflow.workloads import catalogue
from benchbook.workflow.workloads.network_file import read_network

EVERY_LAYER = Path(__file__).with_name("every_layer.yaml")
SMALL_NETWORK = Path(__file__).with_name("small_network.yaml")
EVERY_INFERENCE_LAYER = Path(__file__).with_name("every_inference_layer.yaml")


def every_layer(batch):
    return replace(read_network(EVERY_LAYER).problem, batch=batch)


def every_inference_layer(batch):
    return replace(read_network(EVERY_INFERENCE_LAYER).problem, batch=batch)


def builtin(name, batch):
    return catalogue.network(name).at_batch(batch).problem


def suite(name):
    return [workload.problem for workload in catalogue.suite(name)]
