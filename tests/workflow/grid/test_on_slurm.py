"""Whole runs on a real Slurm."""

import re
import subprocess
from pathlib import Path

import pytest
from benchbook.platforms.probe import allowed_cpus
from benchbook.workflow import load_results
from benchbook.workflow.grid.platform import minutes
from private_slurm import obstacle, private_slurm
from running import (
    BIN,
    CHECKOUT,
    TINY,
    benchbook,
    needs,
    snakemake,
    stored,
    wait_until,
    write_engine,
    write_grid,
    write_platform,
)

pytestmark = needs(not obstacle(), str(obstacle()))

RUN = ["run", "--configfile", "grid.yaml"]
# The first cell crashes. On a node, the third stalls for as long as the file `stall` exists.
ENGINE = """
import ctypes
def gemm(a, b):
    if len(a) == 8:
        ctypes.string_at(0)
    if len(a) == 24 and os.path.exists("stall") and "NODE" in os.environ:
        open("stalled-" + os.environ["NODE"], "w").close()
        time.sleep(9999)
    return a @ b
"""


@pytest.fixture
def slurm(monkeypatch):
    with private_slurm() as cluster:
        for name, value in cluster.variables.items():
            monkeypatch.setenv(name, value)
        yield cluster


def cells(platform):
    return {record.cell.problem.m: record for record in stored() if record.cell.platform == platform}


def statuses(platform):
    return {m: record.status for m, record in cells(platform).items()}


def test_a_run_is_cancelled_and_resumed(slurm):
    cpu = allowed_cpus()[0]
    write_platform("here", cpus=cpu)
    write_platform("left", cpus=cpu, environment={"NODE": "a"}, slurm={"partition": "left", "account": "lab"})
    write_platform("right", threads=1, environment={"NODE": "b"}, slurm={"partition": "right", "time": "19m"})
    write_grid(
        platforms=["here", "left", "right"],
        engines=[write_engine("mine", ENGINE)],
        operators=[TINY | {"m": [8, 16, 24]}],
        threads=None,
    )
    Path("stall").touch()
    with Path("said").open("w") as said, subprocess.Popen([BIN / "benchbook", *RUN], stderr=said) as run:
        try:
            wait_until(lambda: run.poll() is not None or len(list(Path().glob("stalled-*"))) == 2, 900)
            assert run.poll() is None, Path("said").read_text()
            # Both platforms are at work at once, each in one job that has its node to itself.
            left, right = sorted(slurm.jobs(), key=lambda job: job["partition"])
            assert [(job["state"], job["shared"]) for job in (left, right)] == [("RUNNING", "NO")] * 2
            assert right["time"] == "19:00" and 15 < minutes(left["time"]) < 60
            assert 1024 < int(left["memory"].removesuffix("M")) < 4000
            slurm.ask("scancel", left["id"])
            slurm.ask("sbatch", "--partition=urgent", "--exclusive", "--output=/dev/null", "--wrap=true")
            assert run.wait(900) == 1
        finally:
            run.kill()
    said = Path("said").read_text()
    assert "Traceback" not in said and "the same command resumes" in said
    for name, job in (("left", left), ("right", right)):
        assert re.search(rf"{name}, job {job['id']}:   \[\d/\d\] mine: fw ", said)
        assert f"{name}: Slurm job {job['id']} ended as " in said
        assert statuses(name) == {8: "failed", 16: "ok"}
        assert "SIGSEGV" in cells(name)[8].reason
    assert "CANCELLED" in said and "PREEMPTED" in said
    assert statuses("here") == {8: "failed", 16: "ok", 24: "ok"}
    before = stored()

    Path("stall").unlink()
    slurm.ask("scontrol", "update", "PartitionName=left", "Nodes=b")
    assert "9 cells in the grid, 2 to measure" in benchbook(*RUN).stderr
    assert stored()[:-2] == before
    table = load_results()
    assert table.groupby("platform")["status"].apply(list).tolist() == [["failed", "ok", "ok"]] * 3
    assert set(table.query("platform == 'right'")["cpu"]) == {"CPU of node b"}
    assert table.query("platform == 'left'")["cpu"].tolist() == ["CPU of node a"] * 2 + ["CPU of node b"]
    (warning,) = table["warnings"].dropna()[lambda texts: texts.str.contains("other node")]
    assert "its cpu is CPU of node b, not CPU of node a" in warning
    assert cells("left")[24].fingerprint == cells("right")[24].fingerprint != cells("left")[16].fingerprint
    assert "0 to measure" in benchbook(*RUN, "--dry-run").stderr
    assert len(slurm.jobs("--states=all", "--partition=left,right")) == 6  # a probe and two runs on each
    assert not list(Path("results/.runs").iterdir())


def test_bare_snakemake_uses_the_whole_node(slurm):
    write_grid(platforms=[write_platform("any", slurm={})], threads=None)
    job = ["results/summary.csv", "--configfile", "grid.yaml"]
    assert "add `--profile " in snakemake(*job, status=2).stderr
    snakemake(*job, "--profile", CHECKOUT / "profiles/slurm", "--cores", 1, "--config", 'user="O\'Neil $x"')
    (record,) = stored()
    assert (record.status, record.machine.cpu, record.user) == ("ok", "CPU of node a", "O'Neil $x")
    assert record.cell.threads == record.machine.usable_cpus
    assert record.machine.affinity == len(allowed_cpus())
    assert load_results()["id"].tolist() == [record.id]


def test_a_gpu_type_with_a_hyphen_is_granted_to_the_worker(slurm):
    engine = write_engine("mine", "gemm = np.matmul")
    settings = {"partition": "right", "gpus": "a100-80gb:1"}
    write_grid(platforms=[write_platform("gpu", slurm=settings)], engines=[engine])
    benchbook(*RUN)
    (record,) = stored()
    assert (record.status, record.settings.environment["CUDA_VISIBLE_DEVICES"]) == ("ok", "0")
    assert slurm.ask("scontrol", "show", "jobs").count("gpu:a100-80gb:1") == 2  # the probe and the run


def test_what_slurm_would_refuse_is_refused_at_once(slurm):
    write_grid(platforms=["far"])
    for settings, cause in [
        ({"partition": "lfet"}, "unknown partition 'lfet'; did you mean 'left'?"),
        ({"constraint": "gamma"}, "Invalid feature specification"),
        ({"partition": "right", "time": "1h"}, "slurm.time is 60 minutes, but its partition allows 20"),
        ({"extra": "--oversubscribe"}, "slurm.extra cannot set the sharing of nodes"),
    ]:
        write_platform("far", slurm=settings)
        said = benchbook(*RUN, status=2).stderr
        assert "error: platform far: " in said and cause in said
    assert not slurm.jobs("--states=all")
    assert sorted(path.name for path in Path().iterdir()) == ["grid.yaml", "platforms"]
