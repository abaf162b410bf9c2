"""Checks a problem that came in a record. Kernels trust its shapes, and anyone may have written it."""

from ...kernels.problems import Layer, Network, Pass, Problem
from .layers import KEYS, Graph, LayerEntry


def check_problem(problem: Problem, passes: tuple[Pass, ...]) -> None:
    """Raises ValueError for one that no grid could have made."""
    if problem.op == "network":
        sizes, fits = [problem.batch, *problem.input_shape], passes == ("fw", "fwbw") and _infers(problem)
    elif problem.op == "conv":
        sizes, fits = [*problem.x_shape, problem.k], True
    elif problem.op == "reduce":
        sizes, fits = list(problem.shape), passes == ("fw",) and 0 <= problem.axis < len(problem.shape) <= 16
    else:
        sizes, fits = [problem.m, problem.n, problem.k], passes == ("fw",)
    if not (fits and all(1 <= size < 2**53 for size in sizes)):
        raise ValueError(f"its {problem.op} has sizes or passes that do not fit together")


def _infers(network: Network) -> bool:
    """Whether shape inference gives the same layers again."""
    if not network.layers or len(network.input_shape) not in (1, 3):
        return False
    graph = Graph(network.input_shape)
    for layer in network.layers:
        graph.add(_entry(layer))
    return tuple(graph.layers) == network.layers and not graph.unused() and graph.ends_in_classes()


def _entry(layer: Layer) -> LayerEntry:
    fields = vars(layer) | vars(layer.window) | {"out": next(iter(layer.out_shape), 0)}
    keys = {"op", "name", "inputs"}.union(*KEYS[layer.op])
    return LayerEntry.model_validate({key: fields[key] for key in keys})
