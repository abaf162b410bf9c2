"""Tables for the terminal."""

from collections.abc import Iterable, Sequence

from rich.cells import cell_len
from rich.console import COLOR_SYSTEMS, Console
from rich.style import Style

from ..analysis.ranking import standing_in
from ..analysis.rows import PASSES, has_other_dtypes, is_unchecked, statistics_in, timed_passes, warnings_in
from ..base.errors import printable
from ..records.caveats import Kind
from ..records.index import Row
from . import ratios
from .text import figure, times

_STYLES = {"failed": "red", "skipped": "yellow", "ok, unchecked": "yellow"}
ID_SHOWN = 8
NUMERIC = ("batch", "sequence", "threads", *PASSES, "GFLOP/s", "GB/s")
_LABELS = {
    "workload": "workload",
    "batch": "batch_size",
    "sequence": "sequence_length",
    "dtype": "dtype",
    "engine": "engine",
    "threads": "threads",
}

Columns = dict[str, list[object]]


def print_lines(lines: Iterable[str]) -> None:
    for line in lines:
        print(printable(line))


def print_table(heads: Sequence[str], rows: Iterable[Sequence[object]], numeric: Sequence[str] = ()) -> None:
    for line in table_lines(heads, rows, numeric):
        print(line)


def table_lines(heads: Sequence[str], rows: Iterable[Sequence[object]], numeric: Sequence[str]) -> list[str]:
    """Lays out a table. No cell is cut or folded to fit the terminal, and none is read as markup."""
    lines = [list(heads)] * any(heads)
    lines += [list(map(cell_text, cells)) for cells in rows]
    widths = [max(map(text_width, column)) for column in zip(*lines, strict=True)]
    colours = COLOR_SYSTEMS.get(Console().color_system or "")
    table = []
    for number, texts in enumerate(lines):  # Rich's own tables would take a millisecond for each row.
        cells = []
        for head, text, width in zip(heads, texts, widths, strict=True):
            gap = " " * (width - text_width(text))
            style = "bold" if any(heads) and not number else _STYLES.get(text.partition(" (")[0])
            if colours and style:
                text = Style.parse(style).render(text, color_system=colours)
            cells.append(gap + text if head in numeric else text + gap)
        table.append("  ".join(cells).rstrip())
    return table


def cell_text(cell: object) -> str:
    return "" if cell is None else printable(str(cell)).replace("\n", " ")


def text_width(text: str) -> int:
    return len(text) if text.isascii() else cell_len(text)


def print_rows(rows: list[Row], dated: bool = False) -> None:
    columns = columns_of(rows, dated)
    print_table(list(columns), zip(*columns.values(), strict=True), NUMERIC)


def status_of(row: Row) -> str:
    return "ok, unchecked" if is_unchecked(row) else str(row["status"])


def columns_of(rows: list[Row], dated: bool = False) -> Columns:
    """Returns the cells under each heading, without empty columns. Times are mean ± std per batch."""
    columns: Columns = {"id": [each["id"][:ID_SHOWN] for each in rows]}
    if dated:
        columns["date (UTC)"] = [(each["date"] or "")[:16].replace("T", " ") for each in rows]
    for head, key in _LABELS.items():
        columns[head] = [each[key] for each in rows]
    if not has_other_dtypes(rows):
        del columns["dtype"]
    for key in ("platform", "cpu", "user"):
        if len({each[key] for each in rows}) > 1:
            columns[key] = [each[key] for each in rows]
    if any(each["source"] != "benchbook" for each in rows):
        columns["source"] = [each["source"] for each in rows]
    passes = timed_passes(rows)
    for name in passes:
        columns[name] = [(found := statistics_in(each, name)) and times(found) for each in rows]
        columns[ratios.head_of(name)] = [ratios.marked(standing_in(each, name), True) for each in rows]
    columns["GFLOP/s"] = [figure(each["gflops"]) for each in rows]
    columns["GB/s"] = [figure(each["gbytes_per_s"]) for each in rows]
    columns["status"] = [status_of(each) for each in rows]
    columns["warnings"] = [
        ", ".join(caveat.kind for caveat in warnings_in(each) if caveat.kind != Kind.UNCHECKED)
        for each in rows
    ]
    return {head: cells for head, cells in columns.items() if any(cells)}
