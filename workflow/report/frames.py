"""Rows as pandas tables and CSV files."""

import warnings
from pathlib import Path

import pandas as pd

from ..errors import printable
from ..records.store import Store
from .columns import COLUMNS, Row

_TEXT = [name for name, kind in COLUMNS.items() if kind == "string"]
_FORMULA = r"'*[=+\-@\t\r]"  # a spreadsheet runs a cell that starts so, unless a ' stands before it


def frame(rows: list[Row]) -> pd.DataFrame:
    rows = [{k: printable(v) if isinstance(v, str) else v for k, v in each.items()} for each in rows]
    return pd.DataFrame(rows, columns=list(COLUMNS)).astype(COLUMNS)


def to_csv(rows: list[Row]) -> bytes:
    table = frame(rows)
    table[_TEXT] = table[_TEXT].replace(f"^(?={_FORMULA})", "'", regex=True)
    return table.to_csv(index=False, lineterminator="\n").encode()


def read_summary(results: Path) -> pd.DataFrame:
    path = results if results.suffix == ".csv" else results / "summary.csv"
    if not path.is_file():
        raise FileNotFoundError(
            f"there is no {path}: `benchbook run` makes it, and records=True does without"
        )
    table = pd.read_csv(
        path,
        dtype=dict(COLUMNS.items()),
        keep_default_na=False,
        na_values=[""],
    )
    table[_TEXT] = table[_TEXT].replace(f"^'(?={_FORMULA})", "", regex=True)
    return table


def read_store(results: Path) -> pd.DataFrame:
    store = Store(results)
    if not store.records.is_dir():
        raise FileNotFoundError(f"there is no {store.records}: `benchbook run` makes it")
    return frame([entry.row for entry in store.entries(warnings.warn)])
