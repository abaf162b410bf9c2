"""Networks with only the fw pass: on the peers, on recorded code, and under the harness's checks."""

import json
import sys
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import get_args

import pytest
from benchbook.kernels.problems import LayerOp
from benchbook.workflow.engines import registry, snapshot
from benchbook.workflow.engines.interface import Setup
from benchbook.workflow.measure.checks import WrongAnswer
from making import make_cell
from networks import every_inference_layer, every_layer, every_sequence_layer
from running import measure, needs, repeat_here
from threadpoolctl import threadpool_limits

needs_torch = needs(find_spec("torch"), "needs the extra torch")
needs_onnx = needs(find_spec("onnxruntime"), "needs the extra onnx")


def repetition(network, prepare):
    with threadpool_limits(1):
        return repeat_here(make_cell(problem=network, threads=1), prepare)


@needs_onnx
@pytest.mark.parametrize("network", [every_layer(11), every_inference_layer(11)], ids=["loss", "inference"])
def test_onnx_runtime_is_right(network):
    from benchbook.workflow.engines import onnxruntime_cpu

    done = repetition(network, lambda: onnxruntime_cpu.prepare(network, Setup(1, ("fw",))))
    assert done.projections.keys() == ({"logits"} if network.inference else {"logits", "loss"})


@needs_onnx
def test_an_engine_that_keeps_its_first_packed_weights_fails():
    from benchbook.workflow.engines import onnxruntime_cpu

    network = every_inference_layer(1)
    program = onnxruntime_cpu.prepare(network, Setup(1, ("fw",)))
    load, loaded = program.load, []

    def load_weights_once(inputs):
        load({"data": inputs["data"]} if loaded else inputs)
        loaded.append(True)

    program.load = load_weights_once
    with pytest.raises(WrongAnswer, match="on new inputs, logits"):
        repetition(network, lambda: program)


@needs_torch
@pytest.mark.parametrize(
    ("network", "way"),
    [(every_inference_layer(3), way) for way in ("contiguous", "channels_last", "fused")]
    + [(every_layer(3), way) for way in ("fused", "frozen")]
    + [(every_sequence_layer(3, 6), way) for way in ("contiguous", "fused", "frozen")],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_pytorch_is_right_in_each_way_that_its_trial_may_pick(network, way, tmp_path):
    from benchbook.workflow.engines import torch_engine

    (tmp_path / "layout").write_text(way)
    done = repetition(network, lambda: torch_engine.prepare(network, Setup(1, ("fw",), scratch=tmp_path)))
    assert way in done.algorithms.values()


@needs_torch
def test_a_way_that_pytorch_refuses_drops_out_of_its_trial():
    from benchbook.workflow.engines import torch_engine

    network = every_inference_layer(1)  # TorchScript's frozen form has no dilated pool
    assert repetition(network, lambda: torch_engine.prepare(network, Setup(1, ("fw",)))).checks


def test_code_from_before_networks_for_inference_skips_them(monkeypatch):
    today = registry.built_in("numpy").snapshot
    manifest = json.loads(today.files[snapshot.MANIFEST]) | {"interface": 1, "adapter": "numpy_engine"}
    problems = {"engine/kernels/problems.py": b"from benchbook.kernels.problems import *"}
    old = replace(today, files={**today.files, **problems, snapshot.MANIFEST: json.dumps(manifest).encode()})
    monkeypatch.setattr(snapshot, "_PACKAGE", "older_snapshot")
    monkeypatch.setitem(sys.modules, "older_snapshot", None)
    imported = snapshot.import_snapshot(old.unpack())
    with pytest.raises(imported.unsupported, match="older than networks for inference"):
        imported.prepare(every_inference_layer(1), Setup(1, ("fw",)))


@needs_onnx
@pytest.mark.parametrize("engine", ["onnxruntime_cpu", "openvino_cpu"])
@pytest.mark.parametrize("sequence", [1, 6])
def test_the_runtimes_are_right_on_every_layer_of_a_transformer(engine, sequence):
    from models import adapter

    network, prepare = every_sequence_layer(11, sequence), adapter(engine).prepare
    assert repetition(network, lambda: prepare(network, Setup(1, ("fw",)))).checks


@needs_onnx
@needs_torch
@pytest.mark.parametrize("engine", ["numba-cpu", "torch-cpu", "onnxruntime-cpu"])
def test_a_query_from_which_a_computed_mask_hides_every_key_gives_zeros(engine):
    Path("net.yaml").write_text("""
        input: [9, 4]
        inference: true
        layers:
          - {op: slice, start: [0, 0], shape: [9, 1]}
          - {op: sum, inputs: [slice1], relu: true}
          - {name: mask, op: reshape, shape: [9]}
          - {op: attention, inputs: [data, data, data, mask], heads: 2, causal: true}
    """)
    (record,) = measure(networks=["net.yaml"], batch_sizes=[8], engines=[engine], operators=None)
    assert (record.reason or record.status, record.checked) == ("ok", True)


def test_code_from_before_transformers_skips_them():
    manifest = {"interface": 5, "layers": get_args(LayerOp)}
    with pytest.raises(LookupError, match="older than transformers"):
        snapshot.Imported(None, manifest, LookupError).prepare(every_sequence_layer(1, 3), Setup(1, ("fw",)))


def test_a_snapshot_skips_a_layer_that_its_manifest_does_not_list():
    manifest = {"interface": snapshot.INTERFACE, "layers": [op for op in get_args(LayerOp) if op != "silu"]}
    with pytest.raises(LookupError, match=r"has no layer silu$"):
        snapshot.Imported(None, manifest, LookupError).prepare(every_inference_layer(1), Setup(1, ("fw",)))
