"""Workload files in real runs: the first table, faults that only a process can have, and replay elsewhere."""

import json
import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest
from benchbook.workflow.base.errors import InputError
from benchbook.workflow.cli.init import init
from benchbook.workflow.grid.config import load_grid
from running import benchbook, measure, missing, needs, stored, write_engine
from workload_files import SOFTMAX, module, write_workload

PLAIN = "def work(x):\n    e = np.exp(x - x.max(1, keepdims=True))\n    return e / e.sum(1, keepdims=True)\n"


def measure_files(*workloads, **keys):
    return measure(operators=None, workloads=workloads, **keys)


def test_init_leaves_what_is_there(capsys):
    init()
    Path("fused-norm.py").write_text(f"import numpy as np{SOFTMAX}")
    init("fused-norm")
    assert (
        "kept fused-norm.py" in (said := capsys.readouterr().out)
        and "--configfile config/fused-norm.yaml" in said
    )
    assert load_grid([Path("config/fused-norm.yaml")]).workloads[0].problem.function == "fused_norm"
    assert "def fused_norm(" in Path("fused_norm_mine.py").read_text()
    for name in ("../x", "2x", "class", "select", ""):
        with pytest.raises(InputError):
            init(name)


def test_an_engine_that_lacks_a_type_or_a_param_skips():
    raising = write_engine("raising", "def work(x): raise NotImplementedError('no half')")
    declaring = write_engine("declaring", PLAIN, dtypes=["float32"])
    without = write_engine("without", PLAIN, params={"block": 4})
    found = measure_files(
        write_workload(SOFTMAX), engines=[raising, declaring, without, "numba-cpu"], dtypes="f16"
    )
    assert [(each.status, each.reason) for each in found] == [
        ("skipped", "this engine has no float16 (NotImplementedError: no half)"),
        ("skipped", "this engine has no float16, only float32"),
        ("skipped", "this engine's work does not take block"),
        ("skipped", "only numpy and your own engines run a workload file of NumPy functions"),
    ]


def test_a_hang_a_crash_and_a_lack_of_memory_have_their_line():
    start = "\ndef inputs(rng): return rng.random(9),\ndef reference(x):\n    "
    hangs = write_workload(start + "while True: pass", "hangs.py")
    crashes = write_workload(start + "import ctypes; ctypes.string_at(0)", "crashes.py")
    huge = write_workload(SOFTMAX, "huge.py", rows=10**6, cols=10**6)
    found = measure_files(hangs, crashes, huge, timeout_s=1)
    assert [each.status for each in found] == ["failed", "failed", "skipped"]
    assert found[0].reason.startswith("hangs.py, line 4: still running after 1 s") and found[0].timed_out
    assert found[1].reason.startswith("crashes.py, line 4: the worker was ended by SIGSEGV")
    assert "huge.py, line 3: Unable to allocate 7.28 TiB" in found[2].reason


@needs(find_spec("torch"), "needs the extra torch")
def test_a_module_that_is_too_large_is_skipped_with_its_size():
    entry = write_workload(
        module("return self.fc(x)", "self.fc = nn.Linear(10**6, 10**6)", "[torch.rand(2, 10**6)]")
    )
    (record,) = measure_files(entry, engines="torch-cpu")
    assert record.status == "skipped" and record.reason.startswith("it needs about 16,00")


@needs(find_spec("torch") and find_spec("onnxscript"), "needs the extras torch and onnx")
def test_our_kernels_and_onnx_runtime_run_the_export_of_a_module():
    init = "self.conv, self.norm = nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8)"
    entry = write_workload(module("return self.norm(self.conv(x)).relu()", init, "[torch.rand(2, 3, 9, 9)]"))
    assert [each.checked for each in measure_files(entry, engines=["numba-cpu", "onnxruntime-cpu"])] == [
        True
    ] * 2


def test_a_record_replays_from_its_bundle_alone_but_only_with_trust(tmp_path, monkeypatch):
    Path("helper.py").write_text("AXIS = 1")
    entry = write_workload(SOFTMAX.replace("(1,", "(AXIS,") + "from helper import AXIS", cols=50)
    mine = write_engine("mine", PLAIN.replace("(x):", "(x, *, block):"), params={"block": 4})
    keys = {"engines": [mine, "numpy"], "dtypes": "float64"}
    records = measure_files(entry, **keys)
    assert not missing(operators=None, workloads=[entry], **keys)
    assert (
        "packed the code of a workload: work.py, helper.py" in benchbook("export", "-o", "../sent.zip").stdout
    )
    shutil.rmtree(Path.cwd())
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path / "empty")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "colleague"))
    benchbook("import", "../sent.zip")
    for record in records:
        refusal = " ".join(benchbook("replay", record.id, status=2).stderr.split())
        assert "the workload file work.py" in refusal and "--trust" in refusal
    assert len(stored()) == 2
    answer = json.loads(benchbook("replay", records[0].id, "--trust", "--json", status=None).stdout)
    new = stored()[-1]
    assert new.id in str(answer) and new.checked and new.cell.point == records[0].cell.point
