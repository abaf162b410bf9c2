"""The grid as Snakemake's jobs and targets, with a Snakemake user's habits."""

import json
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest
from benchbook.workflow import load_results
from benchbook.workflow.base.errors import InputError
from benchbook.workflow.grid.names import encoded
from benchbook.workflow.grid.targets import narrowed
from benchbook.workflow.records.store import Store
from running import CHECKOUT, TINY, benchbook, command, planned, snakemake, stored, write_engine, write_grid

JOB = ["results/summary.csv", "--configfile", "grid.yaml"]
TWO_CELLS = [TINY | {"m": [16, 8]}]


def jobs_in(output):
    return sorted(re.findall(r"rule measure:\n(?:.*\n)*? +wildcards: (.*)", output))


def test_a_dry_run_lists_the_grids_jobs():
    grid = {"networks": ["alexnet", "mlp", "vgga"], "batch_sizes": [1, 5], "operators": []}
    write_grid(**grid, engines=["numba-cpu", "torch-cpu"])
    assert jobs_in(snakemake(*JOB, "-n").stdout) == [
        f"platform=local, workload={network}, batch={batch}, threads=1"
        for network in grid["networks"]
        for batch in grid["batch_sizes"]
    ]
    assert not Path("results").exists()


def test_finished_jobs_stay_in_the_dag_and_can_be_forced():
    write_grid(operators=TWO_CELLS, threads=None)
    snakemake(*JOB)
    first = stored()
    assert [record.cell.problem.m for record in first] == [8, 16]  # the cheaper one first
    shutil.rmtree("results/jobs")  # the store alone says what is measured
    assert not jobs_in(command("snakemake", "-s", CHECKOUT / "Snakefile", *JOB, "-n").stdout)
    assert (
        len(re.findall(r'"measure.*workload: gemm-m\d+-n9-k10.*dashed', snakemake(*JOB, "--dag").stdout)) == 2
    )
    markers = re.findall(r"(?m)^(\S+gemm\S+)\t.*\tno update$", snakemake(*JOB, "--summary").stdout)
    assert len(markers) == 2

    snakemake(*JOB, "-R", "measure")
    assert stored()[:2] == first and set(load_results()["id"]) == {record.id for record in stored()[2:]}
    snakemake(max(markers), *JOB[1:], "--force")
    assert [record.cell.problem.m for record in stored()[4:]] == [8]
    Path(f"results/records/{first[1].id}.json").unlink()
    Path(f"results/records/{stored()[2].id}.json").unlink()
    assert ["m16" in job for job in jobs_in(snakemake(*JOB, "-n").stdout)] == [True]


def test_the_tables_are_written_again_only_when_they_are_stale():
    write_grid()
    snakemake(*JOB)
    table = Path("results/summary.csv").read_bytes()
    done = snakemake(*JOB)
    assert "Nothing to be done" in done.stderr and done.stdout.count("gemm-m8-n9-k10") == 1
    Path("results/summary.csv").write_text("saved by a spreadsheet")
    assert snakemake(*JOB).stdout.count("gemm-m8-n9-k10") == 1
    assert Path("results/summary.csv").read_bytes() == table


