"""What gets measured, and what does not."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from benchbook.platforms.facts import Machine
from benchbook.workflow.engines import registry
from benchbook.workflow.grid import run
from benchbook.workflow.report import summary
from running import TINY, measure, missing, planned, stored, write_engine, write_grid

PRODUCT = "def gemm(a, b): return a @ b"


def test_only_what_is_new_is_measured(monkeypatch):
    measure()
    assert not missing()
    assert not missing(operators=[TINY | {"name": "renamed"}], user="someone", timeout_s=5)
    assert [cell.problem.m for cell in missing(operators=[TINY | {"m": [8, 16]}])] == [16]
    for change in ({"seed": 1}, {"repetitions": 2}, {"num_batches": 3}):
        assert missing(**change)
    assert missing({"again": True})
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert not missing()
    for name in ("NUMBA_CPU_NAME", "BENCHBOOK_ORIGIN"):
        with monkeypatch.context() as patch:
            patch.setenv(name, "generic")
            assert missing()
    monkeypatch.setattr(run, "probe", lambda: Machine(cpu="another"))
    assert missing()


def test_a_failure_stands_until_it_is_retried():
    engines = [write_engine("broken", "def gemm(a, b): raise ValueError")]
    measure(engines=engines)
    assert not missing(engines=engines, timeout_s=9999)
    assert missing({"retry_failed": True}, engines=engines)


def test_a_timeout_is_retried_when_the_limit_grows():
    engines = [write_engine("slow", "def gemm(a, b): time.sleep(999)")]
    measure(engines=engines, timeout_s=0.5)
    assert not missing(engines=engines, timeout_s=0.5)
    assert missing(engines=engines, timeout_s=2)


def test_skips_are_retried_without_piling_up():
    keys = {"engines": [write_engine("idle", ""), "numpy"], "operators": [TINY | {"m": 1e7, "n": 1e7}, TINY]}
    first = measure(**keys)
    assert [record.status for record in first] == ["skipped", "skipped", "skipped", "ok"]
    assert "it needs about 1,600,00" in first[0].reason
    assert first[2].reason == "this engine defines neither gemm nor prepare_gemm"
    assert len(missing(**keys)) == 3
    assert measure(**keys) == first
    assert len(stored()) == 4


@pytest.mark.parametrize(
    ("machine", "cores", "threads", "notice"),
    [
        (Machine(affinity=64), 4, 4, True),
        (Machine(affinity=2), 4, 2, False),
        (Machine(affinity=64, cpu_quota=1.5), 4, 1, False),
    ],
)
def test_default_threads(monkeypatch, capsys, machine, cores, threads, notice):
    monkeypatch.setattr(run, "probe", lambda: machine)
    (job,) = planned(cores=cores, threads=None).plan.jobs.values()
    assert job.tasks[0].cell.threads == threads
    assert ("--cores limits" in capsys.readouterr().err) == notice


def test_more_threads_than_there_are_cpus_is_a_skip(monkeypatch):
    monkeypatch.setattr(run, "probe", lambda: Machine(affinity=1))
    one, four = measure(threads=[1, 4])
    assert (one.status, four.status) == ("ok", "skipped")
    assert "affinity or CPU quota allows 1" in four.reason


def test_a_platform_file_sets_threads(monkeypatch):
    monkeypatch.setattr(run, "probe", lambda: Machine(affinity=8))
    Path("platforms").mkdir()
    Path("platforms/small.yaml").write_text("threads: 3")
    cells = missing(platforms=["local", "small"], threads=None)
    assert [(cell.platform, cell.threads) for cell in cells] == [("local", 8), ("small", 3)]


def test_an_edit_changes_the_hash_of_its_own_engine_only(monkeypatch, tmp_path):
    for name in ("kernels", "workflow"):
        shutil.copytree(
            registry.PACKAGE / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__")
        )
    monkeypatch.setattr(registry, "PACKAGE", tmp_path)
    monkeypatch.setattr(registry, "software", lambda files: None)

    def moved_by(path):
        before = {name: registry.built_in(name).snapshot.hash for name in registry.BUILT_IN}
        path.write_text(path.read_text() + "\n")
        return {name for name in before if registry.built_in(name).snapshot.hash != before[name]}

    for path in (tmp_path / "kernels/cpu").rglob("*.py"):
        assert moved_by(path) == {"numba-cpu"}
    # PyTorch runs a module on a GPU as a user's engine does, through our driver but with none of our kernels.
    names = ("arrays", "bindings", "driver", "errors", "launch", "toolchain")
    seam = {tmp_path / f"kernels/cuda/{name}.py" for name in names}
    for path in (tmp_path / "kernels/cuda").rglob("*.py"):
        peers = {"torch-cuda", "torch-compile-cuda"} if path in seam else set()
        assert moved_by(path) == {"numba-cuda"} | peers
    assert moved_by(tmp_path / "kernels/schedule.py") == {
        "numba-cpu",
        "numba-cuda",
        "torch-cpu",
        "torch-cuda",
        "torch-compile-cpu",
        "torch-compile-cuda",
    }
    assert moved_by(tmp_path / "workflow/engines/numpy_engine.py") == {"numpy"}
    for name in ("workflow/analysis/rows", "workflow/workloads/operators/gemm", "kernels/problems"):
        assert not moved_by(tmp_path / f"{name}.py")


def test_planning_imports_no_engine():
    write_grid(engines=["numba", "torch-cpu", write_engine("mine", "import numba\n" + PRODUCT)])
    script = (
        "import sys; from benchbook.workflow.grid.run import Run; Run([], {'grid': 'grid.yaml'}, 1).plan;"
        "print(*sorted({'numba', 'torch', 'pandas', 'numpy', 'mine'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""
    assert not Path("results").exists()


@pytest.mark.parametrize(
    ("module", "heavy"),
    [("steps", {"typer", "rich", "pandas", "numpy"}), ("wiring", {"typer", "rich"})],  # Snakemake has pandas.
)
def test_jobs_and_the_snakefile_start_without_heavy_libraries(module, heavy):
    script = f"import sys, benchbook.workflow.cli.{module}; print(*sys.modules)"
    assert not heavy & set(subprocess.check_output([sys.executable, "-c", script], text=True).split())


def test_a_run_with_nothing_to_measure_writes_the_same_tables_by_itself(monkeypatch, capsys):
    assert summary.tabulate_if_complete(planned()) is None
    (record,) = measure()
    tables = {path: path.read_bytes() for path in Path("results").glob("[!.]*.*")}
    assert len(tables) == 4
    for path in tables:
        path.unlink()
    Path("results/records/junk.json").write_text("{")
    monkeypatch.setattr(summary, "_ROWS_FOR_A_FORK", 1)
    assert [row["id"] for row in summary.tabulate_if_complete(planned()).rows] == [record.id]
    assert {path: path.read_bytes() for path in tables} == tables
    assert "0 to measure\npassing over results/records/junk.json" in capsys.readouterr().err
