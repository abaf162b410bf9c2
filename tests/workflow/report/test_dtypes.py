"""No view takes two number types, or two sequence lengths, for the same work."""

import json
from itertools import product
from pathlib import Path

import pytest
from benchbook.kernels.problems import Gemm
from benchbook.workflow import load_results
from benchbook.workflow.analysis.comparison import disqualify, outputs_agree
from benchbook.workflow.analysis.history import history
from benchbook.workflow.analysis.prediction import predict
from benchbook.workflow.analysis.setups import setups
from benchbook.workflow.analysis.verdict import Judgement
from benchbook.workflow.analysis.warnings import warnings_for
from benchbook.workflow.records.store import Store
from logs import invoke
from making import make_repetition
from running import tabulate
from showing import PEAKS, make_import
from variants import make_timed, of_a_file, of_a_model


def latex_rows(path):
    lines = (line.removesuffix(r"\\") for line in Path(path).read_text().splitlines() if " & " in line)
    return [[cell.strip() for cell in line.split("&")] for line in lines]


def test_rows_are_ordered_and_ranked_within_batch_sequence_and_type(monkeypatch, capsys):
    expected = list(product([1, 8], [64, 128], ["float32", "bfloat16"], "ab"))
    records = [
        make_timed((1.0 if engine == "a" else 2.0) / len(dtype), engine, **of_a_model(batch, sequence, dtype))
        for batch, sequence, dtype, engine in reversed(expected)
    ]
    monkeypatch.setenv("COLUMNS", "200")
    tabulate(records).show()
    table = load_results()
    assert list(table[["batch_size", "sequence_length", "dtype", "engine"]].itertuples(False)) == expected
    assert list(table.fw_ratio) == pytest.approx([1, 2] * 8)
    for shown in (capsys.readouterr().out, invoke("list").out):
        assert "model 8 128 bfloat16 b" in " ".join(shown.split())
    assert "| model | 8 | 128 | bfloat16 |" in Path("results/summary.md").read_text()
    invoke("report", "-o", "all.tex")
    groups = [["model", str(batch), str(sequence), dtype] for batch, sequence, dtype, _ in expected[::2]]
    for path in ("results/summary.tex", "all.tex"):
        assert [cells[:4] for cells in latex_rows(path)[1::2]] == groups
    assert len(json.loads(invoke("list", "--json", "--dtype", "BF16", "--sequence-length", 64).out)) == 4


def test_a_narrow_terminal_heads_each_type(monkeypatch, capsys):
    monkeypatch.setenv("COLUMNS", "30")
    tabulate([make_timed(1.0, **of_a_file(dtype)) for dtype in ("float32", "tf32")]).show()
    shown = capsys.readouterr().out
    assert "\nfloat32:\n" in shown and "\ntf32:\n" in shown


def test_float32_alone_goes_unnamed(capsys):
    tabulate([make_timed(1.0)], [make_import("theirs", mean_s=1.0)]).show()
    texts = [Path(f"results/summary.{kind}").read_text() for kind in ("md", "tex")]
    texts += [capsys.readouterr().out, *(invoke(name).out for name in ("list", "history"))]
    assert not any(word in text.lower() for text in texts for word in ("float32", "dtype", "sequence"))


def test_bytes_follow_the_type_and_need_no_count_of_operations():
    types = ("float32", "float64", "float16")
    tabulate([make_timed(1e-3, **cell) for dtype in types for cell in ({"dtype": dtype}, of_a_file(dtype))])
    table = load_results()
    assert list(table.gbytes_per_s) == pytest.approx([0.12, 0.24, 0.06, 1, 2, 0.5])
    assert list(table.gflops.isna()) == [False] * 3 + [True] * 3
    assert [cells[-1] for cells in latex_rows("results/summary.tex")[4:]] == ["1.00", "2.00", "0.500"]


