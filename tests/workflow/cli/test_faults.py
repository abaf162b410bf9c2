"""Interruptions and Snakemake's destructive modes lose no record and leave no process."""

import os
import shutil
import signal
import subprocess
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path

import pytest
from benchbook.workflow import load_results
from benchbook.workflow.measure.lock import machine_lock
from running import (
    BIN,
    TINY,
    benchbook,
    processes_here,
    snakemake,
    stored,
    wait_until,
    write_engine,
    write_grid,
)

# Stalls in the second cell, for as long as the file `stall` exists.
STALLING = """
import glob, subprocess
if glob.glob("results/records/*.json") and os.path.exists("stall"):
    subprocess.Popen(["sleep", "999"], start_new_session=True)
    open("stalled", "w").close()
    time.sleep(999)
gemm = np.matmul
"""
TWO_CELLS = [TINY | {"m": [8, 16]}]
RUN = [BIN / "benchbook", "run", "--configfile", "grid.yaml"]


@pytest.mark.parametrize(
    ("kill", "number", "status"),
    [
        (os.killpg, signal.SIGINT, 130),
        (os.killpg, signal.SIGKILL, -9),
        (os.kill, signal.SIGKILL, -9),
        (os.kill, signal.SIGINT, 130),
        (os.kill, signal.SIGTERM, 130),
    ],
    ids=["Ctrl-C", "kill -9 of all", "kill -9 of the command", "SIGINT", "SIGTERM"],
)
def test_the_same_command_resumes(monkeypatch, tmp_path, kill, number, status):
    (temporary := tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    write_grid(engines=[write_engine("mine", STALLING)], operators=TWO_CELLS)
    Path("stall").touch()
    with (
        Path("said").open("w") as said,
        subprocess.Popen(
            RUN,
            stderr=said,
            start_new_session=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as run,
    ):
        wait_until(Path("stalled").exists)
        kill(run.pid, number)
    assert run.returncode == status and "Error" not in Path("said").read_text()
    wait_until(lambda: not processes_here(), 30)
    (kept,) = stored()
    Path("stall").unlink()
    assert "1 to measure" in benchbook(*RUN[1:]).stderr
    assert stored()[0] == kept and [record.status for record in stored()] == ["ok", "ok"]
    assert not list(Path("results/.runs").iterdir()) and not list(temporary.glob("benchbook*"))
    assert [path.name for path in tmp_path.glob("lock*")] in ([], ["lock"])


def test_two_runs_at_once_measure_each_cell_once():
    write_grid(operators=TWO_CELLS, repetitions=2)
    assert [run.wait() for run in [subprocess.Popen(RUN) for _ in range(2)]] == [0, 0]
    assert len(stored()) == len(load_results()) == 2
    spans = sorted((each.started, each.finished) for record in stored() for each in record.repetitions)
    assert all(before[1] < after[0] for before, after in pairwise(spans))


def test_tables_follow_the_store_and_records_outlive_snakemake():
    job = ["results/summary.csv", "--configfile", write_grid()]
    assert "gemm-m8-n9-k10" in snakemake(*job).stdout
    records = stored()
    snakemake(*job, "--forceall")
    snakemake(*job, "--delete-all-output")
    assert stored()[:-1] == records and not Path("results/summary.csv").exists()
    records = stored()[-1:]

    snakemake(*job)
    shutil.rmtree(".snakemake")
    os.utime("results/summary.csv", (4e9, 4e9))
    Path("results/records/junk.json").write_text("{")
    done = snakemake(*job, "--config", "seed=1")
    assert "passing over results/records/junk.json" in done.stderr
    assert load_results()["id"].tolist() != [records[0].id]
    snakemake(*job)
    assert load_results()["id"].tolist() == [records[0].id]


def test_drafts_that_a_kill_has_left_go_with_the_next_run(monkeypatch):
    monkeypatch.setenv("BENCHBOOK_CACHE", str(Path("cache").absolute()))
    write_grid()
    for _ in ("with a cell to measure", "with none"):
        folders = [
            "results",
            "results/records",
            "results/sources",
            "cache/cpu-0123",
            "cache/code-0123/engine",
        ]
        for folder in map(Path, folders):
            folder.mkdir(parents=True, exist_ok=True)
            (folder / ".a.json.0badcafe.part").touch()
        Path("results/chapter.part").touch()
        benchbook(*RUN[1:])
        assert list(Path().rglob("*.part")) == [Path("results/chapter.part")]


@pytest.mark.parametrize("folder", ["results", "results/records", "results/logs", "cache", ".snakemake"])
def test_a_folder_that_cannot_be_written_is_named(monkeypatch, folder):
    monkeypatch.setenv("BENCHBOOK_CACHE", str(Path("cache").absolute()))
    write_grid()
    Path(folder).parent.mkdir(exist_ok=True)
    Path(folder).touch()  # the tests may run as root, whom no permission would stop
    said = benchbook(*RUN[1:], status=1).stderr
    assert f"{Path(folder).absolute()}: it is not a folder" in said and "stopped early" not in said


def test_a_wait_for_the_lock_names_its_holder():
    write_grid()
    with Path("said").open("w") as said, ExitStack() as holding:
        holding.enter_context(machine_lock("my work", pytest.fail, pytest.fail))
        with subprocess.Popen(RUN, stderr=said) as run, holding:
            wait_until(lambda: "waiting for" in Path("said").read_text())
    assert run.returncode == 0
    assert f"waiting for process {os.getpid()} of " in Path("said").read_text()
    assert f"(my work in {Path.cwd()})" in Path("said").read_text()
