"""Importing a file again retracts what an earlier release misread in it, and nothing else."""

import hashlib
import json
import shutil
from pathlib import Path

import pytest
from benchbook.workflow.exchange.importing import Importer
from benchbook.workflow.records.store import Store
from logs import CSV, DEEPCL, TEXTS, ck_table, gbench, invoke, read, write
from running import CHECKOUT, stored

FILES = CHECKOUT / "tests" / "fixtures" / "misread"
DATES = ["2024-03-25T00:00:00+00:00", "2024-04-02T00:00:00+00:00"]
MACHINE = ("--machine", "M")  # This is what the release was given.


@pytest.fixture
def misread():
    """A store with what release 386b199 made of all the files."""
    invoke("import", FILES / "read-by-386b199.zip")
    return {each.id: each for each in stored()}


def again(name, *flags):
    (report,) = invoke("import", FILES / name, *flags, "--json").json
    return report


def earlier(content, **hints):
    """Stores today's reading of the content as a release without file hashes would have."""
    return Importer(Store()).add(read(content, **hints).records)[0]


@pytest.mark.parametrize(
    ("name", "column", "right"),
    [
        ("julia-silenced.txt", "workload", ["sum-400x300-axis1"]),
        ("julia-commented-out.txt", "workload", ["sum-400x300-axis1"]),
        ("julia-let.txt", "workload", ["sum($a, dims=1)"]),
        ("julia-gpu-arrays.txt", "workload", ["sum-64x64-axis0", "sum-2048x2048-axis0"]),
        ("julia-gpu-arrays.txt", "type", ["cuda", "cuda"]),
        ("julia-btime.txt", "fw_min_s", [21.5e-6, 30e-6]),
        ("julia-btime.txt", "fw_mean_s", [None, 36e-6]),
        ("gbench-same-name.json", "fw_mean_s", [10e-9, 900e-9]),
        ("gbench-old-inf.json", "fw_mean_s", [31e-9, 240e-9]),
        ("ck-forward-only", "fw_median_s", [0.042]),
        ("ck-forward-only", "fwbw_mean_s", [None]),
        ("ck-swept-threads", "threads", [1, 4]),
        ("ck-gpu-name", "gpgpu", ["Example GPU 9"]),
        ("dates-from-a-spreadsheet.csv", "date", DATES),
        ("dates-with-month-names.csv", "date", DATES),
    ],
)
def test_what_the_release_misread_or_refused_is_read_rightly(name, column, right):
    assert [row[column] for row in again(name)["records"]] == right


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("julia-gpu-arrays.txt", 2),
        ("gbench-same-name.json", 1),
        ("ck-forward-only", 1),
        ("ck-swept-threads", 2),
        ("ck-gpu-name", 1),
        ("julia-btime.txt", 0),
    ],
)
def test_a_misreading_is_retracted_once_and_stays_in_the_store(misread, name, count):
    report = again(name, *MACHINE)
    assert len(report["retracted"]) == count and not report["doubtful"]
    right = {each["id"] for each in report["records"]}
    assert {each.id for each in stored()} == (misread.keys() - set(report["retracted"])) | right
    assert set(Store().names()) == misread.keys() | right
    for each in Store().retractions(pytest.fail).values():
        assert any(record_id in each.why for record_id in right)
    assert again(name, *MACHINE) == report | {"new": 0, "retracted": []}


@pytest.mark.parametrize("name", ["julia-silenced.txt", "julia-commented-out.txt", "julia-let.txt"])
def test_no_trial_is_left_under_the_earlier_array(misread, name):
    assert "sum-20x10-axis1" in {each.cell.workload for each in misread.values()}
    assert "retracted" in invoke("import", FILES / name, *MACHINE).err
    assert "sum-20x10-axis1" not in {each.cell.workload for each in stored()}


def test_an_alias_names_the_right_record(misread):
    for each in again("ck-swept-threads")["records"]:
        assert invoke("show", each["alias"], "--json").json["id"] == each["id"]


def test_a_record_that_was_restored_stays(misread):
    (old,) = again("gbench-same-name.json", *MACHINE)["retracted"]
    invoke("retract", old, "--undo")
    assert not again("gbench-same-name.json", *MACHINE)["retracted"]
    assert old in {each.id for each in stored()}


@pytest.mark.parametrize("flags", [("--machine", "other"), ()])
def test_a_misreading_on_another_machine_is_named_and_kept(misread, flags):
    report = again("gbench-same-name.json", *flags)
    (doubtful,) = report["doubtful"]
    assert not report["retracted"] and "its machine is M" in doubtful["why"]
    said = invoke("import", FILES / "gbench-same-name.json", *flags).err
    assert doubtful["id"] in said and "benchbook retract" in said


@pytest.mark.parametrize(("old", "new"), [("2024-05-02", "2024-05-03"), ("900.0", "901.0")])
def test_another_run_of_the_same_benchmarks_retracts_nothing(misread, old, new):
    text = (FILES / "gbench-same-name.json").read_text().replace(old, new)
    (report,) = invoke("import", write(text), *MACHINE, "--json").json
    assert (report["new"], report["retracted"], report["doubtful"]) == (2, [], [])


@pytest.mark.parametrize("flags", [MACHINE, ("--engine", "e", "--device", "cpu"), ("--date", "2020-01-01")])
@pytest.mark.parametrize("name", TEXTS)
def test_a_right_reading_is_left_alone_whatever_the_flags(name, flags):
    earlier(TEXTS[name])
    assert "0 new" in invoke("import", write(TEXTS[name])).out
    (report,) = invoke("import", write(TEXTS[name]), *flags, "--batch-size", 3, "--json").json
    assert (report["retracted"], report["doubtful"]) == ([], [])


