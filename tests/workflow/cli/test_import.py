"""Other tools' results through the commands. No test here asserts a time that was measured."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from benchbook.workflow import load_results
from benchbook.workflow.analysis.rows import index_of
from benchbook.workflow.records.store import Store
from logs import DARKNET, DEEPCL, JULIA, TEXTS, ck_table, gbench, invoke, write
from making import make_cell, make_record
from running import BIN, TINY, measure, missing, stored, write_engine

TINY_CSV = "platform,op,m,n,k,engine,threads,device,time_s\nlocal,gemm,8,9,10,numpy,1,cpu,1e-9\n"


def test_importing_twice_adds_nothing_and_repeated_runs_are_kept():
    assert "3 new, 0 already here" in invoke("import", write(DARKNET)).out
    before = stored()
    assert "0 new, 3 already here" in invoke("import", write(DARKNET.encode("utf-16"), "copy.log")).out
    assert stored() == before
    assert "3 new, 3 already here" in invoke("import", write(DARKNET * 2)).out
    assert "3 new" in invoke("import", write(DARKNET), "--machine", "other").out


def test_runs_without_a_date_keep_the_order_of_their_import():
    files = [write(DEEPCL.replace("12.5", str(time)), f"{time}.log") for time in (5, 3, 9, 1)]
    invoke("import", *files[:3], "--machine", "A")
    invoke("import", files[3], "--machine", "A")
    assert [record.values("fw") for record in stored()] == [[0.005], [0.003], [0.009], [0.001]]


def test_flags_fill_in_only_what_the_file_does_not_say():
    done = invoke("import", write(DEEPCL))
    assert "assuming that the batch size is 128" in done.err and "names no machine" in done.err
    unknown = ("platform", "machine", "type", "date", "user", "threads", "project_commit", "fw_std_s")
    assert [invoke("list", "--json").json[0][key] for key in unknown] == [None] * len(unknown)

    flags = ["--machine", "K5", "--device", "cuda", "--date", "2020-01-02T03:00+01:00", "--commit", "abc"]
    (report,) = invoke("import", "log.txt", *flags, "--engine", "cl", "--json").json
    wanted = {"platform": "K5", "machine": "K5", "type": "cuda", "engine": "cl", "project_commit": "abc"}
    assert report["records"][0].items() >= (wanted | {"date": "2020-01-02T02:00:00+00:00"}).items()

    done = invoke("import", write(TINY_CSV), "--machine", "K5", "--json")
    assert done.json[0]["records"][0]["platform"] == "local" and "--machine is not used" in done.err


@pytest.mark.parametrize("flag", [("--date", "1/2/2024"), ("--machine", " "), ("--batch-size", "0")])
def test_a_bad_flag_writes_nothing(flag):
    assert flag[0] in invoke("import", write(DEEPCL), *flag, status=2).err and not Path("results").exists()


def test_a_line_that_cannot_be_read_costs_only_itself_unless_strict():
    write(DARKNET + "Matrix Multiplication 3x")
    assert "--strict refuses" in invoke("import", "log.txt", "--strict", status=2).err
    assert not Path("results").exists()
    assert "log.txt, line 5: expected" in invoke("import", "log.txt").err and len(stored()) == 3
    done = invoke("import", write("hello", "notes.txt"), "absent.txt", write(DEEPCL), status=2)
    assert "notes.txt: its format is unknown" in done.err and "absent.txt" in done.err and len(stored()) == 4


def test_a_pipe_will_do():
    done = subprocess.run(
        [BIN / "benchbook", "import", "/dev/stdin"], input=DEEPCL, text=True, capture_output=True
    )
    assert "1 new" in done.stdout, done.stderr


def test_a_terminal_that_shows_only_ascii_will_do():
    command, variables = (
        [BIN / "benchbook", "import", write(JULIA)],
        os.environ | {"PYTHONIOENCODING": "ascii"},
    )
    done = subprocess.run(command, env=variables, text=True, capture_output=True)
    assert done.returncode == 0 and r"9.50 \xb5s" in done.stdout, done.stdout + done.stderr


def test_every_view_of_every_import_says_unchecked(monkeypatch, tmp_path):
    invoke("import", *(write(text, name) for name, text in TEXTS.items()))
    records = stored()
    timed = [record for record in records if record.status == "ok"]
    assert invoke("list").out.count("ok, unchecked") == len(timed) == 11
    assert not any(each["checked"] for each in invoke("list", "--json").json)
    for record in records:
        assert ("unchecked  imported from" in invoke("show", record.id).out) == (record in timed)
    assert invoke("history", "--all").out.count("unchecked") == len(timed) + 1  # DeepCL has two passes
    assert "min 250 ms" in invoke("list", "--source", "ck").out

    assert not invoke("export", "-o", tmp_path / "all.zip").err
    (tmp_path / "theirs").mkdir()
    monkeypatch.chdir(tmp_path / "theirs")
    invoke("import", tmp_path / "all.zip")
    assert stored() == records
    assert "0 new" in invoke("import", write(JULIA)).out


def test_the_sources_own_id_is_an_alias():
    invoke("import", write(ck_table()))
    shown = invoke("show", "0123456789ABCDEF").out
    assert "expected value" in shown and "half range" in shown and "mean" not in shown and "std" not in shown
    assert invoke("show", "01234", "--json").json["imported"]["alias"] == "0123456789abcdef"


def test_an_import_stands_beside_ours_but_measures_no_cell():
    invoke("import", write(TINY_CSV))
    assert len(missing()) == 1
    (ours,) = measure()
    table = load_results()
    assert table[["source", "checked"]].values.tolist() == [["csv", False], ["benchbook", True]]
    assert set(table["workload_id"]) == {ours.cell.workload_id}
    assert Path("results/summary.md").read_text().count("1 repetition, unchecked") == 1


def test_an_import_gives_a_ratio_but_no_verdict():
    header = "platform,op,m,n,k,time_s\n"
    invoke("import", write(header + "A,gemm,100,100,100,0.1\nA,gemm,100,100,100,0.9\nA,gemm,100,100,100,0\n"))
    fast, slow, failed = (record.id for record in stored())
    ours = Store().add(make_record((1.0, 1.0, 1.0))).id
    for old, new, status, ratio in [
        (fast, slow, 4, 9),
        (fast, ours, 6, 10),
        (ours, fast, 6, 0.1),
        (ours, failed, 4, None),
    ]:
        (cell,) = invoke("compare", old, new, "--json", status=status).json["cells"]
        assert cell["ratio"] == pytest.approx(ratio) and cell["interval"] is None
    assert invoke("compare", fast, ours, status=6).out.count("(unchecked)") == 1
    assert "leave out --paired" in invoke("compare", fast, ours, "--paired", status=2).err


def test_a_minimum_is_held_against_a_minimum():
    invoke("import", write(ck_table().replace("0.250\n(0.300 ± 0.020)\n4 repetitions |\n", " |\n0.250")))
    theirs = index_of(Store()).find("0123456789abcdef")
    ours = Store().add(make_record((0.5, 2.0, 2.0), cell=make_cell(problem=theirs.cell.problem)))
    done = invoke("compare", "0123456789abcdef", ours.id, status=6)
    assert "min 500 ms" in done.out and " 2.000 " in done.out and "min over min" in done.out


def test_replay_runs_an_imported_workload_here():
    invoke("import", write(TINY_CSV.replace("local", "Elsewhere")), write(gbench(), "other.json"))
    theirs, undefined = stored()
    engine = write_engine("mine", "gemm = np.matmul")["file"]
    (cell,) = invoke("replay", theirs.id, "--engine", engine, "--json", status=6).json["cells"]
    ours = index_of(Store()).find(cell["new_id"])
    assert ours.checked and ours.replay_of == theirs.id and not cell["checked"]
    assert (ours.cell.platform, ours.cell.problem.k) == ("local", TINY["k"])
    assert cell["ratio"] == pytest.approx(sum(ours.values("fw")) / 3 / 1e-9)

    assert "no definition of its workload" in invoke("replay", undefined.id, status=2).err
    assert "leave out --paired" in invoke("replay", theirs.id, "--paired", status=2).err
    invoke("export", theirs.id, "-o", "baseline.zip")
    assert "no baseline" in invoke("replay", "--baseline", "baseline.zip", status=2).err


def test_a_time_that_we_could_not_check_is_marked_too():
    record = make_record()
    repetitions = [each.changed(checks=(), unchecked="no reference for Erf") for each in record.repetitions]
    record = Store().add(record.changed(repetitions=repetitions))
    assert "ok, unchecked" in invoke("list").out and "no reference for Erf" in invoke("show", record.id).out
    assert not invoke("compare", record.id, record.id, "--json").json["cells"][0]["checked"]


def exported():
    invoke("export", "--format", "gbench", "-o", "out.json")
    return {each["name"]: each for each in json.loads(Path("out.json").read_text())["benchmarks"]}


def test_gbench_has_the_newest_time_of_each_cell_under_a_steady_name():
    store, name = Store(), "product/fw/made-up/threads:2"
    store.add(make_record((1.0, 1.0, 1.0)))
    assert exported()[name]["real_time"] == 1e9
    store.add(make_record((1.0, 2.0, 6.0), day=1))
    (entry,) = exported().values()
    wanted = {
        "name": name,
        "real_time": 3e9,
        "median_ns": 2e9,
        "time_unit": "ns",
        "iterations": 3,
        "threads": 2,
    }
    assert entry.items() >= wanted.items()

    (report,) = invoke("import", "out.json", "--json").json
    assert report["records"][0]["fw_mean_s"] == 3.0
    store.add(make_record(origin="theirs"))
    assert len([each for each in exported() if each.startswith(f"{name}/") and "unchecked" not in each]) == 2


def test_gbench_makes_up_no_time():
    Store().add(make_record())
    Store().add(make_record((), day=1))
    assert "nothing to write" in invoke("export", "--format", "gbench", "-o", "out.json", status=2).err
    invoke("import", write(ck_table()))
    (entry,) = exported().values()
    assert entry["name"].endswith("/unchecked_min") and entry["aggregate_name"] == "min"
    assert (entry["real_time"], entry["cpu_time"]) == (0.25e9, None)


def test_gbench_overwrites_only_its_own_files():
    Store().add(make_record())
    write(gbench(), "out.json")
    assert "left alone" in invoke("export", "--format", "gbench", "-o", "out.json", status=2).err
    assert Path("out.json").read_text() == gbench()
