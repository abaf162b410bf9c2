"""Planning for a cluster and working on its nodes, without a Slurm."""

import os
import shutil
import socket
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
from benchbook.kernels.cuda import toolchain
from benchbook.platforms.facts import Gpu, Machine
from benchbook.workflow import load_results
from benchbook.workflow.base.errors import BenchbookError
from benchbook.workflow.base.files import write_whole
from benchbook.workflow.cli import steps
from benchbook.workflow.engines.cuda_support import CudaDevice
from benchbook.workflow.grid import leftovers
from benchbook.workflow.grid.platform import Slurm, read_platform
from benchbook.workflow.grid.probing import Node, probe_name, probe_path
from benchbook.workflow.grid.run_folder import Batch, RunFolder
from benchbook.workflow.grid.slurm import batches, commands, watch
from benchbook.workflow.grid.slurm.relocation import relocate
from benchbook.workflow.records.store import RESULTS
from models import classifier, saved
from running import (
    LOG,
    TINY,
    benchbook,
    frozen,
    measure,
    planned,
    stored,
    write_engine,
    write_grid,
    write_platform,
)

NODE = Node(machine=Machine(cpu="Far CPU", affinity=64, memory_bytes=64 << 30), cpus=range(64), gpu="none")
A100 = CudaDevice("A100", (8, 0), 13)


def probed(node=NODE, **settings):
    write_platform("far", slurm=settings)
    name = probe_name("far", read_platform(Path("platforms/far.yaml")))
    write_whole(probe_path(RESULTS, name), node.model_dump_json().encode())
    return ["far"]


def requests(**grid):
    return [(len(batch.jobs), batch.resources) for batch in planned(**grid).plan.batches.values()]


def test_the_probe_decides_threads_and_what_numba_means(monkeypatch):
    monkeypatch.setattr(toolchain, "installed_cuda", lambda: 13)
    platforms = probed(NODE.changed(gpu=A100), gpus="a100-80gb:1")
    plan = planned(cores=1, platforms=platforms, engines=["numba", "numpy"], threads=None).plan
    (job,), (batch,) = plan.jobs.values(), plan.batches.values()
    cells = [(task.cell.engine.name, task.cell.gpu, task.cell.threads) for task in job.tasks]
    assert cells == [("numba-cuda", "A100", None), ("numpy", None, 64)]
    assert batch.resources["slurm_extra"] == "--gpus-per-node=a100-80gb:1 --exclusive"


def test_a_node_whose_compiler_failed_is_probed_again_unless_the_extra_is_still_missing(monkeypatch):
    platforms = probed(NODE.changed(gpu=replace(A100, fault="NVVM cannot be loaded")), gpus=1)
    monkeypatch.setattr(toolchain, "installed_cuda", lambda: None)
    assert not planned(platforms=platforms).plan.probes
    monkeypatch.setattr(toolchain, "installed_cuda", lambda: 13)
    assert planned(platforms=platforms).plan.probes


def test_a_probe_with_facts_that_are_no_longer_kept_is_read():
    data = NODE.changed(gpu=A100).model_dump(mode="json")
    data["gpu"] = {"name": "A100", "capability": [8, 0], "driver_cuda": 13, "l2_bytes": 1, "pci_bus_id": ""}
    assert Node.model_validate(data).gpu == A100


def test_a_probe_is_kept_until_other_nodes_are_asked_for():
    def is_needed(config=None):
        return bool(planned(config, platforms=["far"]).plan.probes)

    probed(partition="a")
    assert not is_needed() and is_needed({"reprobe": True}) and is_needed({"again": True})
    write_platform("far", threads=2, slurm={"partition": "a", "time": "1h"})
    assert not is_needed()
    write_platform("far", slurm={"partition": "a", "constraint": "new"})
    assert is_needed()
    probed(gpus=1)  # but it found none
    assert is_needed()
    probed()
    for path in Path("results/probes").iterdir():
        path.write_text("{")
    assert is_needed()


def test_small_cells_share_a_job_that_fits_its_time():
    sweep = [TINY | {"m": list(range(1, 401))}]
    (first, _), (second, _) = requests(platforms=probed(), operators=sweep)
    assert first + second == 400
    brief = requests(platforms=probed(time="10m"), operators=sweep)
    assert sum(count for count, _ in brief) == 400
    assert {(count <= 24, asks["runtime"]) for count, asks in brief} == {(True, 10)}


def test_time_and_memory_follow_the_workload():
    def asks(size, **settings):
        operators = [TINY | dict.fromkeys("mnk", size)]
        ((_, resources),) = requests(platforms=probed(**settings), operators=operators, repetitions=3)
        return resources["runtime"], resources["mem_mb"]

    (small_time, small_memory), (time, memory) = asks(8), asks(16384)
    assert 15 < small_time < 30 < time  # timeout_s is 15 minutes
    assert small_memory < 2000 and memory > 3 * 3 * 1024  # three copies of three matrices of 1 GiB
    assert asks(40_000)[1] < 64 * 1024
    assert asks(16384, time="1h", memory="2G") == (60, 2048)
    assert batches.within(batches.Request(99, 99), Slurm(), batches.Limits(20, 50)) == batches.Request(20, 50)


def test_a_model_that_we_have_no_layers_for_is_planned_too():
    saved(classifier(activation="Erf"), "odd.onnx")
    grid = {"networks": ["odd.onnx"], "operators": [], "batch_sizes": [1], "engines": ["onnxruntime-cpu"]}
    ((jobs, resources),) = requests(platforms=probed(), **grid)
    assert jobs == 1 and resources["mem_mb"] > 1024


def test_a_skip_that_planning_foresees_needs_no_slurm_job():
    assert not requests(platforms=probed(), threads=[65])
    (record,) = measure(platforms=["far"], threads=[65])
    assert (record.status, record.machine.cpu) == ("skipped", "Far CPU")