def test_a_table_with_the_same_lone_time_is_only_in_doubt():
    (old,) = earlier("platform,op,m,n,k,time_ms\nA,gemm,8,8,8,0.5")
    table = "platform,op,m,n,k,time_ms\nA,gemm,9,8,8,0.5\n"
    (report,) = invoke("import", write(table), "--json").json
    assert not report["retracted"] and [each["id"] for each in report["doubtful"]] == [old.id]
    # One equal time among many others is chance.
    (report,) = invoke("import", write(table + "A,gemm,1,1,1,1\nA,gemm,2,2,2,2"), "--json").json
    assert (report["retracted"], report["doubtful"]) == ([], [])


def test_another_benchmark_with_the_same_date_and_time_is_not_retracted():
    earlier(gbench({"name": "one", "real_time": 9}))
    (report,) = invoke("import", write(gbench({"name": "two", "real_time": 9})), "--json").json
    assert (report["new"], report["retracted"]) == (1, [])


def test_a_pooled_record_is_matched_with_its_namesakes_and_not_with_others():
    pooled = [{"name": "a", "real_time": time} for time in (1, 2)]
    (old,) = earlier(gbench(*pooled))
    apart = [each | {"family_index": at} for at, each in enumerate([{"name": "b", "real_time": 1}, *pooled])]
    (report,) = invoke("import", write(gbench(*apart)), "--json").json
    assert report["retracted"] == [old.id]
    assert report["records"][0]["id"] not in Store().retractions(pytest.fail)[old.id].why


def test_a_reading_that_lacked_a_pass_is_retracted():
    table = ck_table().replace("4 repetitions |\n |", "4 repetitions |\n0.1 |")
    old, _ = earlier(table.replace("| FW time", "| Unread time").replace("\nFW time", "\nUnread time"))
    (report,) = invoke("import", write(table), "--json").json
    assert (old.cell.passes, report["retracted"]) == (("fwbw",), [old.id])


def test_a_reading_that_lacked_the_batch_is_retracted_unless_a_flag_gives_it():
    folder = Path(shutil.copytree(FILES / "ck-gpu-name", "experiment"))
    (features,) = folder.glob("*.features_flat.json")
    text = features.read_text()
    features.write_text(text.replace("##choices#env#CK_CAFFE_BATCH_SIZE", "unread"))
    (old,) = earlier(folder)
    assert not invoke("import", folder, "--batch-size", 7, "--json").json[0]["retracted"]
    features.write_text(text)
    assert invoke("import", folder, "--json").json[0]["retracted"] == [old.id]


def test_an_engine_that_only_the_old_record_names_keeps_it():
    pooled = [{"name": "a", "real_time": time} for time in (1, 2)]
    earlier(gbench(*pooled), engine="mine")
    apart = [each | {"family_index": at} for at, each in enumerate(pooled)]
    (report,) = invoke("import", write(gbench(*apart)), "--json").json
    assert not report["retracted"] and "its engine is mine" in report["doubtful"][0]["why"]


def test_a_run_that_was_retracted_does_not_come_back_in_silence(misread):
    invoke("retract", "c000000000000001", "--why", "it was throttled")
    assert "it was throttled" in invoke("import", FILES / "ck-gpu-name", *MACHINE).err


def test_a_grown_report_holds_each_run_once():
    first, second = ({"name": "a", "real_time": 5 + at, "family_index": at} for at in range(2))
    invoke("import", write(gbench(first)))
    for entries in ([first, second], [first], [first, second]):
        invoke("import", write(gbench(*entries)))
        assert sorted(each.cell.workload for each in stored()) == ["a #1", "a #2"]


def test_a_grown_experiment_holds_each_point_once():
    folder = Path(shutil.copytree(FILES / "ck-swept-threads", "experiment"))
    for path in folder.glob("*.features_flat.json"):
        path.write_text(path.read_text().replace("OPENBLAS_NUM_THREADS", "ALGO"))
    later = list(folder.glob("*4.flat.json"))
    later[0].rename("aside")
    invoke("import", folder)
    Path("aside").rename(later[0])
    invoke("import", folder)
    assert sorted(each.cell.engine.name for each in stored()) == ["caffe-cpu[ALGO=1]", "caffe-cpu[ALGO=4]"]


def test_a_record_with_a_hash_is_never_taken_for_a_misreading():
    invoke("import", write(gbench()))
    (report,) = invoke("import", write(gbench().replace("copy/8", "fill/8")), "--json").json
    assert (report["new"], report["retracted"], report["doubtful"]) == (1, [], [])


@pytest.mark.parametrize("content", [CSV.encode("utf-16"), DEEPCL.encode()])
def test_an_import_keeps_the_hash_of_its_file(content):
    invoke("import", write(content))
    sha256 = hashlib.sha256(content).hexdigest()
    assert {each.imported.file_sha256 for each in stored()} == {sha256}
    assert sha256 in "".join(invoke("show", stored()[0].id).out.split())


def test_a_point_keeps_the_hash_of_its_own_file():
    for row in again("ck-swept-threads")["records"]:
        kept = json.loads(Path(f"results/records/{row['id']}.json").read_text())["imported"]["file_sha256"]
        content = (FILES / "ck-swept-threads" / f"ckp-{row['alias']}.flat.json").read_bytes()
        assert kept == hashlib.sha256(content).hexdigest()
