"""The ONNX package's own node tests, on the reference and on each engine."""

import importlib
from importlib.util import find_spec

import numpy as np
import pytest
from benchbook.kernels import reference
from benchbook.workflow.workloads.definitions import definition_of
from models import run_engine
from node_cases import COVERED, failures, published
from running import needs


def test_every_operator_has_cases():
    assert {case.model.graph.node[0].op_type for case in published().values()} >= COVERED - {"Swish"}


def test_the_reference_passes_and_each_network_would_be_accepted_in_a_record():
    def compute(case):
        assert definition_of(case.network).is_sound(("fw",))
        return reference.logits(case.network, case.inputs)

    assert not failures(compute)


@pytest.mark.parametrize("adapter", ["numba_cpu", "onnxruntime_cpu"])
def test_an_engine_passes(adapter):
    engine = importlib.import_module(f"benchbook.workflow.engines.{adapter}")
    assert not failures(lambda case: run_engine(engine, case.network, case.inputs))


@needs(find_spec("torch"), "needs the extra torch")
@pytest.mark.parametrize("fused", [False, True])
def test_pytorch_passes(fused):
    import torch
    from benchbook.workflow.engines.torch_fixed import FusedModel
    from benchbook.workflow.engines.torch_model import NetworkModel

    def compute(case):
        model = (FusedModel if fused else NetworkModel)(
            case.network, torch.device("cpu"), torch.channels_last, torch.float32
        )
        model.load({name: np.array(array) for name, array in case.inputs.items()})
        model.step("fw")()
        return model.read("logits").numpy()

    assert not failures(compute)
