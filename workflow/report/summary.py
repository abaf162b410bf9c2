"""Chooses and orders the summary's rows, and writes the tables."""

from collections.abc import Callable, Sequence
from math import inf

from ..grid.frozen import Row as GridRow
from ..grid.plan import newest_by_key
from ..records.schema import Record
from ..records.store import Store, write_whole
from .columns import PASSES, Row, row
from .frames import to_csv
from .latex import to_latex
from .markdown import to_markdown
from .outcome import Outcome
from .text import change

_STATUS_ORDER = {"ok": 0, "skipped": 1, "failed": 2}


def write_tables(store: Store, cells: Sequence[GridRow], origin: str, warn: Callable[[str], None]) -> Outcome:
    records = store.read(warn)
    newest, by_id = newest_by_key(records), {record.id: record for record in records}
    own = [(cell, newest[cell.key]) for cell in cells if cell.key in newest]
    rows = [row(record) | {"workload": cell.workload} for cell, record in own]
    rows += _of_other_origins(records, cells, origin)
    workloads = {name: index for index, name in enumerate(dict.fromkeys(cell.workload_id for cell in cells))}
    rows.sort(key=lambda each: (workloads[each["workload_id"]], each["batch_size"] or 0, *_rank(each)))

    write_whole(store.results / "records.csv", to_csv([row(record) for record in records]))
    write_whole(store.results / "summary.md", to_markdown(rows))
    write_whole(store.results / "summary.tex", to_latex(rows))
    write_whole(store.results / "summary.csv", to_csv(rows))
    return Outcome(
        rows=rows,
        changes={
            record.id: change(by_id[cell.previous], record)
            for cell, record in own
            if cell.previous in by_id and cell.previous != record.id
        },
        failed=sum(record.status == "failed" for _, record in own),
    )


def _of_other_origins(records: list[Record], cells: Sequence[GridRow], origin: str) -> list[Row]:
    """The newest record of each cell of theirs, for the grid's workloads and under the grid's names."""
    names = {cell.workload_id: cell.workload for cell in cells}
    theirs = {
        (record.origin, record.fingerprint, record.cell.gpu, record.cell.point): record
        for record in records
        if record.origin != origin and record.cell.workload_id in names
    }
    return [row(record) | {"workload": names[record.cell.workload_id]} for record in theirs.values()]


def _rank(each: Row) -> tuple[float, ...]:
    return _STATUS_ORDER[each["status"]], *(each[f"{name}_mean_s"] or inf for name in PASSES)
