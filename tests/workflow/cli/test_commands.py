"""The commands, as a user types them."""

import json
import re
from pathlib import Path

import pytest
from running import TINY, benchbook, snakemake, stored, write_engine, write_grid


def test_from_init_to_show(monkeypatch):
    monkeypatch.delenv("BENCHBOOK_PEAKS")
    monkeypatch.setenv("BENCHBOOK_CACHE", str(Path("cache").absolute()))  # no real run gets these peaks
    assert "wrote config/config.yaml" in benchbook("init").stdout
    write_grid("config/config.yaml", operators=[TINY | {"m": [8, 16]}])
    assert "kept config/config.yaml" in benchbook("init").stdout
    assert benchbook("run", "--dry-run").stderr.count("would measure gemm-m16-n9-k10") == 1
    assert not Path("results").exists()

    done = benchbook("run", "--strict")
    assert re.search(r"gemm-m8.*\n  \[1/2\] numpy: fw .* left\ngemm-m16.*\n  \[2/2\] numpy: fw ", done.stderr)
    assert (
        "repetition 1 of 1" in Path("results/logs/local/gemm-m16-n9-k10/batch-none/threads-1.log").read_text()
    )
    assert re.search(r"gemm-m16-n9-k10 +numpy +1 .* ok", done.stdout)
    again = benchbook("run", "--json")
    assert "0 to measure" in again.stderr and len(json.loads(again.stdout)) == len(stored()) == 2
    assert not list(Path("results/.runs").iterdir())

    (row,) = json.loads(benchbook("list", "--json", "--workload", "*M16*", "--status", "ok").stdout)
    assert row["id"][:8] in benchbook("list").stdout
    shown = benchbook("show", row["id"][:8].upper()).stdout
    for words in (
        "median",
        "calls per sample",
        "peak memory",
        "of the measured peak",
        "relative error",
        "vector set",
    ):
        assert words in shown
    assert json.loads(benchbook("show", row["id"], "--json").stdout) == json.loads(
        Path(row["raw_file"]).read_text()
    )


def test_a_failed_row_and_then_an_edit():
    grid = write_grid("1e3 µ.yaml", engines=[write_engine("mine", "gemm = np.matmul")])
    benchbook("run", "--configfile", grid)
    (first,) = stored()
    write_engine("mine", "gemm = np.dot")
    said = " ".join(benchbook("run", "--configfile", grid).stdout.split())
    assert re.search(rf"the code changed since {first.id}: fw .* -> .*%", said)
    write_engine("mine", "def gemm(a, b): 1 / 0")
    assert "failed: ZeroDivisionError" in benchbook("run", "--configfile", grid).stdout
    benchbook(
        "run", "--configfile", grid, "--strict", "--retry-failed", "--", "--config", "user=team", status=5
    )
    assert [record.user == "team" for record in stored()] == [False, False, False, True]
    assert "1 / 0" in benchbook("show", stored()[-1].id).stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "--configfile", "grid.yaml"], "grid.yaml, line 1: batch_sizes: must be greater"),
        (["run", "--configfile", "gone.yaml"], "gone.yaml: No such file"),
        (["run", "--configfile", "quik"], "did you mean 'quick'"),
        (["run", "--cores", "0"], "--cores takes a number"),
        (["show", "abc"], "no record"),
    ],
)
def test_bad_input_is_one_message_and_writes_nothing(arguments, message):
    write_grid(batch_sizes=0)
    done = benchbook(*arguments, status=2)
    assert message in done.stderr and done.stderr.count("\n") == 1
    assert [path.name for path in Path().iterdir()] == ["grid.yaml"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["--config", "seed"], "name=value"), (["--configfile", "gone.yaml"], "No such file")],
)
def test_bad_arguments_for_snakemake(arguments, message):
    assert message in benchbook("run", "--", *arguments, status=2).stderr


def test_snakemake_refuses_a_bad_grid_too():
    assert "did you mean 'seed'" in snakemake("--config", "sede=1", status=2).stderr
    assert not Path("results").exists()


def test_platform():
    facts = json.loads(benchbook("platform", "--json").stdout)
    assert facts["fingerprint"] in benchbook("platform").stdout
    assert facts["numba"] in ("numba-cpu", "numba-cuda")


def test_help_shows_flags_as_flags():
    assert re.search(r"--again +Measure every cell", benchbook("run", "--help").stdout)
    assert "..." not in benchbook("--help").stdout.partition("Commands:")[2]


@pytest.mark.parametrize("name", ["0123456701234567", "1e3", "1_000", "True", "O'Neil $x"])
def test_a_name_in_config_stays_as_typed(name):
    job = ["--configfile", write_grid(threads=[9999])]  # a skip is a record too, and a quick one
    snakemake(*job, "--config", f"user={name}")
    benchbook("run", *job, "--", "--config", f"user={name}", "seed=1")
    assert [record.user for record in stored()] == [name, name]
