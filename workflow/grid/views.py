"""What a run writes from the store: the summary's tables, and the files of cell targets."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ..base.files import write_whole
from ..records.index import Entry, code_digest
from .frozen import SUMMARY, Row
from .plan import newest_by_key

if TYPE_CHECKING:
    from ..report.outcome import Outcome

TABLES = ("summary.csv", "summary.md", "summary.tex", "records.csv")


def seal(results: Path, view: str, rows: Sequence[Row], entries: list[Entry]) -> bytes:
    """A digest of the view's files and of all that they are made from. It changes when they go stale."""
    newest = newest_by_key(entries)
    shown = entries if view == SUMMARY else [newest[row.key] for row in rows if row.key in newest]
    digest = hashlib.sha256(code_digest())
    digest.update(repr(([(row.key, row.workload) for row in rows], [each.id for each in shown])).encode())
    for name in TABLES if view == SUMMARY else [view]:
        digest.update((results / name).read_bytes())
    return digest.hexdigest().encode()


def is_current(marker: Path, results: Path, view: str, rows: Sequence[Row], entries: list[Entry]) -> bool:
    """The view's marker holds the seal from when it was written."""
    try:
        return marker.read_bytes() == seal(results, view, rows, entries)
    except OSError:
        return False


def deliver(outcome: "Outcome", report_to: Path | None) -> None:
    if report_to:
        write_whole(report_to, outcome.model_dump_json().encode(), durable=False)
    else:
        outcome.show()
