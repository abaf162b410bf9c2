"""What each format's text means."""

import json
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

import pytest
from benchbook.kernels.problems import Conv, Gemm, Reduce, Window
from benchbook.workflow.analysis.rows import row
from benchbook.workflow.base.errors import InputError
from benchbook.workflow.workloads.catalogue import network, suite
from logs import CONV, DARKNET, DEEPCL, JULIA, LAYER, SAMPLES, ck_table, gbench, needs_samples, read


def times(record, name="fw"):
    return [row(record)[f"{name}_{each}_s"] for each in ("min", "median", "mean", "std")]


def kinds(record):
    return [each.kind for each in record.warnings]


def test_darknet_gives_the_time_of_one_call():
    reading = read(DARKNET)
    first, second, zero = reading.records
    assert first == second and first.cell.problem == Gemm(20, 100, 50, trans_a=True)
    assert times(first) == [0.0002, 0.0002, 0.0002, None] and not first.warnings
    assert (zero.status, times(zero)) == ("failed", [None] * 4) and "resolution" in zero.reason
    assert not reading.unreadable and "SSE" in "".join(reading.notes)


def test_darknets_cpu_line_is_in_seconds_whatever_it_says():
    reading = read("Matrix Multiplication 4x5 * 5x6, TA=0, TB=1: 0.500000 ms")
    assert times(reading.records[0])[0] == 0.05 and "marked ms is in seconds" in reading.assumptions[1]


@pytest.mark.parametrize(
    ("text", "doubted"),
    [
        (DARKNET.replace("1.020000", "2.040000"), True),
        (DARKNET.replace("1.020000", "inf"), True),
        (DARKNET.replace("0.002000 s, 1.020000", "0.000002 s, 850.0"), False),  # the time is rounded
        (CONV, False),
        (CONV.replace("0.100000", "0.120000"), True),
        ("platform,op,m,n,k,time_ms,gflops\nA,gemm,100,100,100,1.000,2.0", False),
        ("platform,op,m,n,k,time_ms,gflops\nA,gemm,100,100,100,1.000,1.0", True),
    ],
)
def test_a_stated_throughput_is_held_against_the_shape_and_time(text, doubted):
    assert kinds(read(text).records[0]) == ["throughput disagrees"] * doubted


def test_deepcl_joins_the_passes_of_a_layer():
    reading = read(f"layer 1:{LAYER}\n" + DEEPCL * 2)
    first, second = reading.records
    assert first == second and first.cell.problem == Conv(128, 2, 10, 10, 4, Window((3, 3)), bias=True)
    assert (times(first)[2], times(first, "bw")[2]) == (0.0125, 0.04)
    assert "batch size is 128" in reading.assumptions[0] and not reading.unreadable
    told = read(DEEPCL, batch_size=16)
    assert told.records[0].cell.problem.n == 16 and not told.assumptions


def test_a_deepcl_layer_is_ours_only_if_it_does_the_same_work():
    padded = DEEPCL.replace("outputImageSize=8 padZeros=0", "outputSize=10 padZeros=1").replace(" LINEAR", "")
    assert read(padded).records[0].cell.problem.window == Window((3, 3), pad=(1, 1))
    for other in (DEEPCL.replace("LINEAR", "TANH"), DEEPCL.replace("Size=8", "Size=9")):
        (record,) = read(other).records
        assert record.cell.problem.op == "other" and row(record)["gflops"] is None


def test_the_convolution_driver():
    reading = read(CONV)
    (record,) = reading.records
    assert record.cell.problem == Conv(2, 3, 10, 12, 5, Window((3, 3)))
    assert record.values("fw") == [0.0004, 0.000464] and not record.checked
    assert "pad, stride and dilation" in reading.assumptions[0]
    strided = read(CONV.replace("OH = 8, OW = 10", "OH = 5, OW = 6")).records[0].cell.problem
    assert strided.window == Window((3, 3), (2, 2), (1, 1))
    assert read(CONV.replace("OW = 10", "OW = 900")).records[0].cell.problem.op == "other"


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("OH = 8", "OH = -4", "-4×10 is impossible, though the log calls it VALID"),
        ("VALID", "INVALID", "validation failed"),
        ("Filter size: K = 5", "Filter size: K = 6", "do not fit"),
    ],
)
def test_a_wrong_convolution_has_no_time(old, new, cause):
    (record,) = read(CONV.replace(old, new)).records
    assert record.status == "failed" and cause in record.reason and times(record) == [None] * 4


def test_a_convolution_never_takes_the_sizes_of_the_run_before_it():
    reading = read(CONV + CONV.replace("Input size", "Inp") + CONV)
    assert len(reading.records) == 2 and [each.place for each in reading.unreadable] == ["line 12"]