def test_cell_targets_measure_only_their_cells_and_share_a_job():
    engines = [
        "numpy",
        write_engine("mine", "gemm = np.matmul") | {"name": "a/b 1%"},
        write_engine("idle", ""),
    ]
    write_grid(operators=TWO_CELLS, engines=engines, repetitions=2)
    targets = [f"results/cells/local/gemm-m8-n9-k10/{name}.csv" for name in ("numpy", "a%2Fb%201%25")]
    snakemake(*targets, *JOB[1:])
    tables = [load_results(path) for path in targets]
    assert [table["engine"].item() for table in tables] == ["numpy", "a/b 1%"]
    assert len(stored()) == 2 and not Path("results/summary.csv").exists()
    turns = sorted((each.started, record.id) for record in stored() for each in record.repetitions)
    assert turns[0][1] == turns[3][1] != turns[1][1] == turns[2][1]
    assert "Nothing to be done" in snakemake(*targets, *JOB[1:]).stderr

    # The job is finished for the first target, and not for the second.
    snakemake(targets[0], *JOB, "--config", "operators=[{op: gemm, m: 8, n: 9, k: 10}]")
    summary = load_results()
    assert len(summary) == len(stored()) == 3
    own = [name for name in summary if "_ratio" not in name]  # A ratio needs the table's other rows.
    row = summary.query("engine == 'numpy'").reset_index(drop=True)
    assert list(row) == list(tables[0])
    pd.testing.assert_frame_equal(row[own], tables[0][own])


def test_strict_and_json_cover_a_cell_target():
    write_grid(engines=["numpy", write_engine("bad", "def gemm(a, b): return a @ b + np.float32(1)")])
    run = ["run", "--configfile", "grid.yaml", "--strict", "--json", "--"]
    for engine, status, shown in [("numpy", 0, "ok"), ("bad", 5, "failed"), ("bad", 5, "failed")]:
        said = benchbook(*run, f"results/cells/local/gemm-m8-n9-k10/{engine}.csv", status=status)
        assert [row["status"] for row in json.loads(said.stdout)] == [shown]


def test_the_tables_list_what_other_targets_measure():
    write_grid()
    snakemake(*JOB)
    cell = "results/cells/local/sum-100x100-axis1/numpy.csv"
    theirs = Store().add(stored()[0].changed(origin="elsewhere"))  # Its replay is brief, needing no verdict.
    for targets in ([JOB[0], cell], [f"results/replays/{theirs.id}.json", JOB[0]]):
        before = len(stored())
        snakemake(*targets, *JOB[1:])
        assert len(pd.read_csv("results/records.csv")) == len(stored()) > before


def test_a_dry_run_takes_its_cores_from_a_profile_and_leaves_no_job_pending():
    write_grid(threads=None)
    Path("one").mkdir()
    Path("one/config.yaml").write_text("cores: 1")
    run = ["snakemake", "-s", CHECKOUT / "Snakefile", *JOB, "--profile", "one"]
    command(*run)
    assert len(jobs_in(command(*run, "-n", "-R", "measure").stdout)) == 1
    assert "Nothing to be done" in command(*run, "-n").stdout


def test_a_run_in_another_directory_leaves_no_plan_behind():
    snakemake("--directory", "there", "--configfile", write_grid().absolute())
    assert len(load_results("there/results")) == 1 and not list(Path("there/results/.runs").iterdir())


def test_a_cell_target_needs_no_place_in_the_grid():
    write_grid(threads=[1, 9999], passes=["fw"])
    snakemake(target := "results/cells/one-core/mlp/batch-3/numba-cpu.csv", *JOB[1:])
    table = load_results(target)
    assert table[["workload", "batch_size", "platform"]].drop_duplicates().values.tolist() == [
        ["mlp", 3, "one-core"]
    ]
    assert table[["threads", "status"]].values.tolist() == [[1, "ok"], [9999, "skipped"]]
    assert table["fwbw_mean_s"].isna().all()


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        (("locl", "mlp", "1", "numpy"), "did you mean 'local'"),
        (("local", "alexnt", "1", "numpy"), "did you mean 'alexnet'"),
        (("local", "mlp", "1", "grid.py"), "unknown engine 'grid.py'"),
        (("local", "mlp", "0", "numpy"), "from 1 up, not '0'"),
        (("local", "mlp", None, "numpy"), "needs a batch size"),
        (("local", "gemm-m8-n9-k10", "1", "numpy"), "leave out batch-1/"),
    ],
)
def test_a_wrong_cell_target_names_its_fault(parts, message):
    with pytest.raises(InputError, match=f"the target cells/.*{message}"):
        narrowed(planned().grid, *parts)


