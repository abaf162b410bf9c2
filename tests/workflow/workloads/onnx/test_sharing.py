"""A model's way through a run, a record, a bundle and a replay."""

import hashlib
import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from benchbook.workflow.analysis.rows import row
from benchbook.workflow.base import archives
from benchbook.workflow.base.errors import BenchbookError, InputError
from benchbook.workflow.cli import steps
from benchbook.workflow.exchange.bundle import read_bundle
from benchbook.workflow.records.store import Store
from models import classifier, make_model, node, saved, weights
from running import LOG, benchbook, frozen, measure, missing, planned, stored

ORT = {"operators": None, "engines": ["onnxruntime-cpu"], "batch_sizes": [3]}
BRIEFLY = ("--budget", 1, "--json")


def test_a_model_travels_only_when_asked_to_and_replays_from_its_bundle(tmp_path, monkeypatch):
    Path("kept/far/away").mkdir(parents=True)
    external = {"save_as_external_data": True, "location": "mine.data", "size_threshold": 64}
    path = saved(classifier(), Path("kept/far/away/mine.onnx"), **external)
    (record,) = measure(networks=[str(path)], **ORT)
    assert (record.log or record.status, record.checked) == ("ok", True)
    model = record.cell.problem.model
    assert (
        model.sha256 == hashlib.sha256(path.read_bytes() + path.with_suffix(".data").read_bytes()).hexdigest()
    )
    assert [layer.op for layer in record.cell.problem.layers] == ["conv", "avgpool", "fc"]
    assert "far/away" not in Store().path(record.id).read_text()

    assert "left out the model mine.onnx" in benchbook("export", "-o", tmp_path / "bare.zip").stdout
    benchbook("export", "--with-models", "-o", tmp_path / "whole.zip")
    assert not any("models" in name for name in zipfile.ZipFile(tmp_path / "bare.zip").namelist())

    (tmp_path / "theirs").mkdir()
    monkeypatch.chdir(tmp_path / "theirs")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "their config"))
    read_bundle(tmp_path / "bare.zip").merge_into(Store())
    saved(classifier(classes=6), "mine.onnx")
    error = benchbook("replay", record.id, status=2).stderr
    assert f"needs the model file mine.onnx (SHA-256 {model.sha256})" in error and "other content" in error
    assert len(stored()) == 1

    done = benchbook("replay", "--baseline", tmp_path / "whole.zip", *BRIEFLY, status=6)
    assert json.loads(done.stdout)["verdict"] == "other-machine"
    again = stored()[-1]
    assert again.checked and again.repetitions[0].projections == record.repetitions[0].projections

    files = archives.unpack(tmp_path / "whole.zip", 1 << 30)
    files[f"models/{model.sha256}/mine.data"] += b"\0"
    Path("edited.zip").write_bytes(archives.pack(files))
    with pytest.raises(InputError, match="does not match its hash"):
        read_bundle(Path("edited.zip"))


def test_an_operator_that_we_lack_runs_checked_on_onnx_runtime_and_is_named_elsewhere():
    saved(classifier(activation="Erf"), "odd.onnx")
    theirs, ours = measure(networks=["odd.onnx"], **ORT | {"engines": ["onnxruntime-cpu", "numba-cpu"]})
    assert (theirs.log or theirs.status, ours.status) == ("ok", "skipped")
    assert "no layer for Erf" in ours.reason
    found = row(theirs)
    assert found["checked"] is True and found["fw_mean_s"] > 0 and found["gflops"] is None
    shown = benchbook("show", theirs.id).stdout
    assert "5 ONNX nodes" in shown and "1 Erf" in shown


def test_a_model_is_known_by_its_content_and_not_by_its_name():
    def ids(*files):
        return [cell.workload_id for cell in missing(networks=list(files), **ORT)]

    shutil.copy(saved(classifier(), "a.onnx"), "b.onnx")
    retrained = classifier()
    retrained.graph.initializer[0].raw_data = bytes(len(retrained.graph.initializer[0].raw_data))
    saved(retrained, "c.onnx")
    assert ids("a.onnx") == ids("b.onnx") != ids("c.onnx")


def test_a_model_that_changes_during_the_run_leaves_no_record():
    saved(classifier(), "mine.onnx")
    run = frozen(networks=["mine.onnx"], **ORT)
    saved(classifier(classes=6), "mine.onnx")
    with pytest.raises(BenchbookError, match=r"mine\.onnx changed during the run"):
        steps.measure(run.folder, LOG, next(iter(run.plan.jobs)))
    assert not stored()


def test_a_peer_with_only_fw_shares_the_job_of_an_engine_that_trains():
    grid = ORT | {"networks": ["mlp", "resnet18"], "engines": ["numba-cpu", "onnxruntime-cpu"]}

    def passes(**keys):
        return [[task.cell.passes for task in job.tasks] for job in planned(**grid | keys).plan.jobs.values()]

    assert passes() == [[("fw", "fwbw"), ("fw",)], [("fw",), ("fw",)]]
    assert passes(passes="fw") == [[("fw",), ("fw",)]] * 2
    with pytest.raises(InputError, match=r"passes are \[fw\] or \[fw, fwbw\]"):
        passes(passes="fwbw")


def test_a_model_whose_bias_drowns_its_input_gets_a_warning():
    nodes = [node("Mul", ["x", "k"], ["a"]), node("Add", ["a", "b"], ["y"])]
    for name, gain in (("sound", 1e-2), ("faint", 1e-7)):
        saved(make_model(nodes, (1, 9), weights(b=9) | {"k": np.float32(gain)}), f"{name}.onnx")
    records = measure(networks=["sound.onnx", "faint.onnx"], **ORT)
    assert [(each.status, "weak check" in str(each.warnings)) for each in records] == [
        ("ok", False),
        ("ok", True),
    ]