def test_benchmarktools_in_both_layouts():
    listed, histogram = read(JULIA).records
    assert listed.cell.problem == Reduce((2000, 30), 1) and listed.cell.engine.device == "cuda"
    assert times(listed) == [7e-6, 8e-6, 9.5e-6, None] and listed.imported.times["fw"].max_s == 1.25e-3
    assert (row(listed)["num_batches"], row(listed)["repetitions"]) == (900, None)
    assert (histogram.cell.workload, histogram.cell.problem.op) == ("sort(x)", "other")
    assert times(histogram) == [9e-7, 1.1e-6, 1.2e-6, 2.5e-7]
    lone = read("BenchmarkTools.Trial: 1 sample with 1 evaluation.\n Single result which took 7.5 s (1% GC)")
    assert times(lone.records[0]) == [7.5, 7.5, 7.5, None]


def test_a_minimum_far_below_the_median_is_doubted():
    assert kinds(read(JULIA).records[0]) == []
    doubted = read(JULIA.replace("7.000", "0.500")).records[0]
    assert kinds(doubted) == ["suspect minimum"] and "16.0 times" in doubted.warnings[0].detail
    assert read(JULIA.replace("7.000", "8.500")).records[0].status == "failed"


def test_an_early_echo_does_not_change_the_array_of_a_trial():
    trial = JULIA[JULIA.index("BenchmarkTools") : JULIA.rindex("julia>")]
    session = "2-element Array{Tuple{Int64,Int64},1}:\n(3,4)\n(5, 6)\njulia> a = randn(Float32, ds[1]...);\n"
    session += "julia> k = KnetArray(a);\njulia> @benchmark sum(k,2)\na = randn(Float32, ds[2]...);\n" + trial
    session += f"julia> @benchmark oops()\nERROR: no\njulia> @benchmark maximum($k; dims=1)\n{trial}"
    session += f"julia> k = KnetArray(a);\njulia> @benchmark sum(k,1)\n{trial}"
    session += f"julia> k = load();\njulia> @benchmark sum(k,1)\n{trial}"
    session += f"julia> k = randn(5, 6);\njulia> @benchmark sum(k,1)\n{trial}"
    *ours, lost, double = (record.cell for record in read(session).records)
    assert [cell.problem for cell in ours] == [Reduce((4, 3), 0), Reduce((4, 3), 1, "max"), Reduce((6, 5), 1)]
    assert (lost.workload, double.workload) == ("sum(k,1)", "sum(k,1), k: float64 5x6")


@pytest.mark.parametrize("between", [" |\n", " | ", "\t"])
def test_the_expected_value_and_half_range_are_no_mean_or_std(between):
    timed, failed = read(ck_table(between)).records
    assert timed.cell.problem == network("mlp").at_batch(2).problem
    assert times(timed, "fwbw") == [0.25, None, None, None]
    stated = timed.imported.times["fwbw"]
    assert (stated.expected_s, stated.half_range_s) == (0.3, 0.02)
    wanted = {"alias": "0123456789abcdef", "engine": "caffe2-blas-cpu", "engine_version": "v1", "type": "cpu"}
    wanted |= {"repetitions": 4, "num_batches": 7, "machine": "Box", "cpu": "Chip", "user": "team"}
    assert row(timed).items() >= (wanted | {"date": None, "threads": None, "gflops": None}).items()
    assert (failed.status, failed.cell.problem.op, failed.cell.batch_size) == ("failed", "other", 2)


def experiment(model, points):
    folder = Path("repo/experiment", model)
    (folder / ".cm").mkdir(parents=True)
    meta = {"tags": ["explore", "time_gpu", model, "cudnn"], "added": {"iso_datetime": "2017-05-01T10:00:00"}}
    (folder / ".cm/meta.json").write_text(json.dumps(meta))
    for uid, (batch, run) in points.items():
        flat = {f"##characteristics#run#{key}": value for key, value in run.items()}
        flat["##features#platform#cpu#name#all"] = ["Chip"]
        choices = {"##choices#env#CK_CAFFE_BATCH_SIZE": batch, "##choices#data_uoa": "caffe"}
        (folder / f"ckp-{uid}.flat.json").write_text(json.dumps(flat))
        (folder / f"ckp-{uid}.features_flat.json").write_text(json.dumps(choices))
    return folder


