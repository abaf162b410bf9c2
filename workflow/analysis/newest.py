"""Chooses the record that stands for a cell, among all those that it has."""

from collections.abc import Iterable
from typing import TypeVar

from ..records.index import Entry
from ..records.schema import Record

Stored = TypeVar("Stored", Record, Entry)


def is_failed_replay(record: Record | Entry) -> bool:
    """Says whether a replay failed. The cause may have passed, so that says little about the cell."""
    return record.status == "failed" and record.replay_of is not None


def newest_of_each_series(records: Iterable[Stored]) -> list[Stored]:
    """Takes records oldest first. A failed replay displaces no record with a time.

    Old code that ran again, as in a bisection, says nothing of today's, so it displaces no other.
    """
    newest: dict[object, Stored] = {}
    for record in records:
        last = newest.get(series := record.series)
        is_weaker = last and (
            (is_failed_replay(record) and last.status == "ok") or (record.restored and not last.restored)
        )
        if not is_weaker:
            newest[series] = record
    return list(newest.values())