def test_a_job_is_fitted_to_the_node_that_gets_it(monkeypatch):
    monkeypatch.setattr(toolchain, "installed_cuda", lambda: 13)
    node = NODE.changed(gpu=A100)
    (job,) = planned(platforms=probed(node), engines=["numba", "numpy"], threads=None).plan.jobs.values()
    assert relocate(job, node) == job

    other = replace(node.machine, affinity=8, gpus=(Gpu("V100"),))
    moved = relocate(job, Node(machine=other, cpus=range(8), gpu=replace(A100, name="V100")))
    on_gpu, on_cpu = moved.tasks
    assert (moved.site.machine, on_gpu.cell.gpu, on_gpu.obstacle) == (other, "V100", None)
    assert "its set of GPUs is V100, not empty, and its GPU is V100, not A100" in on_gpu.warnings[0].detail
    assert "64 threads are asked for" in on_cpu.obstacle
    assert [task.planned_key for task in moved.tasks] == [job.site.key(task) for task in job.tasks]
    assert relocate(job, NODE).tasks[0].obstacle == "none"

    cell = on_cpu.cell.changed(engine=on_cpu.cell.engine.changed(libraries={"numpy": "0.1"}))
    with pytest.raises(BenchbookError, match="numpy changed while the job was queued"):
        relocate(job.changed(tasks=(on_cpu.changed(cell=cell),)), node)


@pytest.mark.parametrize(("state", "records"), [("COMPLETING", 0), ("RUNNING", 1)])
def test_a_worker_that_slurm_ends_first_is_no_failure(monkeypatch, state, records):
    Path("squeue").write_text(f"#!/bin/sh\necho {state}")
    Path("squeue").chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path.cwd()}:{os.environ['PATH']}")
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    monkeypatch.setattr(commands, "_SIGNALS_ARRIVE_S", 0)
    try:
        measure(engines=[write_engine("ended", "os.kill(os.getpid(), 15)")])
    except KeyboardInterrupt:
        assert not records
    assert len(stored()) == records


def test_a_requeued_job_goes_on_where_it_was_and_stops_once_its_run_is_gone(monkeypatch):
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    run = frozen({"again": True}, operators=[TINY | {"m": [8, 16]}])
    first, _ = names = tuple(run.plan.jobs)
    for batch, jobs in {"before": (first,), "after": names}.items():
        run.folder.put(f"batches/{batch}", Batch(via="slurm", jobs=jobs, platform="far"))
        steps.batch(run.folder, LOG, batch)
    steps.tables(run.folder, LOG, "marker")
    assert len(stored()) == len(load_results()) == 2

    with pytest.raises(KeyboardInterrupt):
        steps.batch(run.folder, SimpleNamespace(say=lambda _: run.folder.remove()), "after")
    assert not run.folder.path.exists()


@pytest.mark.parametrize(
    ("listings", "cause"),
    [
        (["7 PREEMPTED {comment}"], "Slurm job 7 ended as PREEMPTED"),
        (["7 PENDING {comment}", ""], "Slurm job 7 ended as FORGOTTEN"),
        (["7 CANCELLED {comment}\n8 RUNNING {comment}"], None),
        (["7 PREEMPTED {comment}", "7 PENDING {comment}\n9 FAILED of another run"], None),
    ],
    ids=["pre-empted", "lost", "submitted again", "requeued"],
)
def test_the_watch_ends_a_run_whose_last_job_is_gone(monkeypatch, capsys, listings, cause):
    Path("squeue").write_text("#!/bin/sh\ncat listing")
    Path("squeue").chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path.cwd()}:{os.environ['PATH']}")
    monkeypatch.setattr(commands, "_MOST_POLL_S", 0)
    monkeypatch.setattr(watch, "_GRACE_S", -1)
    folder = RunFolder.new(RESULTS)
    watcher = watch.Watch(folder, "slurm", 0)
    watcher.follow({"far-1": Batch(via="slurm", platform="far", jobs=("a", "b"))}, "summary")
    for listing in listings:
        Path("listing").write_text(listing.format(comment=f"rule_x_wildcards_{folder.path.name}_far-1"))
        is_stuck = watcher.is_stuck(steps.__name__)
    assert is_stuck == bool(cause)
    assert not cause or f"far: {cause}, with 2 of its 2 workloads unfinished" in capsys.readouterr().err


def test_a_run_on_another_login_node_is_left_alone(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(leftovers, "_host", lambda: "0" * 8)
        patch.setattr(os, "getpid", lambda: 99_999_999)
        theirs, abandoned = RunFolder.new(RESULTS), RunFolder.new(RESULTS)
    for folder in (theirs, abandoned):
        folder.path.mkdir(parents=True)
    os.utime(abandoned.path, (0, 0))
    run = frozen()
    assert set(Path("results/.runs").iterdir()) == {theirs.path, run.folder.path}
    assert socket.gethostname() not in run.folder.path.name.split("-")


def test_without_sbatch_only_a_dry_run_works(monkeypatch, tmp_path):
    for name in ("bash", "which"):  # Snakemake and its plugin need these
        (tmp_path / name).symlink_to(shutil.which(name))
    monkeypatch.setenv("PATH", str(tmp_path))
    write_grid(platforms=[write_platform("far", slurm={})])
    said = benchbook("run", "--configfile", "grid.yaml", status=1).stderr
    assert "platform far runs on Slurm, but there is no sbatch on the PATH" in said
    assert not Path("results").exists() and not Path(".snakemake").exists()
    said = benchbook("run", "--configfile", "grid.yaml", "--dry-run").stderr
    assert "far will be planned once probed" in said