def test_a_collective_knowledge_folder_has_every_repetition():
    good = {"time_fw_ms#all": [10, 20, 30], "time_fw_ms#exp": 12, "time_bw_ms#all": [40, 40, 40]}
    good |= {"run_success#all": ["yes"] * 3}
    crashed = good | {"run_success#all": ["yes", "no"], "fail_reason#all": ["return code 139"]}
    folder = experiment("bvlc-alexnet", {"aa": (4, good), "bb": ("8", crashed), "cc": (2, {})})
    reading = read(folder)
    timed, failed = reading.records
    assert times(timed) == pytest.approx([0.01, 0.02, 0.02, 0.01]) and times(timed, "bw")[2] == 0.04
    assert timed.imported.times["fw"].expected_s == 0.012
    assert (timed.cell.workload, timed.cell.batch_size, timed.alias) == ("bvlc-alexnet", 4, "aa")
    assert timed.cell.problem.op == "other", "Caffe's AlexNet has other layers than ours"
    assert (timed.cell.engine.name, timed.cell.engine.device, timed.machine.cpu) == (
        "caffe-cudnn",
        "cuda",
        "Chip",
    )
    assert failed.status == "failed" and "139" in failed.reason and failed.cell.batch_size == 8
    assert [each.place for each in reading.unreadable] == ["ckp-cc.flat.json"]

    experiment("caffe2-benchmark-alexnet", {"dd": (4, good)})
    assert read(Path("repo")).records[-1].cell.problem == network("alexnet").at_batch(4).problem
    with pytest.raises(InputError, match="import its folder"):
        read(folder / "ckp-aa.flat.json")


def entry(name, time, **more):
    return {"name": name, "real_time": time, "cpu_time": 1, "time_unit": "ms"} | more


def test_google_benchmarks_repetitions_are_one_record():
    (record,) = read(gbench()).records
    assert (record.cell.workload, record.values("fw")) == ("copy/8", [2e-6, 4e-6])
    assert (
        record.date == datetime(2024, 3, 1, 11, tzinfo=UTC) and "secret-host" not in record.model_dump_json()
    )


@pytest.mark.parametrize("is_old", [False, True])
def test_google_benchmarks_aggregates_are_no_runs(is_old):
    def aggregates(name):
        figures = {"mean": 3, "median": 2.5, "stddev": 1, "cv": 0.33, "BigO": 0, "RMS": 0}
        new = {"run_type": "aggregate", "run_name": name}
        return [
            entry(f"{name}_{k}", v, **({} if is_old else new | {"aggregate_name": k}))
            for k, v in figures.items()
        ]

    text = gbench(entry("a", 2), entry("a", 4), *aggregates("a"), *aggregates("b"), entry("running_mean", 7))
    found = {record.cell.workload: record for record in read(text).records}
    assert list(found) == ["a", "b", "running_mean"]
    assert found["a"].values("fw") == [0.002, 0.004] and times(found["b"]) == [None, 0.0025, 0.003, 0.001]


def test_a_sources_reason_for_a_failure_loses_our_paths():
    failed = entry("a", 0, error_occurred=True, error_message=f"cannot open {Path.home()}/data")
    assert read(gbench(failed)).records[0].reason == "cannot open ~/data"


def test_google_benchmarks_errors_and_oldest_files():
    entries = [entry("a", 0, error_occurred=True, error_message="no GPU"), entry("b", 0, skipped=True)]
    reading = read(
        gbench(*entries, {"name": "c", "real_time": 5}, entry("d", None), date="2015/03/17-18:40:25")
    )
    assert [(each.status, each.reason) for each in reading.records[:1]] == [("failed", "no GPU")]
    assert reading.records[1].status == "skipped" and reading.records[2].values("fw") == [5e-9]
    assert reading.records[2].date == datetime(2015, 3, 17, 18, 40, 25, tzinfo=UTC)
    assert len(reading.assumptions) == 2 and [each.place for each in reading.unreadable] == ["benchmark d"]


def test_one_log_may_hold_several_formats():
    reading = read(gbench() + DARKNET + '{"level": "info"}\n' + DEEPCL + gbench())
    assert Counter(each.source for each in reading.records) == {"gbench": 2, "darknet": 3, "deepcl": 1}


@needs_samples
@pytest.mark.parametrize(
    ("file", "ours", "count", "failed"),
    [
        ("deepcl-k520.txt", "convnet-layers", 5, 0),
        ("deepcl-titanx.txt", "convnet-layers", 5, 0),
        ("knet-reductions.log", "knet-reductions", 36, 0),
        ("conv-driver.log", "conv-sweep", 29, 1),
        ("ck-caffe2-table.txt", None, 13, 4),
        ("benchmarktools-histogram.txt", None, 1, 0),
        ("google-benchmark.json", None, 2, 0),
        ("deepbench-gemm.csv", None, 640, 0),
    ],
)
def test_the_real_files(file, ours, count, failed):
    reading = read(SAMPLES / file)
    good = [each for each in reading.records if each.status == "ok"]
    assert (len(reading.records), len(good), reading.unreadable) == (count, count - failed, [])
    assert not any("throughput disagrees" in kinds(each) for each in good)
    if ours:
        assert {each.cell.problem for each in good} == {each.problem for each in suite(ours)}


@needs_samples
def test_the_real_knet_log_keeps_its_order():
    records = read(SAMPLES / "knet-reductions.log").records
    assert [each.cell.problem for each in records] == [each.problem for each in suite("knet-reductions")] * 3
    assert kinds(records[0]) == [] and "5,117 GB/s" in records[8].warnings[0].detail
