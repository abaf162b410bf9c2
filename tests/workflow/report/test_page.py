"""What goes into the page, and the ways to ask for it. test_browser.py has what it shows."""

import base64
import json
import multiprocessing
import os
import random
import re
import subprocess
from importlib.metadata import version
from pathlib import Path

import pytest
import yaml
from benchbook.kernels.problems import Gemm
from benchbook.platforms.facts import Machine
from benchbook.workflow import load_results
from benchbook.workflow.records.store import Store
from benchbook.workflow.report.page import build, findings, reading
from benchbook.workflow.report.page.rows import Shown, current, place_names
from making import make_cell, make_record
from running import BIN, CHECKOUT, benchbook, snakemake, stored, write_engine, write_grid
from showing import every_view, make_import
from visiting import part

PAGE = Path("results/report.html")


def rows(page=PAGE):
    return json.loads(part("data", page))["rows"]


def test_a_cell_is_shown_by_its_newest_record_on_each_machine():
    restored = {"software": make_record().software.changed(restored=True)}
    old, new, elsewhere, rerun = (
        Store().add(make_record(day=day, **changes))
        for day, changes in enumerate([{}, {}, {"origin": "theirs"}, restored])
    )
    assert current([new, elsewhere, old, rerun]) == {new.id, elsewhere.id}
    assert current([rerun]) == {rerun.id}


def test_several_processes_read_what_one_would(monkeypatch):
    store, warnings = Store(), []
    for record in every_view():
        store.add(record)
    store.path("a000000000000000").write_text("{")
    monkeypatch.setattr(reading, "BATCH", 10)
    monkeypatch.setattr(reading, "probe", lambda: Machine(affinity=2))
    shown, whole = reading.read_store(store, warnings.append, ()), store.read(warnings.append)
    assert [each.fields for each in shown] == [Shown.of(record).fields for record in whole]
    assert [each.record.cell for each in shown] == [record.cell for record in whole]
    assert findings.histories([each.record for each in shown]) == findings.histories(whole)
    assert len(warnings) == 2 and warnings[0] == warnings[1]
    assert not multiprocessing.active_children()


def test_machines_have_names_of_their_own():
    twins = [make_record(origin="a", user="ann"), make_record(origin="b", user="bob")]
    assert list(place_names(twins).values()) == ["Example CPU (ann)", "Example CPU (bob)"]
    logs = [make_import("a", gpu=None, min_s=1.0).changed(source=name) for name in ("darknet", "gbench")]
    assert list(place_names(logs).values()) == ["unknown machine (darknet)", "unknown machine (gbench)"]
    mimic = make_record(origin="c", machine=Machine(cpu="Example CPU (ann)"))
    assert len(set(place_names([*twins, mimic, make_record(origin="d", user="ann")]).values())) == 4


def test_a_large_store_loses_old_raw_records_first_and_says_so(monkeypatch):
    store, rng = Store(), random.Random(0)
    lone = store.add(make_record(cell=make_cell(problem=Gemm(1, 1, 1))))
    later = [store.add(make_record(day=day, log=rng.randbytes(200_000).hex())) for day in range(1, 16)]
    monkeypatch.setattr(build, "MOST_BYTES", 5_000_000)
    monkeypatch.setattr(build, "MOST_ROWS", 14)
    said = build.write_page(store, PAGE, pytest.fail)

    assert PAGE.stat().st_size <= 5_000_000
    assert {row["id"] for row in rows()} == {record.id for record in [lone, *later[2:]]}
    spans = json.loads(part("spans"))
    assert 2 < len(spans) < 14
    assert set(spans) == {record.id for record in [lone, *later[1 - len(spans) :]]}
    for record_id, (chunk, start, end) in spans.items():
        assert part(f"raw{chunk}")[start:end] == store.path(record_id).read_bytes()
    for text in (said, PAGE.read_text()):
        assert "2 records of 16" in text and f"{14 - len(spans)} records of 14" in text


def test_pairs_beyond_the_budget_keep_their_points_and_lose_their_estimates(monkeypatch):
    monkeypatch.setattr(findings, "MOST_LEARNT", 10)
    left_out = []
    pairs = findings.proxies([Store().add(record) for record in every_view()], left_out)
    assert [(len(pair["shared"]), "error" in pair) for pair in pairs] == [(7, True), *[(7, False)] * 3]
    assert "estimates for 3 of the pairs" in left_out[0]


