"""Finds the definition of any problem."""

from pathlib import Path
from typing import Any

from ...kernels.problems import DType, Problem, UserProblem
from .files.definition import UserDefinition
from .interface import Definition
from .network import NetworkDefinition
from .onnx.definition import ModelDefinition
from .operators import operator
from .translated import TranslatedDefinition


def definition_of(problem: Problem, model: Path | None = None, dtype: DType = "float32") -> Definition[Any]:
    if problem.op == "network" and problem.model and not problem.layers:
        return ModelDefinition(problem, model, dtype)
    if problem.op == "network" and problem.model and problem.outputs:
        return TranslatedDefinition(problem, model, dtype)
    if problem.op == "network":
        return NetworkDefinition(problem, model, dtype)
    if isinstance(problem, UserProblem):
        return UserDefinition(problem, model, dtype)
    return operator(problem.op)(problem, None, dtype)
