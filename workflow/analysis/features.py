"""What a prediction knows about a workload: its sizes, its kind, and how the proxy fared on it."""

from dataclasses import dataclass
from math import prod

from ...kernels.problems import Problem
from ..workloads.costs import forward_bytes, forward_flops, parameter_count
from .setups import Measurement


@dataclass(frozen=True)
class Features:
    sizes: dict[str, float]  # above 0. They are compared by their logarithms, and have a range.
    rates: dict[str, float]  # the same, but they follow from the sizes, so their range is not checked
    kinds: frozenset[str]


def features_of(measurement: Measurement) -> Features:
    """The rates tell what bound the proxy: arithmetic, memory, or, if both are low, a fixed cost."""
    problem, seconds = measurement.record.cell.problem, measurement.seconds
    sizes, rates = {"the proxy's time": seconds}, {}
    kinds = {f"the operator {problem.op}", f"the pass {measurement.name}"}
    if problem.op != "other":
        shape, flags = _shape(problem)
        sizes |= {name: size for name, size in shape.items() if size}
        kinds |= {name for name, is_set in flags.items() if is_set}
        if flops := forward_flops(problem):
            rates = {"flops": flops / seconds, "bytes": forward_bytes(problem) / seconds}
    return Features(sizes, rates, frozenset(kinds))


def _shape(problem: Problem) -> tuple[dict[str, int], dict[str, bool]]:
    if problem.op == "network":
        sizes = {"the batch size": problem.batch, "the number of parameters": parameter_count(problem)}
        return sizes | {"the number of layers": len(problem.layers)}, {}
    if problem.op == "reduce":
        names = ("the outer size", "the reduced size", "the inner size")
        return dict(zip(names, problem.extents, strict=True)), {f"the function {problem.fn}": True}
    if problem.op == "conv":
        window = problem.window
        return {
            "the batch size": problem.n,
            "the number of channels": problem.c,
            "the number of filters": problem.k,
            "the output's area": prod(problem.y_shape[2:]),
            "the filter's area": prod(window.kernel),
            "the stride": max(window.stride),
            "the dilation": max(window.dilation),
            "the number of groups": problem.groups,
        }, {}
    flags = {"trans_a": problem.trans_a, "trans_b": problem.trans_b} if problem.op == "gemm" else {}
    return {"m": problem.m, "n": problem.n, "k": problem.k}, flags
