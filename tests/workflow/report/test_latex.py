import shutil
import subprocess
from pathlib import Path

import pytest
from benchbook.kernels.problems import Gemm
from benchbook.workflow.analysis.ranking import comparable, ranked
from benchbook.workflow.analysis.rows import row
from benchbook.workflow.records.index import Entry
from benchbook.workflow.records.store import Store
from benchbook.workflow.report.latex import escape, to_latex
from making import make_cell, make_record
from running import benchbook, needs
from showing import make_import

AWKWARD = ["a_b & 50% #1 {x} $y$", r"\input{/etc/hostname} ~^<>|", "[2em]", "*", "Zoë µ × 卷积 😀", "a\n\nb"]


def latex(*records):
    entries = [Entry.of(record, row(record)) for record in map(Store().add, records)]
    return to_latex(ranked(entries, comparable(entries))).decode()


def test_times_carry_their_unit_spread_and_standing():
    text = latex(
        make_record([0.001, 0.002, 0.003], cell=make_cell("quick")),
        make_record([2.0], cell=make_cell("slow")),
        make_record([], cell=make_cell("wrong")),
        make_import("theirs", min_s=1e-6),
    )
    assert [line for line in text.splitlines() if " & " in line] == [
        r"Workload & Engine & Threads & Machine & FW & GFLOP/s & Status \\",
        r"product & quick & 2 & Example CPU & \textbf{2.00 $\pm$ 1.00 ms} & 1.00 &  \\",
        r" & slow & 2 & Example CPU & 2.00 s & 0.00100 &  \\",
        r" & wrong & 2 & Example CPU &  &  & failed \\",
        r" & theirs &  & Their GPU & min 1.00 $\mu$s$^\dagger$ &  &  \\",
    ]
    assert "Not checked" in text


def test_only_rivals_on_one_machine_and_thread_count_are_ranked():
    one_thread = make_record([2.0], cell=make_cell("a", threads=1))
    assert "textbf" not in latex(make_record(), one_thread, make_record([3.0], origin="another"))


@pytest.mark.parametrize(
    ("text", "escaped"),
    [("gemm_bin 5%", r"gemm\_bin 5\%"), ("\\x", r"\textbackslash{}x"), ("é卷", r"\'{e}?"), (None, "")],
)
def test_escapes(text, escaped):
    assert escape(text) == escaped


@needs(shutil.which("pdflatex"), "needs pdflatex, with booktabs")
@pytest.mark.parametrize("copies", [1, 20])
def test_it_compiles_whatever_the_names(copies):
    cells = [
        make_cell(name, workload=name, problem=Gemm(m + 1, n + 1, 1))
        for m, name in enumerate(AWKWARD)
        for n in range(copies)
    ]
    table = latex(*(make_record(cell=cell) for cell in cells), make_import("theirs", mean_s=1.0))
    assert ("{longtable}" in table) == (copies > 1)
    Path("table.tex").write_text(table)
    Path("paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs,longtable}\begin{document}\input{table}\end{document}"
    )
    done = subprocess.run(["pdflatex", "-halt-on-error", "paper"], capture_output=True, input=b"")
    assert done.returncode == 0 and Path("paper.pdf").exists(), done.stdout.decode(errors="replace")


def test_the_command_writes_each_cells_newest_record():
    assert "no records" in benchbook("report", "-o", "t.tex", status=2).stderr
    for day, time in enumerate([5.0, 7.0]):
        Store().add(make_record([time], day))
    benchbook("report", "-o", "t.tex")
    assert "7.00 s" in Path("t.tex").read_text() and "5.00 s" not in Path("t.tex").read_text()
