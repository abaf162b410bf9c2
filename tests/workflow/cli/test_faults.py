"""Interruptions and Snakemake's destructive modes lose no record and leave no process."""

import os
import shutil
import signal
import subprocess
from itertools import pairwise
from pathlib import Path

import pytest
from benchbook.workflow import load_results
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
    [(os.killpg, signal.SIGINT, 130), (os.killpg, signal.SIGKILL, -9), (os.kill, signal.SIGKILL, -9)],
    ids=["Ctrl-C", "kill -9 of all", "kill -9 of the command"],
)
def test_the_same_command_resumes(kill, number, status):
    write_grid(engines=[write_engine("mine", STALLING)], operators=TWO_CELLS)
    Path("stall").touch()
    with subprocess.Popen(
        RUN, start_new_session=True, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as run:
        wait_until(Path("stalled").exists)
        kill(run.pid, number)
    assert run.returncode == status
    wait_until(lambda: not processes_here(), 30)
    (kept,) = stored()
    Path("stall").unlink()
    assert "1 to measure" in benchbook(*RUN[1:]).stderr
    assert stored()[0] == kept and [record.status for record in stored()] == ["ok", "ok"]
    assert not list(Path("results/.runs").iterdir())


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
    assert stored() == records and not Path("results/summary.csv").exists()

    snakemake(*job)
    shutil.rmtree(".snakemake")
    os.utime("results/summary.csv", (4e9, 4e9))
    Path("results/records/junk.json").write_text("{")
    done = snakemake(*job, "--config", "seed=1")
    assert "passing over results/records/junk.json" in done.stderr
    assert load_results()["id"].tolist() != [records[0].id]
    snakemake(*job)
    assert load_results()["id"].tolist() == [records[0].id]
