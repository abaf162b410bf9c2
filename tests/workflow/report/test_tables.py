import csv
import re
from pathlib import Path

import pandas as pd
import pytest
from benchbook.kernels.problems import Gemm
from benchbook.workflow import load_results
from benchbook.workflow.analysis.rows import index_of
from benchbook.workflow.records.store import Store
from benchbook.workflow.report.details import print_record
from benchbook.workflow.report.text import duration
from making import make_cell, make_record
from running import tabulate

CONTRACT = """id type engine engine_version workload batch_size num_batches repetitions threads
fwbw_min_s fwbw_median_s fwbw_mean_s fwbw_std_s fw_min_s fw_median_s fw_mean_s fw_std_s
bw_min_s bw_median_s bw_mean_s bw_std_s gflops gbytes_per_s platform machine cpu gpgpu os
status reason warnings checked rel_error user date raw_file replay source dtype workload_id fingerprint origin
code_hash commit project_commit project_dirty alias
fwbw_ratio fwbw_ratio_low fwbw_ratio_high fwbw_ratio_by fwbw_ratio_to
fw_ratio fw_ratio_low fw_ratio_high fw_ratio_by fw_ratio_to
bw_ratio bw_ratio_low bw_ratio_high bw_ratio_by bw_ratio_to
sequence_length params compile_s setting_standing setting_pass
setting_ratio setting_ratio_low setting_ratio_high setting_ratio_by setting_ratio_to
runner_up lead lead_low lead_high lead_beyond_noise"""


def tables(own, others=()):
    outcome = tabulate(own, others)
    with Path("results/summary.csv").open(newline="") as file:
        return list(csv.DictReader(file)), outcome


def test_statistics_are_over_the_medians_of_repetitions():
    (row,), _ = tables([make_record([[0.1, 0.1, 9.0], [0.2], [0.6]])])
    assert list(row) == CONTRACT.split()
    figures = [float(row[f"fw_{name}_s"]) for name in ("min", "median", "mean", "std")]
    assert figures == pytest.approx([0.1, 0.2, 0.3, 0.07**0.5])
    assert (float(row["gflops"]), float(row["gbytes_per_s"])) == pytest.approx((2e-3 / 0.3, 12e-5 / 0.3))
    assert (row["fwbw_mean_s"], row["batch_size"], row["repetitions"], row["checked"]) == (
        "",
        "",
        "3",
        "True",
    )
    assert Path(row["raw_file"]).is_file()
    assert "| 0.100 (0.300 ± 0.265), 3 repetitions |" in Path("results/summary.md").read_text()


def test_a_lone_timing_has_no_std():
    (row,), _ = tables([make_record([0.5])])
    assert [row[f"fw_{name}_s"] for name in ("min", "median", "mean", "std")] == ["0.5", "0.5", "0.5", ""]


def test_rows_and_their_order():
    own = [
        make_record([], cell=make_cell("broken"), reason="wrong"),
        make_record([1.0], day=1, cell=make_cell("slow")),
        make_record([3.0], day=2, cell=make_cell("slow")),
        make_record([1.0], cell=make_cell("quick")),
    ]
    others = [
        make_record([9.0], origin="theirs"),
        make_record([2.0], day=1, origin="theirs", cell=make_cell(workload="their name")),
        make_record([0.1], origin="theirs", cell=make_cell(problem=Gemm(1, 1, 1))),
        make_record([0.1], cell=make_cell("not in the grid")),
    ]
    rows, outcome = tables(own, others)
    assert [(row["engine"], row["fw_mean_s"], row["workload"]) for row in rows] == [
        ("quick", "1.0", "product"),
        ("made-up", "2.0", "product"),
        ("slow", "3.0", "product"),
        ("broken", "", "product"),
    ]
    assert (outcome.failed, rows[-1]["checked"], len(load_results(records=True))) == (1, "False", 8)


