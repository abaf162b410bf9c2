"""Chooses and orders the summary's rows, and writes the tables."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import chdir, contextmanager
from multiprocessing import get_context
from pathlib import Path

from ..analysis.newest import newest_of_each_series
from ..analysis.ranking import comparable, contests, fastest_first, ranked
from ..analysis.rows import index_of, is_disqualified, variant_order
from ..base.errors import BenchbookError, notify
from ..base.files import write_whole
from ..grid.cells import newest_by_key
from ..grid.run import Run
from ..grid.run_folder import SUMMARY, PlannedRow
from ..records.index import Entry, Row
from ..records.store import Store
from .latex import to_latex
from .markdown import to_markdown
from .outcome import Outcome
from .text import change

_ROWS_FOR_A_FORK = 2000


def tabulate_if_complete(run: Run) -> Outcome | None:
    """Writes the tables at once if the grid needs no job, which saves starting Snakemake."""
    if run.plan.has_work:
        return None
    run.prepare(run.plan)
    return write_tables(_entries_at_planning(run), run.store, run.plan.rows, run.site.origin)


def stored_outcome(run: Run) -> Outcome:
    """Returns the grid's rows as planning found them in the store, and writes nothing."""
    return _outcome(_entries_at_planning(run), run.store, run.plan.rows, run.site.origin)


def outcome_of_runs(runs: Sequence[Run], report: Path) -> Outcome | None:
    """Returns the rows of all targets once Snakemake is done, or None if it was asked for no table."""
    for run in runs:
        if any(rows for target, rows in run.rows.items() if target != SUMMARY):
            cells = list({row.key: row for rows in run.rows.values() for row in rows}.values())
            with chdir(run.workdir):
                entries = index_of(run.store).entries(lambda _: None)
                return _outcome(entries, run.store, cells, run.site.origin).changed(summary=None)
    return Outcome.model_validate_json(report.read_bytes()) if report.exists() else None


def _entries_at_planning(run: Run) -> list[Entry]:
    for line in run.planner.damage:
        notify(line)
    return run.planner.entries


def own_rows(entries: list[Entry], cells: Sequence[PlannedRow]) -> list[Row]:
    return [entry.row for entry in _own(entries, cells)]


def _own(entries: list[Entry], cells: Sequence[PlannedRow]) -> list[Entry]:
    """Returns the newest entry of each cell that has one, under the grid's name for its workload."""
    newest = newest_by_key(entries)
    return [_named(newest[cell.key], cell.workload) for cell in cells if cell.key in newest]


def _outcome(entries: list[Entry], store: Store, cells: Sequence[PlannedRow], origin: str) -> Outcome:
    newest, own = newest_by_key(entries), _own(entries, cells)
    shown = own + _of_other_origins(entries, cells, origin)
    rows = ranked(shown, comparable(shown))
    _sort(rows, cells)
    previous = {newest[cell.key].id: cell.previous for cell in cells if cell.previous and cell.key in newest}
    changes = _changes(store, {new: old for new, old in previous.items() if old != new})
    return Outcome(
        rows=rows,
        changes=changes,
        failed=sum(entry.status == "failed" for entry in own),
        disqualified=sum(is_disqualified(entry.row) for entry in own),
        summary=store.results / "summary.csv",
    )


def _sort(rows: list[Row], cells: Sequence[PlannedRow]) -> None:
    """Keeps the grid's order of workloads. The sequence lengths of a model share its name, but not its ID."""
    workloads: dict[tuple[str, str], int] = {}
    names: dict[str, int] = {}
    for index, cell in enumerate(cells):
        workloads.setdefault((cell.workload, cell.workload_id), index)
        names.setdefault(cell.workload, index)
    rank = fastest_first(rows)

    def key(each: Row) -> tuple[object, ...]:
        own = workloads[each["workload"], each["workload_id"]]
        return (
            names[each["workload"]] if each["sequence_length"] else own,
            *variant_order(each),
            own,
            *rank(each),
        )

    rows.sort(key=key)


def write_tables(entries: list[Entry], store: Store, cells: Sequence[PlannedRow], origin: str) -> Outcome:
    outcome = _outcome(entries, store, cells, origin)
    rows = outcome.rows

    def write(name: str, content: bytes) -> None:
        write_whole(store.results / name, content, durable=False)  # A run rewrites a damaged table.

    def write_for_reading() -> None:
        write("summary.md", to_markdown(rows))
        write("summary.tex", to_latex(rows))

    with _meanwhile(write_for_reading, len(rows) >= _ROWS_FOR_A_FORK):
        from .frames import to_csvs  # This loads pandas while the fork works.

        everything, summary = to_csvs(ranked(entries, contests(entries)), rows)
        write("records.csv", everything)
    write("summary.csv", summary)
    return outcome


@contextmanager
def _meanwhile(task: Callable[[], None], is_long: bool) -> Iterator[None]:
    """Does `task` in a fork while the block runs. Without a fork, or if that fails, it is done afterwards."""

    def quietly() -> None:
        try:
            task()
        except (BenchbookError, KeyboardInterrupt):
            sys.exit(1)

    fork = get_context("fork").Process(target=quietly) if is_long and sys.platform == "linux" else None
    if fork:
        fork.start()
    try:
        yield
    finally:
        if fork:
            fork.join()
    if not fork or fork.exitcode:
        task()


def _changes(store: Store, previous: Mapping[str, str]) -> dict[str, str]:
    pairs = (list(store.scan(lambda _: None, [old, new])) for new, old in previous.items())
    return {pair[1].id: change(*pair) for pair in pairs if len(pair) == 2}


def _of_other_origins(entries: list[Entry], cells: Sequence[PlannedRow], origin: str) -> list[Entry]:
    """Returns other origins' newest entry of each cell, for the grid's workloads and under its names."""
    names = {cell.workload_id: cell.workload for cell in cells}
    theirs = (entry for entry in entries if entry.origin != origin and entry.row["workload_id"] in names)
    return [_named(entry, names[entry.row["workload_id"]]) for entry in newest_of_each_series(theirs)]


def _named(entry: Entry, workload: str) -> Entry:
    if entry.row["workload"] == workload:
        return entry
    return entry._replace(row=entry.row | {"workload": workload})
