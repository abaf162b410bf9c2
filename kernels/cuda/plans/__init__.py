"""Turns problems into lists of kernel launches. Nothing here needs a GPU, device memory or numba."""

from collections.abc import Sequence

from ...problems import Pass, Problem
from . import operators
from .network import network
from .plan import Plan
from .planner import Planner

__all__ = ["Plan", "Planner", "plan_problem"]


def plan_problem(planner: Planner, problem: Problem, passes: Sequence[Pass]) -> Plan:
    """Returns the plan for these passes of a problem.

    A plain `Planner(device)` takes the most promising candidate at each choice, with no trial. Raises
    TooLarge if a launch exceeds the device's limits or 32-bit indexing, and ValueError for an operator or a
    layer that has no CUDA kernels.
    """
    if problem.op == "network":
        plan = network(planner, problem, passes)
    elif problem.op == "conv":
        plan = operators.conv(planner, problem, passes)
    elif problem.op == "gemm":
        plan = operators.gemm(planner, problem)
    elif problem.op == "gemm_bin":
        plan = operators.gemm_bin(planner, problem)
    elif problem.op == "reduce":
        plan = operators.reduce(planner, problem)
    elif problem.op == "softmax":
        plan = operators.softmax(problem)
    elif problem.op == "layer_norm":
        plan = operators.layer_norm(problem)
    elif problem.op == "attention":
        plan = operators.attention(problem, problem.seq)
    else:
        raise ValueError(f"there are no CUDA kernels for the operator {problem.op!r}")
    for launch in plan.launches:
        launch.check(planner.device)
    return plan
