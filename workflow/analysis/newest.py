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
    """Takes records oldest first. A failed replay displaces no record with a time."""
    newest: dict[object, Stored] = {}
    for record in records:
        series = record.series
        if not (is_failed_replay(record) and series in newest and newest[series].status == "ok"):
            newest[series] = record
    return list(newest.values())
