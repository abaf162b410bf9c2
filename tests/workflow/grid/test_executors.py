"""Platforms with `remote: true`, and executors that the user chose. cluster-generic stands for any."""

import os
import signal
import subprocess
from importlib.util import find_spec
from pathlib import Path

import pytest
from benchbook.workflow import load_results
from running import (
    BIN,
    TINY,
    benchbook,
    needs,
    processes_here,
    snakemake,
    stored,
    wait_until,
    write_engine,
    write_grid,
    write_platform,
)

pytestmark = needs(find_spec("snakemake_executor_plugin_cluster_generic"), "needs the extra dev")

# The "cluster" runs each job in a session of its own, with a variable by which a record shows where it ran.
SUBMIT = """#!/bin/sh
cat "$1" >> submitted
GOMP_SPINCOUNT=77 setsid sh "$1" >> node.log 2>&1 &
echo $! | tee last-job
"""
PROFILE = """
executor: cluster-generic
cluster-generic-submit-cmd: sh submit.sh
jobs: 4
seconds-between-status-checks: 1
"""
STALLS = """
if os.path.exists("stall") and "GOMP_SPINCOUNT" in os.environ:
    open("stalled", "w").close()
    time.sleep(999)
gemm = np.matmul
"""
JOB = ["results/summary.csv", "--configfile", "grid.yaml"]
RUN = ["run", "--configfile", "grid.yaml"]


@pytest.fixture(autouse=True)
def cluster(own_folder):
    Path("submit.sh").write_text(SUBMIT)
    Path("cluster").mkdir()
    Path("cluster/config.yaml").write_text(PROFILE)
    write_platform("far", remote=True)


def places():
    return sorted((each.cell.platform, each.settings.environment.get("GOMP_SPINCOUNT")) for each in stored())


def test_a_remote_platform_is_submitted_and_local_never_is():
    write_grid(platforms=["local", "far"], operators=[TINY | {"m": [8, 16]}])
    said = snakemake(*JOB, "--profile", "cluster", "--config", 'user="O\'Neil $x `y`"').stderr
    assert places() == [("far", "77")] * 2 + [("local", None)] * 2
    assert set(load_results()["user"]) == {"O'Neil $x `y`"} and len(load_results()) == 4
    assert Path("submitted").read_text().count("--target-jobs") == 2  # the probe, and one job for both cells
    assert "/4] numpy: fw " in said.rpartition("far:   [")[2]
    assert "numpy: fw" in Path("results/logs/far/gemm-m8-n9-k10/batch-none/threads-1.log").read_text()
    assert snakemake(*JOB, "--dag").stdout.count("platform: far") == 2


def test_a_cell_target_on_a_remote_platform():
    write_grid()
    snakemake(target := "results/cells/far/gemm-m8-n9-k10/numpy.csv", *JOB[1:], "--profile", "cluster")
    assert places() == [("far", "77")] and len(load_results(target)) == 1


def test_targets_of_one_job_share_one_place_in_the_queue():
    write_grid(engines=["numpy", write_engine("mine", "gemm = np.matmul")])
    targets = [f"results/cells/far/gemm-m8-n9-k10/{name}.csv" for name in ("numpy", "mine")]
    for submitted, forced in [(2, []), (3, ["-R", "measure"])]:  # with a probe, and once it is kept
        snakemake(*targets, *JOB[1:], "--profile", "cluster", *forced)
        assert Path("submitted").read_text().count("--target-jobs") == submitted
        assert len(stored()) == 2 * (submitted - 1)


def test_an_executor_and_platforms_that_do_not_match_are_refused():
    write_grid(platforms=["far"])
    assert "far is remote, but the executor is local" in snakemake(*JOB, status=2).stderr
    assert "far is remote, but the executor is local" in benchbook(*RUN, status=2).stderr
    write_grid()
    named = ["--executor", "cluster-generic", "--cluster-generic-submit-cmd", "sh submit.sh", "--jobs", 2]
    assert "would submit nothing" in snakemake(*JOB, *named, status=2).stderr
    assert "would submit nothing" in benchbook(*RUN, "--", *named, status=2).stderr
    assert not stored() and not Path("submitted").exists()


def test_a_sites_profile_leaves_a_local_grid_here_and_says_so(monkeypatch):
    monkeypatch.setenv("SNAKEMAKE_PROFILE", "cluster")
    write_grid()
    for said in (snakemake(*JOB).stderr, benchbook(*RUN, "--again").stderr):
        assert "timing this machine (local), and submitting nothing to cluster-generic" in said
    assert places() == [("local", None)] * 2 and not Path("submitted").exists()


@pytest.mark.parametrize("victim", ["the job", "the command"])
def test_a_run_ends_with_its_job_and_a_job_with_its_run(monkeypatch, victim):
    monkeypatch.setenv("SNAKEMAKE_PROFILE", "cluster")
    write_grid(platforms=["local", "far"], engines=[write_engine("mine", STALLS)])
    Path("stall").touch()
    benchbook(*RUN, "--", "--config", "platforms=local")
    with Path("said").open("w") as said, subprocess.Popen([BIN / "benchbook", *RUN], stderr=said) as run:
        try:
            wait_until(Path("stalled").exists, 300)
            if victim == "the job":  # the executor never hears of this
                os.killpg(int(Path("last-job").read_text()), signal.SIGKILL)
            else:
                run.terminate()
            assert run.wait(300) == (1 if victim == "the job" else 130)
        finally:
            run.kill()
    assert ("far: its job has shown no sign of life" in Path("said").read_text()) == (victim == "the job")
    wait_until(lambda: not processes_here(), 60)
    assert places() == [("local", None)]
