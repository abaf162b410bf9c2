"""Tells whether a target's tables are current, by a digest that is kept in the target's marker."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from ..records.index import Entry, code_digest
from .cells import newest_by_key
from .run_folder import SUMMARY, PlannedRow

_TABLES = ("summary.csv", "summary.md", "summary.tex", "records.csv")


def seal(results: Path, target: str, rows: Sequence[PlannedRow], entries: list[Entry]) -> bytes:
    """Returns a digest of the target's files and of all that they are made from."""
    newest = newest_by_key(entries)
    shown = entries if target == SUMMARY else [newest[row.key] for row in rows if row.key in newest]
    digest = hashlib.sha256(code_digest())
    digest.update(repr(([(row.key, row.workload) for row in rows], [each.id for each in shown])).encode())
    for name in _TABLES if target == SUMMARY else [target]:
        digest.update((results / name).read_bytes())
    return digest.hexdigest().encode()


def is_current(
    marker: Path, results: Path, target: str, rows: Sequence[PlannedRow], entries: list[Entry]
) -> bool:
    try:
        return marker.read_bytes() == seal(results, target, rows, entries)
    except OSError:
        return False
