"""summary.tex: the table for a paper."""

import unicodedata
from collections.abc import Iterator
from functools import cache
from itertools import groupby

from ...kernels.problems import Pass
from ..analysis.ranking import is_fastest
from ..analysis.rows import (
    has_other_dtypes,
    is_disqualified,
    is_unchecked,
    statistics_in,
    timed_passes,
    variant_order,
)
from ..records.index import Row
from .marks import DISQUALIFIED
from .text import figure, times

_ROWS_ON_A_PAGE = 40
# These columns precede the times.
_LABELS = ("Workload", "Batch", "Sequence", "Dtype", "Engine", "Threads", "Machine")
_TEXTS = ("Workload", "Dtype", "Engine", "Machine", "Status")
_SYMBOLS = {char: "\\" + char for char in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # After \\ or a rule, a bare [ or * would be read as that command's argument.
    "*": "{*}",
    "±": r"$\pm$",
    "×": r"$\times$",
    "µ": r"$\mu$",
    "®": r"\textregistered{}",
    "ß": r"\ss{}",
    "ø": r"\o{}",
    "–": "--",
}
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))


def to_latex(rows: list[Row]) -> bytes:
    """Takes ranked rows, with those of the same work adjacent. Empty columns are left out."""
    passes = timed_passes(rows)
    groups = [list(group) for _, group in groupby(rows, lambda r: (r["workload_id"], variant_order(r)))]
    cells = [
        [_cells(*pair, passes) for pair in zip(group, _work_labels(group), strict=True)] for group in groups
    ]
    heads = [*_LABELS, *map(str.upper, passes), "GFLOP/s", "GB/s", "Status"]
    if not has_other_dtypes(rows):
        heads.remove("Dtype")
    # A paper has little room for two rates.
    if all(row["gflops"] or not row["gbytes_per_s"] for row in rows):
        heads.remove("GB/s")
    seen = {head: {each[head] for group in cells for each in group} for head in heads}
    heads = [head for head in heads if head == "Workload" or seen[head] - {""}]

    notes = ["Time per batch: mean $\\pm$ standard deviation over repetitions."]
    if len(seen["Machine"]) == 1 and (machine := min(seen["Machine"])):
        heads.remove("Machine")
        notes.append(f"Measured on {machine}.")
    if any(is_fastest(row, name) for row in rows for name in passes):
        notes.append("Bold: the fastest checked time on its machine and threads.")
    if any(map(is_unchecked, rows)):
        notes.append("$^\\dagger$Not checked against a reference.")
    if any(map(is_disqualified, rows)):
        notes.append(DISQUALIFIED)

    kind = "longtable" if len(rows) > _ROWS_ON_A_PAGE else "tabular"
    align = "".join("l" if head in _TEXTS else "r" for head in heads)
    lines = [
        f"% Needs \\usepackage{{booktabs{',longtable' * (kind == 'longtable')}}}.",
        f"\\begin{{{kind}}}{{{align}}}",
        "\\toprule",
        " & ".join(heads) + " \\\\",
        "\\midrule" + " \\endhead" * (kind == "longtable"),
    ]
    for index, group in enumerate(cells):
        lines += ["\\addlinespace"] * bool(index and max(len(group), len(cells[index - 1])) > 1)
        lines += [" & ".join(each[head] for head in heads) + " \\\\" for each in group]
    lines.append("\\bottomrule")
    lines += [f"\\multicolumn{{{len(heads)}}}{{l}}{{\\footnotesize {note}}} \\\\" for note in notes]
    return "\n".join([*lines, f"\\end{{{kind}}}", ""]).encode("ascii")


def _work_labels(group: list[Row]) -> Iterator[dict[str, str]]:
    """Names the work in a group's first row, and again where benchbook measured it under another name."""
    keys = {"Workload": "workload", "Batch": "batch_size", "Sequence": "sequence_length", "Dtype": "dtype"}
    name = None
    for row in group:
        is_new = name is None or (row["source"] == "benchbook" and row["workload"] != name)
        name = row["workload"] if is_new else name
        yield {head: escape(row[key]) if is_new else "" for head, key in keys.items()}


def _cells(row: Row, work: dict[str, str], passes: list[Pass]) -> dict[str, str]:
    dagger = "$^\\dagger$" * is_unchecked(row)
    cells = work | {
        "Engine": escape(row["engine"]),
        "Threads": escape(row["threads"]),
        "Machine": escape(row["gpgpu"] or row["cpu"] or row["machine"] or row["platform"]),
        "GFLOP/s": figure(row["gflops"]) + dagger if row["gflops"] else "",
        "GB/s": figure(row["gbytes_per_s"]) + dagger if row["gbytes_per_s"] else "",
        "Status": "disqualified" * is_disqualified(row) if row["status"] == "ok" else row["status"],
    }
    for name in passes:
        text = escape(times(found)) if (found := statistics_in(row, name)) else ""
        cells[name.upper()] = f"\\textbf{{{text}}}" if is_fastest(row, name) else text and text + dagger
    return cells


def escape(value: object) -> str:
    """Returns ASCII that any TeX engine prints as this text. A character that plain LaTeX lacks becomes ?."""
    return "".join(map(_character, "" if value is None else " ".join(str(value).split())))


@cache
def _character(char: str) -> str:
    if char in _SYMBOLS:
        return _SYMBOLS[char]
    base, *marks = list(unicodedata.normalize("NFD", char))
    if not (base.isascii() and base.isalpha() if marks else " " <= char <= "~"):
        return "?"
    return f"\\{_ACCENTS[marks[0]]}{{{base}}}" if marks and marks[0] in _ACCENTS else base