def test_a_damaged_record_is_named_and_counted():
    Store().add(make_record())
    Path("results/records/a000000000000000.json").write_text("{")
    assert "a000000000000000" in benchbook("report").stderr
    assert len(rows()) == 1 and "1 file in the store could not be read" in PAGE.read_text()


def test_the_libraries_come_with_their_licences():
    Store().add(make_record())
    build.write_page(Store(), PAGE, pytest.fail)
    assert PAGE.read_text().count("Permission is hereby granted") == 2
    assert b"Plotly, Inc." in part("charts") and b"SpryMedia" in part("tables")


@pytest.mark.parametrize("arguments", [["-o", "results/records/a.json"], ["-o", "t.tex", "--title", "T"]])
def test_bad_usage_writes_nothing(arguments):
    assert arguments[-2] in benchbook("report", *arguments, status=2).stderr.replace("--output", "-o")
    assert not list(Path().iterdir())


def test_snakemake_measures_what_is_missing_and_reports_the_tables():
    page = ["results/report.html", "--configfile", "grid.yaml"]
    for count in (1, 2):  # the second time, the old summary.csv must not hide the new cell
        write_grid(operators=[{"op": "gemm", "m": list(range(1, count + 1)), "n": 2, "k": 2}])
        snakemake(*page)
        assert len(rows()) == len(load_results()) == count
    Store().add(make_record())
    snakemake(*page)
    assert len(rows()) == len(stored()) == 3

    snakemake(*page, "--report", "workflow.html")
    carried = Path("workflow.html").read_text()
    for name in ("summary.csv", "summary.md", "summary.tex", "records.csv", "report.html"):
        assert base64.b64encode(Path("results", name).read_bytes()).decode() in carried, name


def test_the_ci_job_keeps_the_store_and_publishes_the_page(tmp_path):
    workflow = yaml.safe_load(re.search(r"```yaml\n(.*?)```", (CHECKOUT / "docs/ci.md").read_text(), re.S)[1])
    steps = workflow["jobs"]["measure"]["steps"]
    variables = os.environ | workflow["env"] | {"PATH": f"{BIN}:{os.environ['PATH']}", "PIP_NO_INDEX": "1"}

    def shell(script, folder=".", **more):
        return subprocess.run(
            ["bash", "-ec", script], cwd=folder, env=variables | more, text=True, capture_output=True
        )

    def push(source):
        write_grid(engines=[write_engine("mine", source)])
        return shell(
            "git add . && git commit -qm Change && git push -q origin HEAD:main && git rev-parse HEAD"
        ).stdout.strip()

    def job(commit):
        """Runs on a fresh clone with a fresh home, a step at a time. Gives the steps that failed."""
        runner, home, failed = tmp_path / commit, str(tmp_path / f"home of {commit}"), []
        shell(f"git clone --depth 1 --branch main file://{tmp_path}/remote.git {runner}").check_returncode()
        github = {"GITHUB_SHA": commit, "GITHUB_REPOSITORY": "team/kernels", "XDG_CONFIG_HOME": home}
        for step in steps:
            if "run" in step and (not failed or "if" in step):
                done = shell(step["run"], runner / step.get("working-directory", "."), **github)
                print(done.stdout, done.stderr)
                failed += [step.get("name")] * bool(done.returncode)
            yield failed

    shell(f"git init --bare {tmp_path}/remote.git && git init && git remote add origin {tmp_path}/remote.git")
    Path("requirements.txt").write_text(f"numpy=={version('numpy')}")
    commits = [push("gemm = np.matmul")]
    assert list(job(commits[0]))[-1] == []

    Path("README").write_text("A commit that leaves the engine alone.")
    commits.append(push("gemm = np.matmul"))
    overtaken = job(commits[1])
    for _ in range([step.get("name") for step in steps].index("Keep the store")):
        next(overtaken)
    commits.append(push("def gemm(a, b): return 2 * a @ b"))
    assert list(job(commits[2]))[-1] == ["Measure"]
    assert list(overtaken)[-1] == []

    published = tmp_path / commits[1] / steps[-1]["with"]["path"] / "index.html"
    assert "<title>team/kernels</title>" in published.read_text()
    assert {row["commit"]: row["status"] for row in rows(published)} == dict(
        zip(commits, ["ok", "ok", "failed"], strict=True)
    )
    assert len(json.loads(part("data", published))["places"]) == 1
