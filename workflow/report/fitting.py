"""Fits a table of results to the terminal's width. No cell is cut or folded."""

from ..base.errors import wrapped
from .ratios import head_of
from .terminal import NUMERIC, Columns, cell_text, print_lines, table_lines, text_width

# The ways to narrow the table, in the order in which they are tried. A "caption" takes a column out if all
# its cells are alike, a "heading" puts its value above the rows that share it, and "drop" leaves it out.
# "Shorten" takes the brief form of its cells.
_STEPS = (
    ("caption", "threads"),
    ("drop", "GB/s"),
    ("drop", head_of("bw")),
    ("heading", "cpu"),
    ("heading", "user"),
    ("heading", "source"),
    ("caption", "engine"),
    ("caption", "batch"),
    ("caption", "sequence"),
    ("caption", "dtype"),
    ("drop", "GFLOP/s"),
    ("heading", "platform"),
    ("heading", "workload"),
    ("heading", "batch"),
    ("heading", "sequence"),
    ("heading", "dtype"),
    ("shorten", head_of("fw")),
    ("shorten", head_of("fwbw")),
    ("drop", head_of("fw")),
    ("drop", head_of("fwbw")),
    ("heading", "engine"),
    ("heading", "threads"),
)


def print_fitted(columns: Columns, width: int, brief: Columns) -> Columns:
    """Prints the table, and returns the columns that it kept. `brief` has shorter cells for some columns."""
    columns, caption = dict(columns), []
    headings: Columns = {}
    widths = {head: _width(head, cells) for head, cells in columns.items()}
    # Without a count of operations, GB/s is the only rate, and is kept for as long as GFLOP/s would be.
    rates = {} if "GFLOP/s" in columns else {"GB/s": "GFLOP/s", "GFLOP/s": "GB/s"}
    for way, head in ((way, rates.get(head, head)) for way, head in _STEPS):
        if sum(widths[each] + 2 for each in columns) - 2 <= width:
            break
        if head not in columns:
            continue
        if way == "drop":
            del columns[head]
        elif way == "shorten":
            columns[head], widths[head] = brief[head], _width(head, brief[head])
        elif len(set(columns[head])) == 1:
            caption.append(f"{head} {cell_text(columns.pop(head)[0])}")
        elif way == "heading":
            headings[head] = columns.pop(head)
    first, *lines = table_lines(list(columns), zip(*columns.values(), strict=True), NUMERIC) or [""]
    groups: dict[str, list[str]] = {}
    for index, line in enumerate(lines):
        values = {head: cell_text(cells[index]) for head, cells in headings.items()}
        words = (
            text if head in ("workload", "dtype") else f"{head} {text}"
            for head, text in values.items()
            if text
        )
        groups.setdefault(", ".join(words), []).append(line)
    print_lines([wrapped(f"In every row: {', '.join(caption)}")] * bool(caption))
    print(first)
    for heading, members in groups.items():
        print_lines(["", wrapped(f"{heading or 'no ' + ' or '.join(headings)}:")] * bool(headings))
        print("\n".join(members))
    return columns


def _width(head: str, cells: list[object]) -> int:
    return max(text_width(cell_text(each)) for each in (head, *set(cells)))
