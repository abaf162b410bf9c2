"""Finds the definition of any problem."""

from pathlib import Path
from typing import Any

from ...kernels.problems import Problem
from .interface import Definition
from .network import NetworkDefinition
from .operators import operator


def definition_of(problem: Problem, model: Path | None = None) -> Definition[Any]:
    return NetworkDefinition(problem, model) if problem.op == "network" else operator(problem.op)(problem)
