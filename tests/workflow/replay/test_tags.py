"""Tagging runs, comparing tags, and the trust prompt, with real measurements."""

import os
import re
import subprocess
from datetime import timedelta
from pathlib import Path

import pytest
import yaml
from benchbook.workflow.analysis import stopping
from benchbook.workflow.engines.snapshot import Snapshot
from benchbook.workflow.records.annotations import Tag
from benchbook.workflow.records.provenance import origin
from benchbook.workflow.records.store import Store
from logs import invoke
from repositories import commit, git
from running import (
    BIN,
    CHECKOUT,
    TINY,
    benchbook,
    frozen,
    measure,
    missing,
    snakemake,
    stored,
    write_engine,
    write_grid,
)

SLOW_AT_9 = "import time\ndef gemm(a, b):\n    time.sleep(0.03 * (len(a) == 9))\n    return a @ b\n"


def tags():
    return {each.name: each for each in Store().tags(pytest.fail)}


def tagged(name, records):
    Store().annotate(Tag(name=name, origin=origin(), records=[each.id for each in records]))
    return records


def compared(*arguments):
    return invoke("compare", *arguments, "--budget", "0", "--json", status=None).json


@pytest.fixture
def one_look(monkeypatch):
    monkeypatch.setattr(stopping, "PAIRED_LOOKS", (1,))


def test_a_run_tags_the_grids_records_new_or_not():
    (old,) = measure()
    run = "run", "--configfile", write_grid(operators=[TINY | {"m": [8, 9]}])
    for bad in (["--tag", " "], ["--tag=-x"], ["--note", "alone"]):
        assert "tag" in invoke(*run, *bad, status=2).err
    invoke(*run, "--tag", "dry", "--dry-run")
    assert not tags() and len(stored()) == 1
    benchbook(*run, "--tag", "1.10", "--note", "it's $5: yes")
    both = tuple(each.id for each in stored())
    assert both[0] == old.id and (tags()["1.10"].records, tags()["1.10"].note) == (both, "it's $5: yes")
    snakemake("--configfile", write_grid(), "--config", "tag=007")
    snakemake("--configfile", "grid.yaml", "--config", "tag=1.10")  # This finds the tables up to date.
    assert tags()["007"].records == tags()["1.10"].records == (old.id,) and tags()["1.10"].note is None


def test_a_run_that_stops_early_leaves_the_tag_where_it_was():
    (old,) = tagged("before", measure())
    frozen({"tag": "before"}, operators=[TINY | {"m": [8, 9]}]).tag_if_done()
    assert tags()["before"].records == (old.id,)


def test_a_retracted_cell_is_measured_again():
    (old,) = measure()
    invoke("retract", old.id, "--why", "the fan was off")
    assert missing() == [old.cell]
    assert measure()[0].id != old.id


def test_two_tags_pair_only_where_that_can_tell(one_look):
    grid = {"engines": ["numpy", write_engine("mine", "gemm = np.matmul")]}
    _, old = tagged("before", measure(**grid))
    write_engine("mine", "gemm = np.dot")
    _, new = tagged("after", measure(**grid))
    unchanged, edited = compared("before", "after")["cells"]
    assert (unchanged["verdict"], unchanged["turns"], edited["turns"]) == ("same", None, "sample")
    assert [each.cell.engine for each in stored()[3:]] == [old.cell.engine, new.cell.engine]
    assert compared("before", "after", "--stored")["cells"][1]["turns"] is None
    upgraded = new.cell.changed(engine=new.cell.engine.changed(libraries={"numpy": "9"}))
    for record, why in (
        (new.changed(cell=upgraded), "libraries (numpy)"),
        (new.changed(origin="x"), "another machine"),
    ):
        tagged("other", [Store().add(record)])
        answer = compared("before", "other")
        assert why in answer["cells"][0]["notes"][0] and answer["only_old"][0]["engine"] == "numpy"
    assert len(stored()) == 7


