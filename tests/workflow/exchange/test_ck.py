"""Collective Knowledge's experiment folders and its table."""

import csv
import hashlib
import io
import json
import re
from pathlib import Path

import pytest
from benchbook.workflow.exchange.readers.ck import folder as ck_folder
from benchbook.workflow.exchange.readers.ck.table import tally
from benchbook.workflow.exchange.readers.reading import Hints
from logs import CK_HEADS, DARKNET, ck_table, read

TAGS = ["explore", "time", "tinynet", "blas"]
OURS = ["explore", "caffe2-benchmark-mlp", "blas"]


def point(run=None, features=None, **env):
    """Returns a point's flat keys, each with a value per repetition."""
    flat = {f"##characteristics#run#{key}": value for key, value in (run or {"time_fw_ms": [4, 6]}).items()}
    flat |= {f"##features#{key}": [value] * 2 for key, value in (features or {}).items()}
    flat |= {f"##choices#env#{key}": [value] * 2 for key, value in ({"BATCH_SIZE": 2} | env).items()}
    return flat | {"##choices#data_uoa": ["caffe"] * 2}


def experiment(*points, name="one", tags=TAGS, declared=()):
    folder = Path("repo/experiment", name)
    (folder / ".cm").mkdir(parents=True)
    (folder / ".cm/meta.json").write_text(json.dumps({"tags": tags}))
    for index, keys in enumerate(points):
        flat = {f"{key}#all": values for key, values in keys.items()}
        flat |= {f"{key}#min": values[0] for key, values in keys.items()}
        files = {"flat": flat, "features_flat": {}, "features": {"choices_order": list(declared)}}
        for kind, content in files.items():
            (folder / f"ckp-{name}{index}.{kind}.json").write_text(json.dumps(content))
    return folder


def cells(folder):
    reading = read(folder)
    assert not reading.unreadable
    return [(each.cell.workload, each.cell.engine.name, each.cell.threads) for each in reading.records]


def test_a_second_batch_size_that_is_swept_tells_points_apart():
    folder = experiment(*(point(CK_CAFFE_BATCH_SIZE=1, BATCH_SIZE=size) for size in (8, 16)))
    assert [each[1] for each in cells(folder)] == ["caffe-blas[BATCH_SIZE=8]", "caffe-blas[BATCH_SIZE=16]"]


def test_an_unknown_precision_is_not_our_float32_network():
    (record,) = read(experiment(point(CK_PRECISION=8), tags=OURS)).records
    assert (record.cell.problem.op, record.dtype) == ("other", "8")


def test_a_swept_home_folder_gives_no_login():
    found = cells(experiment(point(WEIGHTS="/home/qwerty/"), point(WEIGHTS="/home/asdf")))
    assert len(set(found)) == 2 and "qwerty" not in str(found) and "asdf" not in str(found)


@pytest.mark.parametrize(
    ("fw", "bw", "fwbw", "ran"),
    [
        ([41, 43], [0, 0], [41, 43], {"fw": [0.041, 0.043]}),
        ([41, 43], [None, None], [41, 43], {"fw": [0.041, 0.043]}),
        ([41], [0.0], [0.0], {"fw": [0.041]}),
        ([0], [7], [7], {"bw": [0.007]}),
        ([0], [0], [9], {"fwbw": [0.009]}),
        ([1], [2], [0], {"fw": [0.001], "bw": [0.002]}),
        ([1], [2], [3], {"fw": [0.001], "bw": [0.002], "fwbw": [0.003]}),
    ],
)
def test_a_pass_that_did_not_run_is_absent(fw, bw, fwbw, ran):
    reading = read(experiment(point({"time_fw_ms": fw, "time_bw_ms": bw, "time_fwbw_ms": fwbw})))
    (record,) = reading.records
    assert record.status == "ok" and {name: record.values(name) for name in record.cell.passes} == ran
    assert ("did not run" in "".join(reading.notes)) == (len(ran) < 3)


