"""The ONNX package's own node tests, for the operators that we read, as networks."""

import importlib
import pkgutil
import warnings
from dataclasses import dataclass
from functools import cache

import numpy as np
from benchbook.kernels.problems import Network
from models import onnx

# The cases of these two are about their other modes and types.
COVERED = importlib.import_module("benchbook.workflow.workloads.onnx.operators").TRANSLATORS.keys() - {
    "Cast",
    "Pad",
}
_SPATIAL = ("Conv", "AveragePool", "MaxPool", "GlobalAveragePool", "GlobalMaxPool")


@dataclass
class Case:
    name: str
    network: Network
    inputs: dict
    expected: np.ndarray
    tolerances: dict


@cache
def published():
    """Those in float32 and two spatial dimensions, with one output that is not empty, and not in training."""
    registry = importlib.import_module("onnx.backend.test.case.node")
    with warnings.catch_warnings(action="ignore"):
        for module in pkgutil.iter_modules(registry.__path__):  # importing one registers its cases
            if module.name.replace("_", "") in (*map(str.lower, COVERED), "batchnorm"):
                importlib.import_module(f"{registry.__name__}.{module.name}")
    return {case.name: case for case in registry._NodeTestCases if _applies(case)}


def _applies(case):
    (first, *_), outputs = case.data_sets[0]
    op = case.model.graph.node[0].op_type
    return (
        op in COVERED
        and not ("expanded" in case.name or "training" in case.name)
        and len(outputs) == 1
        and all(getattr(each, "dtype", None) == np.float32 and each.size for each in (first, *outputs))
        and (op not in _SPATIAL or first.ndim == 4)
    )


def translated(name):
    """The first input is the data, and the others become weights.

    A case that works along its first axis, or has other weights for each index of it, is one image.
    """
    from benchbook.workflow.workloads.onnx.translation import translate

    case = published()[name]
    (data, *others), (expected,) = case.data_sets[0]
    model = onnx.ModelProto.FromString(case.model.SerializeToString())
    for given, array in zip(model.graph.input[1:], others, strict=True):
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), given.name))
    found, batch = translate(model, data.shape), len(data)
    if found.lacking:
        found, batch = translate(model, data.shape, batched=False), 1
    assert not found.lacking
    network = Network(batch, found.input_shape, found.layers, inference=True)
    inputs = found.weights | {"data": data.reshape(batch, *found.input_shape)}
    tolerances = {"rtol": case.rtol, "atol": case.atol}
    return Case(name, network, inputs, np.reshape(expected, (batch, -1)), tolerances)


def failures(compute):
    """The cases for which `compute(case)` is outside the case's own tolerance."""
    cases = map(translated, published())
    return [case.name for case in cases if not np.allclose(compute(case), case.expected, **case.tolerances)]
