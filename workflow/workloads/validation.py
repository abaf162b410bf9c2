"""Checks a problem that came in a record. Kernels trust its shapes, and anyone may have written it."""

import re

from ...kernels.problems import Layer, Network, Pass, Problem
from .layers import KEYS, Graph, LayerEntry
from .workload import passes_of


def check_problem(problem: Problem, passes: tuple[Pass, ...]) -> None:
    """Raises ValueError for one that no grid could have made."""
    if problem.op == "network":
        sizes = [problem.batch, *problem.input_shape]
        fits = passes in (("fw",), passes_of(problem)) and _infers(problem)
    elif problem.op == "conv":
        sizes, fits = [*problem.x_shape, problem.k], not any(problem.window.extra_pad)
    elif problem.op == "reduce":
        sizes, fits = list(problem.shape), passes == ("fw",) and 0 <= problem.axis < len(problem.shape) <= 16
    else:
        sizes, fits = [problem.m, problem.n, problem.k], passes == ("fw",)
    if not (fits and all(1 <= size < 2**53 for size in sizes)):
        raise ValueError(f"its {problem.op} has sizes or passes that do not fit together")


def _infers(network: Network) -> bool:
    """Whether shape inference gives the same layers again."""
    if network.model and not (network.inference and re.fullmatch("[0-9a-f]{64}", network.model.sha256)):
        return False
    if network.model and network.model.lacking:
        return not network.layers
    if not network.layers or len(network.input_shape) not in (1, 3):
        return False
    graph = Graph(network.input_shape, network.inference)
    for layer in network.layers:
        graph.add(_entry(layer))
    return tuple(graph.layers) == network.layers and not graph.unused() and graph.ends_in_classes()


def _entry(layer: Layer) -> LayerEntry:
    fields = (
        vars(layer) | vars(layer.window) | {"out": next(iter(layer.out_shape), 0), "shape": layer.out_shape}
    )
    keys = {"op", "name", *(["inputs"] if layer.inputs else [])}.union(*KEYS[layer.op])
    return LayerEntry.model_validate({key: fields[key] for key in keys})