@pytest.mark.parametrize(("dtype", "is_judged"), [("float32", True), ("float16", False), ("tf32", False)])
def test_only_float32_is_held_against_the_peaks(dtype, is_judged):
    record = Store().add(make_timed(1e-6, record={"peaks": PEAKS}, dtype=dtype))
    assert bool(warnings_for(record)) == ("measured peak" in invoke("show", record.id).out) == is_judged


def test_a_change_of_type_is_no_step_in_a_history():
    types = ["bfloat16"] * 5 + ["float32"] * 5
    records = [make_timed(1.0 + (day > 4), record={"day": day}, dtype=each) for day, each in enumerate(types)]
    found = [(each.title, len(each.points), each.steps) for each in history(records)]
    assert found == [(f"product, {name}fw, made-up, 2 threads, local", 5, ()) for name in ("", "bfloat16, ")]


def test_compare_gives_the_ratio_of_two_types_and_no_verdict():
    old, new = (
        Store().add(make_timed(*each[:1], dtype=each[1])) for each in [(1.0, "bfloat16"), (2.0, "float32")]
    )
    shown = invoke("compare", old.id, new.id, status=4).out
    assert "product, bfloat16 -> float32, made-up" in shown and "2.000" in shown and "slower" not in shown
    assert shown.count("the types differ (bfloat16 -> float32)") == 1
    paired = disqualify({"fw": Judgement("slower", 2.0)}, old, new)["fw"]
    assert (paired.verdict, paired.ratio) == ("inconclusive", 2.0)
    theirs = Store().add(make_timed(2.0, record={"origin": "theirs"}))
    assert "the types differ" in invoke("compare", old.id, theirs.id, status=6).out


@pytest.mark.parametrize(
    ("types", "value", "expected"),
    [
        (("float32", "float32"), 1.01, False),
        (("bfloat16", "bfloat16"), 1.01, True),
        (("bfloat16", "bfloat16"), 1.5, False),
        (("float32", "bfloat16"), 1.0, None),
    ],
)
def test_outputs_agree_as_closely_as_their_type_allows(types, value, expected):
    sides = (make_repetition(1.0).changed(projections={"c": (each,)}) for each in (1.0, value))
    old, new = (make_timed([side], dtype=dtype) for side, dtype in zip(sides, types, strict=True))
    assert outputs_agree(old, new) is expected


def test_prediction_keeps_types_apart_and_passes_over_disqualified_times():
    def timed(platform, size, seconds, dtype="float32", **record):
        return make_timed(seconds, record=record, platform=platform, problem=Gemm(size, 9, 9), dtype=dtype)

    records = [
        timed(name, size, size * pace) for name, pace in (("a", 1.0), ("b", 2.0)) for size in range(1, 8)
    ]
    records += [timed("a", 3, 3.0, "float16"), timed("b", 4, 1e-9, day=1, warnings=["unproven work: none"])]
    records += [timed(name, 9, 1e-9, warnings=["implausible: too fast"]) for name in "ab"]
    found = predict(*setups(records))
    assert [theirs.seconds / ours.seconds for ours, theirs in found.shared] == pytest.approx([2] * 7)
    (estimate,) = found.estimates
    assert estimate.warnings == ("outside the range seen: no shared measurement has the dtype float16",)


def test_google_benchmark_names_tell_types_and_lengths_apart():
    for cell in (of_a_model(), of_a_model(1, 64), of_a_model(1, 64, "tf32"), of_a_file("float16")):
        Store().add(make_timed(1e-3, "e", **cell))
    invoke("export", "--format", "gbench", "-o", "out.json")
    entries = json.loads(Path("out.json").read_text())["benchmarks"]
    assert [each["name"].removesuffix("/fw/e/threads:2") for each in entries] == [
        "model/batch:1",
        "model/batch:1/sequence:64/dtype:tf32",
        "model/batch:1/sequence:64",
        "norm-rows250/dtype:float16",
    ]
    assert entries[-1]["bytes_per_second"] == pytest.approx(5e8) and "flops_per_second" not in entries[-1]
