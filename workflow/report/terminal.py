"""Tables for the terminal."""

from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from ..errors import printable
from .columns import Row, is_unchecked, statistics_in, timed_passes, warning_kinds
from .text import figure, times

_STYLES = {"failed": "red", "skipped": "yellow", "ok, unchecked": "yellow"}
ID_SHOWN = 8


def print_lines(lines: Iterable[str]) -> None:
    for line in lines:
        print(printable(line))


def print_table(heads: Sequence[str], rows: Iterable[Sequence[object]], numeric: Sequence[str] = ()) -> None:
    """No cell is cut or folded to fit the terminal, and none is read as markup."""
    table = Table(box=None, pad_edge=False, show_header=any(heads))
    for head in heads:
        table.add_column(head, justify="right" if head in numeric else "left")
    for cells in rows:
        texts = ("" if cell is None else printable(str(cell)).replace("\n", " ") for cell in cells)
        table.add_row(*(Text(text, _STYLES.get(text, "")) for text in texts))
    with (console := Console(width=10_000)).capture() as captured:
        console.print(table)
    for line in captured.get().splitlines():
        print(line.rstrip())


def print_rows(rows: list[Row], dated: bool = False) -> None:
    """Times are mean ± std per batch. A column that says nothing for these rows is left out."""
    columns: dict[str, list[object]] = {"id": [each["id"][:ID_SHOWN] for each in rows]}
    if dated:
        columns["date (UTC)"] = [(each["date"] or "")[:16].replace("T", " ") for each in rows]
    for head, key in {
        "workload": "workload",
        "batch": "batch_size",
        "engine": "engine",
        "threads": "threads",
    }.items():
        columns[head] = [each[key] for each in rows]
    for key in ("platform", "cpu", "user"):
        if len({each[key] for each in rows}) > 1:
            columns[key] = [each[key] for each in rows]
    if any(each["source"] != "benchbook" for each in rows):
        columns["source"] = [each["source"] for each in rows]
    passes = timed_passes(rows)
    for name in passes:
        columns[name] = [(found := statistics_in(each, name)) and times(found) for each in rows]
    columns["GFLOP/s"] = [figure(each["gflops"]) for each in rows]
    columns["GB/s"] = [figure(each["gbytes_per_s"]) for each in rows]
    columns["status"] = ["ok, unchecked" if is_unchecked(each) else each["status"] for each in rows]
    columns["warnings"] = [
        ", ".join(kind for kind in warning_kinds(each) if kind != "unchecked") for each in rows
    ]
    columns = {head: cells for head, cells in columns.items() if any(cells)}
    numeric = ["batch", "threads", *passes, "GFLOP/s", "GB/s"]
    print_table(list(columns), zip(*columns.values(), strict=True), numeric)