@pytest.mark.parametrize("name", ["=HYPERLINK(1)", "'=x", "NA", "007", "<img src=x>|*[a](b)\x1b[31m"])
def test_shared_text_stays_text(capsys, name):
    (row,), outcome = tables([make_record(user=name, cell=make_cell(workload=name), warnings=[name])])
    assert row["user"][0] != "="
    assert load_results()["user"][0] == name.replace("\x1b", " ")
    pd.testing.assert_frame_equal(load_results(), load_results(records=True))
    outcome.show()
    print_record(index_of(Store()).find(row["id"]))
    markdown = Path("results/summary.md").read_text()
    assert "\x1b" not in capsys.readouterr().out + markdown
    assert not any(markup in markdown for markup in (" <img", "x>|", "[a]("))


@pytest.mark.parametrize(
    ("seconds", "std", "text"),
    [
        (1.234, 0.05, "1.23 ± 0.05 s"),
        (0.99996, None, "1.00 s"),
        (0.1234, 0.01, "123 ± 10 ms"),
        (5e-8, None, "50.0 ns"),
    ],
)
def test_durations(seconds, std, text):
    assert duration(seconds, std) == text


def test_a_summary_of_an_earlier_release_still_loads():
    table = load_results(Path(__file__).parents[2] / "fixtures/format-1/summary.csv")
    assert list(table.workload) == ["alexnet", "mlp"] and table.fw_min_s[0] == pytest.approx(0.01328292)


def test_the_markdown_reads_like_collective_knowledges_table():
    spread = "high spread: the std of fw is {}% of its mean; raise repetitions"
    rows, _ = tables(
        [
            make_record([1.0], cell=make_cell("a"), warnings=[spread.format(20), "odd: look twice"]),
            make_record([2.0], cell=make_cell("b"), warnings=[spread.format(30)]),
            make_record([3.0], cell=make_cell("c")),
            make_record([], cell=make_cell("d"), reason="wrong answer"),
        ]
    )
    text = Path("results/summary.md").read_text()
    heads, _, *lines = (
        [each.strip() for each in line.split("|")[1:-1]] for line in re.findall(r"(?m)^\|.*", text)
    )
    wanted = [
        "ID",
        "Type",
        "Engine",
        "Version",
        "Workload",
        "Batch",
        "FW (s)",
        "Platform",
        "CPU",
        "GPGPU",
        "OS",
        "User",
    ]
    assert heads[0] == "ID" and [head for head in heads if head in wanted] == wanted
    table = [dict(zip(heads, line, strict=True)) for line in lines]
    assert [each["Status"] for each in table] == ["ok (a, b)", "ok (a)", "ok", "failed: wrong answer"]
    assert re.findall(r"(?m)^- \((\w)\) ([\w ]+):", text) == [("a", "high spread"), ("b", "odd")]
    for each, row in zip(table, rows, strict=True):
        assert each["Replay"] == f"`benchbook replay {row['id']}`"
        assert Path("results", re.fullmatch(r"\[json\]\((.*)\)", each["Raw file"])[1]) == Path(
            row["raw_file"]
        )


@pytest.mark.parametrize(
    "engines", [["numba-cpu"], ["numba-cpu", "onnxruntime-cpu", "my-own-long-named-engine"]]
)
@pytest.mark.parametrize("workload", ["alexnet", "conv-n128-c384-h13-w13-k384-r3-s3-pad1-stride2-dilation2"])
def test_the_table_fits_80_columns_and_breaks_no_word(monkeypatch, capsys, engines, workload):
    monkeypatch.setenv("COLUMNS", "80")
    cells = [
        make_cell(engine, workload=f"{workload}-{m}", problem=Gemm(m, 9, 9)).changed(platform=platform)
        for engine in engines
        for m in (8, 9)
        for platform in ("local", "a-partition-with-gpus")
    ]
    warning = "unhashed code: the engine imports helper.py indirectly, so editing it will not re-measure"
    rows, outcome = tables([make_record([0.0101, 0.0123], cell=cell, warnings=[warning]) for cell in cells])
    outcome.show()
    shown = capsys.readouterr().out
    assert max(map(len, shown.splitlines())) <= 80
    words = set(re.split(r"[\s,:]+", shown))
    for row in rows:
        assert {row["engine"], row["workload"], row["platform"]} <= words
        assert re.search(rf"(?m)^{row['id'][:8]} .* 11.2 ± 1.6 ms .*ok \(a\)$", shown)
    assert " ".join(shown.split()).count(warning) == 1
