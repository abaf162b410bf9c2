"""What the release 386b199 stored still opens whole, and its snapshots still run beside today's code."""

import json
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from benchbook.workflow import load_results
from benchbook.workflow.analysis import stopping
from benchbook.workflow.analysis.comparison import outputs_agree
from benchbook.workflow.analysis.verdict import EXIT_STATUS
from benchbook.workflow.engines import registry
from benchbook.workflow.engines.catalogue import BUILT_IN
from benchbook.workflow.exchange.bundle import read_bundle
from benchbook.workflow.grid.run import Run
from benchbook.workflow.records.store import Store
from benchbook.workflow.replay import requests
from benchbook.workflow.report.frames import read_summary
from running import CHECKOUT, benchbook, measure, stored

RELEASE = CHECKOUT / "tests/fixtures/release-386b199"
with zipfile.ZipFile(RELEASE / "bundle.zip") as archive:
    FILES = [json.loads(archive.read(name)) for name in archive.namelist() if name.startswith("records/")]
MEASURED = {
    f"{each['cell']['engine']['name']} {each['cell']['workload']}": each["id"]
    for each in FILES
    if each["status"] == "ok"
}


@pytest.fixture(autouse=True)
def released_folder():
    for name in ("grid.yaml", "mine.py", "helper.py", "tiny.onnx"):
        shutil.copy(RELEASE / name, name)
    read_bundle(RELEASE / "bundle.zip").merge_into(Store())


def includes(new, old):
    """Says whether `new` has every value of `old`. It may have gained keys."""
    if isinstance(old, dict):
        return all(key in new and includes(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(includes, new, old))
    return new == old


def test_every_record_opens_with_all_its_values():
    opened = {record.id: record.model_dump(mode="json") for record in stored()}
    assert len(opened) == len(FILES) == 25
    assert [each["id"] for each in FILES if not includes(opened[each["id"]], each)] == []


def test_the_table_has_the_same_rows():
    released = read_summary(RELEASE / "records.csv")
    pd.testing.assert_frame_equal(load_results(records=True)[released.columns], released)


def test_the_grid_names_the_same_cells():
    cells = [task.cell for job in Run([Path("grid.yaml")], {}, None).plan.jobs.values() for task in job.tasks]
    assert {(cell.workload, cell.point) for cell in cells} == {
        (record.cell.workload, record.cell.point) for record in stored()
    }


@pytest.mark.parametrize("cell", MEASURED)
def test_each_snapshot_runs_paired_with_todays_code(cell, monkeypatch):
    monkeypatch.setattr(stopping, "PAIRED_LOOKS", (1,))  # Further pairs would only sharpen the verdict.
    options = requests.Options(paired=True, trust=True, budget_s=0)
    (comparison,) = requests.replay(Store(), [MEASURED[cell]], None, options)
    released, old, new = comparison.old, comparison.baseline, comparison.new
    assert [(each.log or each.status, each.checked) for each in (old, new)] == [("ok", True)] * 2
    assert old.cell.engine.code_hash == released.cell.engine.code_hash != new.cell.engine.code_hash
    assert old.cell.problem == new.cell.problem == released.cell.problem
    assert outputs_agree(released, old) and outputs_agree(released, new)


def test_the_command_gives_a_verdict_on_a_users_engine():
    record_id = MEASURED["mine gemm-m96-n80-k64"]
    done = benchbook("replay", record_id, "--paired", "--trust", "--budget", 1, "--json", status=None)
    verdict = json.loads(done.stdout)["verdict"]
    assert verdict in ("same", "faster", "slower", "inconclusive") and done.returncode == EXIT_STATUS[verdict]


def test_a_better_translator_does_not_fail_an_old_record():
    """The record is as an older translator would have left it, with a layer that today's folds away."""
    (record,) = (each for each in stored() if each.id == MEASURED["onnxruntime-cpu tiny"])
    network, last = record.cell.problem, record.cell.problem.layers[-1]
    copy = type(last)("copy", "sum", (last.name,), last.out_shape, last.out_shape)
    cell = record.cell.changed(problem=replace(network, layers=(*network.layers, copy)))
    older = Store().add(record.changed(cell=cell))
    done = benchbook("replay", older.id, "--budget", 1, "--json", status=EXIT_STATUS["other-machine"])
    assert "into other layers" in done.stderr and json.loads(done.stdout)["cells"][0]["outputs_agree"]
    assert stored()[-1].checked and stored()[-1].cell.problem == network


def test_an_engine_that_runs_the_file_itself_needs_none_of_its_layers(monkeypatch):
    """So a translator that gains a layer takes no model away from ONNX Runtime, or from its snapshots."""
    network = next(each for each in stored() if each.id == MEASURED["onnxruntime-cpu tiny"]).cell.problem
    monkeypatch.setitem(BUILT_IN, "onnxruntime-cpu", replace(BUILT_IN["onnxruntime-cpu"], layers=()))
    source = registry.built_in("onnxruntime-cpu")
    assert source.obstacle_to(network) is None
    assert "no layer" in source.obstacle_to(replace(network, model=None))
    (record,) = measure(networks=["tiny.onnx"], operators=None, engines=["onnxruntime-cpu"], batch_sizes=2)
    assert (record.log or record.status, record.cell.engine.code_hash) == ("ok", source.snapshot.hash)