def test_any_name_is_one_part_of_a_path():
    names = ["..", ".", "-x", "a/b", "a%2Fb", "a b", "{a}", "µ", "语" * 200, "语" * 199, "a,b=c:d", "a~b"]
    parts = [encoded(name) for name in names]
    assert len(set(parts)) == len(names)
    assert all(re.fullmatch(r"[\w%][\w%.~]*", part) and len(part.encode()) < 240 for part in parts)


KILLS_ITS_JOB = """
def gemm(a, b):
    if len(a) == 8 and os.path.exists("kill"):
        os.kill(os.getppid(), 9)
    return a @ b
"""
MODULE = """
from benchbook.workflow import SNAKEFILE

rule all:
    input: "count.txt"

module bench:
    snakefile: SNAKEFILE
    config: config["bench"]
    prefix: "my bench"

use rule * from bench as bench_*

rule count:
    input: "my bench/results/summary.csv"
    output: "count.txt"
    shell: "wc -l < {input:q} > {output}"
"""


def test_a_failed_job_does_not_stop_the_others():
    write_grid(operators=TWO_CELLS, engines=[write_engine("mine", KILLS_ITS_JOB)])
    Path("kill").touch()
    assert "logs/local/gemm-m8-n9-k10/" in snakemake(*JOB, status=1).stderr
    assert [record.cell.problem.m for record in stored()] == [16]


def test_another_workflow_takes_ours_in_as_a_module():
    def run(*arguments, status=0, **keys):
        grid = json.loads(write_grid(engines=[engine], **keys).read_text())
        Path("config/config.yaml").write_text(json.dumps({"samples": ["theirs"], "bench": grid}))
        return command("snakemake", "--cores", 2, *arguments, status=status).stderr

    def records():
        return len(list(Path("my bench/results/records").iterdir()))

    Path("config").mkdir()
    Path("Snakefile").write_text(f'configfile: "config/config.yaml"\n{MODULE}')
    engine = write_engine("mine", KILLS_ITS_JOB)
    Path("kill").touch()
    assert "1 job did not finish" in run(operators=TWO_CELLS, status=1)
    assert records() == 1 and not Path("count.txt").exists()
    Path("kill").unlink()
    run(operators=TWO_CELLS)
    assert Path("count.txt").read_text().strip() == "3"
    assert "Nothing to be done" in run(operators=TWO_CELLS)

    run(operators=TWO_CELLS[:1], seed=1)
    assert records() == 4
    run("-R", "bench_measure")
    assert records() == 5 and Path("count.txt").read_text().strip() == "2"
    run(page := "my bench/results/report.html")
    run("my bench/results/cells/local/sum-100x100-axis1/numpy.csv")  # summary.csv does not list this one
    run()
    assert "6 records" in run(page)
    assert "put it in quotes" in run(user=123, status=2)
    assert not Path("results").exists() and not list(Path("my bench/results/.runs").iterdir())


def test_snakemakes_only_lint_is_for_conda():
    """Rules use the environment that planned them, since the records name its libraries."""
    titles = set(re.findall(r"(?m)^ +\* (.*):$", snakemake("--lint", status=1).stderr))
    assert titles == {"Specify a conda environment or container for each rule."}


def test_the_readme_shows_the_rule_graph():
    dot = snakemake(
        "--rulegraph", "--", "results/report.html", "results/cells/local/mlp/batch-1/numba.csv"
    ).stdout
    names = dict(re.findall(r'(\d+)\[label = "(\w+)"', dot))
    edges = {(names[a], names[b]) for a, b in re.findall(r"(\d+) -> (\d+)", dot)}
    shown = re.search(r"```mermaid\n(.*?)```", (CHECKOUT / "README.md").read_text(), re.DOTALL)[1]
    assert edges == set(re.findall(r"(\w+)(?:\[.*\])? --> (\w+)", shown))
