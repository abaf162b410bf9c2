"""Rows as pandas tables and CSV files."""

import re
import warnings
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from ..analysis.ranking import contests, ranked
from ..analysis.rows import COLUMNS, index_of
from ..base.errors import printable
from ..records.index import Row
from ..records.store import Store

_TEXT = [name for name, kind in COLUMNS.items() if kind == "string"]
_FORMULA = r"'*[=+\-@\t\r]"  # A spreadsheet runs a cell that starts like this, unless a ' precedes it.
_STARTS_A_FORMULA = re.compile(_FORMULA).match
_SAMPLE_COLUMNS = {"id": "string", "pass": "string", "repetition": "int64", "time_s": "float64"}
_ROW_END = "\x1e"  # This marks the end of a row, since a cell may hold a line break but no control code.


def to_csv(rows: list[Row]) -> bytes:
    return to_csvs(rows)[0]


def to_csvs(*tables: list[Row]) -> list[bytes]:
    """Returns a CSV file for each table. A row that several tables share is formatted only once."""
    distinct: list[Row] = []
    last: dict[str, int] = {}  # by a record's ID, the position of its last row in `distinct`

    def position(each: Row) -> int:
        if each["id"] not in last or distinct[last[each["id"]]] != each:
            last[each["id"]] = len(distinct)
            distinct.append(each)
        return last[each["id"]]

    positions = [list(map(position, rows)) for rows in tables]
    text = _table(distinct, _defused).to_csv(index=False, lineterminator=f"\n{_ROW_END}")
    head, *lines, _ = text.split(_ROW_END)
    return ["".join([head, *(lines[each] for each in table)]).encode() for table in positions]


def _defused(text: str) -> str:
    """Keeps a spreadsheet from running the text as a formula."""
    text = printable(text)
    return f"'{text}" if _STARTS_A_FORMULA(text) else text


def _table(rows: list[Row], clean: Callable[[str], str]) -> pd.DataFrame:
    table = pd.DataFrame(rows, columns=list(COLUMNS), dtype=object)
    for name in _TEXT:  # Most columns hold few distinct texts, and hardly any text needs cleaning.
        texts = (each for each in table[name].unique() if isinstance(each, str))
        if changes := {text: cleaned for text in texts if (cleaned := clean(text)) != text}:
            table[name] = [changes.get(each, each) for each in table[name]]
    return table.astype(COLUMNS)


def read_summary(results: Path) -> pd.DataFrame:
    path = results if results.suffix == ".csv" else results / "summary.csv"
    if not path.is_file():
        raise FileNotFoundError(
            f"there is no {path}: `benchbook run` makes it, and records=True does without"
        )
    table = pd.read_csv(path, dtype=dict(COLUMNS.items()), keep_default_na=False, na_values=[""])
    texts = [name for name in _TEXT if name in table]  # An older table lacks the columns added since.
    table[texts] = table[texts].replace(f"^'(?={_FORMULA})", "", regex=True)
    return table


def read_store(results: Path) -> pd.DataFrame:
    entries = index_of(_store_in(results)).entries(warnings.warn)
    return _table(ranked(entries, contests(entries)), printable)


def read_samples(results: Path, of_every_record: bool) -> pd.DataFrame:
    """Reads the samples of the summary's records, in its order, or those of all records, oldest first."""
    if of_every_record:
        store = _store_in(results)
        ids = [entry.id for entry in index_of(store).entries(warnings.warn)]
    else:
        ids = list(read_summary(results)["id"])
        # A table's own path may be given, and a cell target's lies some folders below the store.
        folders = results.absolute().parents if results.suffix == ".csv" else ()
        store = _store_in(next((each for each in folders if Store(each).records.is_dir()), results))
    samples = [
        (record.id, name, number, seconds)
        for record in store.scan(warnings.warn, ids)
        for name in record.cell.passes
        for number, repetition in enumerate(record.repetitions, 1)
        for seconds in repetition.timings[name].samples_s
    ]
    return pd.DataFrame(samples, columns=list(_SAMPLE_COLUMNS)).astype(_SAMPLE_COLUMNS)


def _store_in(results: Path) -> Store:
    store = Store(results)
    if not store.records.is_dir():
        raise FileNotFoundError(f"there is no {store.records}: `benchbook run` makes it")
    return store