def test_each_side_opens_its_own_version_of_a_file_by_a_relative_path(one_look):
    source = "print(open('data/tune.txt').read(), file=open('data/log', 'a'))\ngemm = np.matmul"
    Path("data").mkdir()
    for name in ("old", "new"):
        Path("data/tune.txt").write_text(name)
        tagged(name, measure(engines=[write_engine("mine", source, depends="data/tune.txt")]))
    Path("data/log").write_text("")
    compared("old", "new")
    assert sorted(Path("data/log").read_text().split()) == ["new", "old"]
    assert Path("data/tune.txt").read_text() == "new"


def test_old_code_that_ran_again_neither_stands_for_a_cell_nor_is_its_previous_record():
    (own,) = measure()
    Store().add(own.changed(date=own.date + timedelta(days=1), software=own.software.changed(restored=True)))
    assert measure() == [own]
    assert frozen({"again": True}).plan.rows[0].previous == own.id


def test_code_that_needs_a_neighbour_is_not_failed_for_lacking_it_in_its_snapshot(one_look):
    tagged("before", measure(engines=[write_engine("mine", "gemm = np.matmul")]))
    Path("mine.txt").touch()
    tagged("after", measure(engines=[write_engine("mine", "open(__file__[:-2] + 'txt')\ngemm = np.matmul")]))
    (cell,) = compared("before", "after")["cells"]
    assert cell["verdict"] != "failed" and "does not run from its snapshot" in cell["notes"][0]


def test_the_trust_prompt_names_all_code_and_how_it_differs(monkeypatch, tmp_path):
    engines = ["numpy", write_engine("mine", "gemm = np.matmul  # \x1b[2K\r")]
    ours, users = measure(engines=engines)
    files = dict(Snapshot.read(Store().source_path(ours.cell.engine.code_hash)).files)
    files["engine/workflow/engines/numpy_engine.py"] += b"# a remark\rimport planted\n"
    (edited := Snapshot(files)).save(Store().source_path(edited.hash))
    forged = Store().add(
        ours.changed(cell=ours.cell.changed(engine=ours.cell.engine.changed(code_hash=edited.hash)))
    )
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "another user"))
    said = invoke("replay", forged.id, users.id, "--paired", status=2).err
    assert "1 differs from the benchbook installed here: workflow/engines/numpy_engine.py" in said
    assert "mine.py (the same as in this folder)" in said and "all the same as those installed here" in said
    shown = [invoke(*each.split()).out for each in re.findall("without running it: benchbook (.*)", said)]
    assert "\n+import planted\n" in shown[0] and "def prepare_gemm" not in shown[0]
    assert "gemm = np.matmul" in shown[1] and "\x1b" not in shown[1]
    Path("mine.py").write_text("edited")
    assert "mine.py (different from" in invoke("replay", users.id, "--paired", status=2).err


def test_the_job_for_pull_requests_reports_and_fails_on_a_regression(tmp_path):
    text = re.findall(r"```yaml\n(.*?)```", (CHECKOUT / "docs/ci.md").read_text(), re.S)[1]
    steps = [each for each in yaml.safe_load(text)["jobs"]["compare"]["steps"] if "name" in each]
    grid = write_grid(engines=["mine.py"], operators=[TINY | {"m": 9}]).read_text()
    commit({"grid.yaml": grid, "mine.py": "from numpy import matmul as gemm"})
    git("checkout", "--quiet", "-b", "change")
    commit({"mine.py": SLOW_AT_9, "grid.yaml": grid.replace('"m": 9', '"m": [8, 9]')})
    git("checkout", "--quiet", "main")
    git("merge", "--quiet", "--no-ff", "--message", "Merge", "change")
    github = {"GITHUB_SHA": git("rev-parse", "HEAD"), "GITHUB_STEP_SUMMARY": str(tmp_path / "summary")}
    variables = os.environ | github | {"PATH": f"{BIN}:{os.environ['PATH']}"}
    assert [subprocess.run(["bash", "-ec", each["run"]], env=variables).returncode for each in steps] == [
        0,
        0,
        3,
    ]
    top, _, folded = (tmp_path / "summary").read_text().partition("<details>")
    assert top.startswith("### Benchmarks: slower") and "gemm-m9" in top and "**slower** | paired" in top
    assert "Only in `pull-request`: `gemm-m8" in folded