@pytest.mark.parametrize(
    "run",
    [
        {"time_fw_ms": [0], "time_bw_ms": [0]},
        {"time_fw_ms": [4, 4], "time_bw_ms": [5, 0]},
        {"time_fw_ms": [4], "time_bw_ms": [0], "run_success": ["no"]},
    ],
)
def test_a_point_that_failed_still_does(run):
    assert read(experiment(point(run))).records[0].status == "failed"


def test_a_time_in_seconds_is_read_and_a_whole_programs_is_reported():
    reading = read(experiment(point({"time_fw_s": [0.5]}), point({"execution_time": [3.0]})))
    assert reading.records[0].values("fw") == [0.5] and "execution_time" in reading.unreadable[0].cause


@pytest.mark.parametrize(("fw", "is_doubted"), [(42.0, False), (4900.0, True)])
def test_a_forward_time_far_above_the_predictions_is_pointed_out(fw, is_doubted):
    reading = read(experiment(point({"time_fw_ms": [fw], "prediction_time_avg_s": [0.021]})))
    assert ("may include loading" in "".join(reading.assumptions)) == is_doubted


@pytest.mark.parametrize("key", ["OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "NTHREADS", "threads"])
def test_swept_threads_are_the_cells_threads(key):
    folder = experiment(*(point(MKL_NUM_THREADS=1, **{key: count}) for count in (1, "4")))
    assert cells(folder) == [("tinynet", "caffe-blas", 1), ("tinynet", "caffe-blas", 4)]


def test_threads_that_are_no_single_count_go_into_the_name():
    pairs = [(1, 2), (2, 1), (2, 2), ("auto", "auto")]
    found = cells(experiment(*(point(A_NUM_THREADS=a, B_NUM_THREADS=b) for a, b in pairs)))
    assert found[0] == ("tinynet", "caffe-blas[A_NUM_THREADS=1,B_NUM_THREADS=2]", None)
    assert len(set(found)) == 4 and [each[2] for each in found] == [None, None, 2, None]


@pytest.mark.parametrize(
    ("key", "values"),
    [
        ("ENABLE_FP16", (0, 1)),
        ("USE_HALF", ("no", "yes")),
        ("PRECISION", ("fp32", "half")),
        ("DTYPE", (32, 16)),
    ],
)
def test_half_precision_is_never_our_float32_workload(key, values):
    folder = experiment(*(point(**{key: each}) for each in values), tags=["sweep-fp16", *OURS])
    single, half = read(folder).records
    assert (single.cell.workload, single.cell.problem.op, single.dtype) == ("mlp", "network", "float32")
    assert (half.cell.problem.op, half.dtype) == ("other", "float16")
    assert (half.cell.workload, half.cell.batch_size) == ("caffe2-benchmark-mlp-float16", 2)
    assert single.cell.engine == half.cell.engine


@pytest.mark.parametrize(
    ("tags", "workload", "dtype"),
    [
        (["time", "tinynet", "fp16-cudnn"], "tinynet", "float16"),
        (["time_fp16", "tinynet", "cudnn"], "tinynet-float16", "float16"),
        (["time", "tinynet-int8", "cudnn"], "tinynet-int8", "int8"),
        (["time", "tinynet", "no-fp16"], "tinynet", None),
        (["caffe2-benchmark-mlp", "fp16-cudnn"], "caffe2-benchmark-mlp-float16", "float16"),
    ],
)
def test_a_dtype_among_the_tags_shows_in_a_name(tags, workload, dtype):
    (record,) = read(experiment(point(), tags=tags)).records
    assert (record.cell.workload, record.cell.problem.op, record.dtype) == (workload, "other", dtype)


def test_other_choices_name_the_engine_or_the_workload():
    points = [point(ALGO=0, RESOLUTION=128), point(ALGO=1, RESOLUTION=128), point(RESOLUTION=224)]
    assert cells(experiment(*points)) == [
        ("tinynet[RESOLUTION=128]", "caffe-blas[ALGO=0]", None),
        ("tinynet[RESOLUTION=128]", "caffe-blas[ALGO=1]", None),
        ("tinynet[RESOLUTION=224]", "caffe-blas", None),
    ]


@pytest.mark.parametrize("spelling", ["##choices#env#ALGO", "##env#ALGO"])
def test_a_declared_choice_is_named_from_the_first_point_on(spelling):
    folder = experiment(point(ALGO=0, FIXED=1), declared=[spelling, "##env#BATCH_SIZE"])
    assert cells(folder) == [("tinynet", "caffe-blas[ALGO=0]", None)]


def test_temporary_files_and_counts_that_follow_the_batch_size_are_no_choices():
    points = [
        point(BATCH_SIZE=size, CK_CAFFE_ITERATIONS=48 // size, CK_CAFFE_MODEL=f"/home/x/tmp-{name}.prototxt")
        for size, name in [(2, "a1B2c3"), (4, "Z_9yx8")]
    ]
    assert cells(experiment(*points)) == [("tinynet", "caffe-blas", None)] * 2
    counted = experiment(point(ITERATIONS=1), point(ITERATIONS=50), name="two", tags=["vgg"])
    assert [each[1] for each in cells(counted)] == ["caffe[ITERATIONS=1]", "caffe[ITERATIONS=50]"]


@pytest.mark.parametrize(
    "values", [("/home/ann/a/lib.so", "/home/ann/b/lib.so"), ("x" * 2000 + "1", "x" * 2000)]
)
def test_a_path_or_a_long_value_tells_points_apart_without_being_shown(values):
    first, second = (each[1] for each in cells(experiment(*(point(LIB=each) for each in values))))
    assert first != second and "ann" not in first and len(first) < 200


@pytest.mark.parametrize(
    ("env", "tags", "second"),
    [
        ({"OMP_NUM_THREADS": 4}, ["other-script"], ("tinynet", "caffe-blas", 4)),
        ({"ENABLE_FP16": 1}, [], ("tinynet-float16", "caffe-blas", None)),
        ({"ALGO": 1}, [], ("tinynet", "caffe-blas[ALGO=1]", None)),
        ({}, ["tuned"], ("tinynet", "caffe-blas[tuned]", None)),
        ({}, ["2018-04-04T06:03:23"], ("tinynet", "caffe-blas", None)),
        ({}, [], ("tinynet", "caffe-blas", None)),
    ],
)
def test_sibling_experiments_share_a_cell_only_if_nothing_sets_them_apart(env, tags, second, monkeypatch):
    folders = [experiment(point()), experiment(point(**env), name="two", tags=TAGS + tags)]
    assert cells(Path("repo")) == [("tinynet", "caffe-blas", None), second]
    together = read(Path("repo")).records
    assert [read(folder).records[0] for folder in folders] == together
    monkeypatch.chdir(folders[1])
    assert read(Path()).records == together[1:]


def test_siblings_that_ran_other_passes_need_no_marks():
    experiment(point({"time_fw_ms": [4], "time_bw_ms": [8]}))
    experiment(point({"time_fw_ms": [4], "time_bw_ms": [0]}, SKIP_BACKWARD=1), name="two")
    assert cells(Path("repo")) == [("tinynet", "caffe-blas", None)] * 2


def test_siblings_from_two_machines_need_no_marks():
    for name in ("a", "b"):
        experiment(point(features={"platform#platform#name": name}, FLAG=name), name=name, tags=[*TAGS, name])
    assert cells(Path("repo")) == [("tinynet", "caffe-blas", None)] * 2


@pytest.mark.parametrize(
    ("library", "features", "gpu"),
    [
        ("cudnn", {"platform#gpu#name": "Example GPU 9"}, "Example GPU 9"),
        ("opencl", {"platform#gpu#name": "Display", "gpgpu@0#gpgpu#name": "Compute"}, "Compute"),
        ("cpu", {"platform#gpu#name": "Display"}, None),
        ("cudnn", {"platform#gpu#name": ""}, None),
    ],
)
def test_the_gpus_name_is_kept(library, features, gpu):
    assert read(experiment(point(features=features), tags=["tinynet", library])).records[0].cell.gpu == gpu


def test_results_without_a_flat_file_are_reported():
    folder = experiment(point())
    for name in ("ckp-lost.0001.json", "ckp-lost.features.json", "ck-stat-flat-characteristics.json"):
        (folder / name).write_text("{}")
    reading = read(folder)
    assert len(reading.records) == 1
    assert [each.place for each in reading.unreadable] == ["ckp-lost", "ck-stat-flat-characteristics.json"]


def test_a_damaged_point_costs_only_itself():
    folder = experiment(point(), point())
    (folder / "ckp-one0.flat.json").write_text('{"##char')
    reading = read(folder)
    assert [each.alias for each in reading.records] == ["one1"]
    assert "ckp-one0.flat.json is not valid JSON" in reading.unreadable[0].cause


def test_a_point_has_the_hash_of_its_flat_file():
    folder = experiment(point())
    (result,) = ck_folder.read(folder, Hints())
    assert result.sha256 == hashlib.sha256((folder / "ckp-one0.flat.json").read_bytes()).hexdigest()


def table_with_fw(cell, head="FW time (sec.)"):
    text = ck_table("\t").replace("4 repetitions\t", f"4 repetitions\t{cell}")
    return text.replace("\tFW time (sec.)", f"\t{head}")


def test_the_tables_time_columns_are_read_or_named():
    assert read(table_with_fw("90", "BW time (ms)")).records[0].imported.times["bw"].min_s == 0.09
    skipped = read(table_with_fw("0.000")).records[0]
    assert (skipped.status, skipped.cell.passes, skipped.imported.repetitions) == ("ok", ("fwbw",), 4)
    assert "column total time" in read(table_with_fw("9", "Total time")).notes[0]


def test_a_half_precision_row_is_not_our_workload():
    record = read(ck_table().replace("(blas, cpu)", "(fp16, cuda)")).records[0]
    assert (record.cell.workload, record.dtype) == ("caffe2-benchmark-mlp-float16", "float16")
    assert record.cell.problem.op == "other"


@pytest.mark.parametrize("between", [" |\n", " | ", "\t"])
@pytest.mark.parametrize("lines", [1, 5, 1000])
def test_the_tally_counts_the_rows_after_a_heading(between, lines):
    split = ("1) step | before the table\n" + DARKNET + (ck_table(between) + "\n") * 3).split("\n")
    blocks = ["\n".join(split[at : at + lines]) for at in range(0, len(split), lines)]
    counts = list(tally(blocks))
    assert len(counts) == len(blocks) and counts[-1] == 6


def saved(**dialect):
    """Returns the table as a spreadsheet saves it, which quotes a cell of several lines."""
    rows = re.split(r"\n(?=\d\) )", ck_table("\t").removesuffix("\n"))
    file = io.StringIO()
    csv.writer(file, **dialect).writerows(row.split("\t") for row in rows)
    return file.getvalue()


@pytest.mark.parametrize(
    "text",
    [
        saved(delimiter="\t"),
        saved(delimiter="\t", quoting=csv.QUOTE_ALL),
        ck_table("\t").replace(CK_HEADS.replace(",", "\t"), CK_HEADS.replace(",", "\t").upper()),
        ck_table("\t").replace("\t2\t", "\t2.0\t"),
    ],
)
def test_a_table_that_went_through_a_spreadsheet_gives_the_same_records(text):
    reading = read(text)
    assert reading.records == read(ck_table()).records and not reading.unreadable


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (saved(delimiter=","), "saved as CSV"),
        (saved(delimiter=";"), "saved as CSV"),
        ("Replay\tFail?\tAll raw files\n\tNo\t1) 0123456789abcdef\n", "does not start with"),
        ("All raw files\tNetwork\tFail?\nfirst: 1) 0123456789abcdef\tnet\tNo\nend", "does not start with"),
    ],
)
def test_a_table_in_another_layout_is_reported(text, cause):
    reading = read(text)
    assert not reading.records and cause in reading.unreadable[0].cause
