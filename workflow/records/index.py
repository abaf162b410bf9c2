"""What lists, plans and tables need of each record, kept so that they need not parse the store again.

It is only a cache. An entry is used while its file and the code that made it are unchanged, and an index
that is missing, damaged or cannot be written costs nothing but time.
"""

import hashlib
import json
import os
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import BenchbookError
from ..report.columns import COLUMNS, Row, row
from .schema import Record, Status
from .store import Store, uncollected, write_whole

_CODE = ("workflow/records", "workflow/analysis", "workflow/report", "workflow/workloads", "kernels")
_SETTLED_NS = 100_000_000  # a file this new could change again without a change in its dates


class Entry(NamedTuple):
    id: str
    key: str
    planned_key: str | None
    status: Status
    timed_out_after_s: float | None
    origin: str
    fingerprint: str
    point: str
    order: tuple[float, str]
    row: Row

    @classmethod
    def of(cls, record: Record) -> "Entry":
        date, tie = record.order
        return cls(
            record.id,
            record.key,
            record.planned_key,
            record.status,
            record.settings.timeout_s if record.timed_out and record.settings else None,
            record.origin,
            record.fingerprint,
            repr(record.cell.point),
            (date.timestamp(), tie),
            row(record),
        )


def entries(store: Store, warn: Callable[[str], None]) -> list[Entry]:
    """One for each record that `store.read` would give, in the same order."""
    path = store.results / ".index"
    with uncollected():
        stamps, kept = _stamps(store), _load(path)
        found = {name: entry for name, (stamp, entry) in kept.items() if stamps.get(name, "") == stamp}
        is_current = len(found) == len(kept)
        for record in store.scan(warn, sorted(stamps.keys() - found.keys())):
            found[record.id] = Entry.of(record)
            is_current = is_current and stamps[record.id] is None
        if not is_current:
            _save(path, [(stamp, entry) for name, entry in found.items() if (stamp := stamps[name])])
        return sorted(found.values(), key=lambda entry: entry.order)


def _stamps(store: Store) -> dict[str, str | None]:
    """For each file, what any change to it would change. None if that cannot be relied on."""
    stamps: dict[str, str | None] = dict.fromkeys(store.names())
    now = time.time_ns()
    for name in stamps:
        with suppress(OSError):
            status = os.stat(f"{store.records}/{name}.json")  # noqa: PTH116 (a Path would triple the cost)
            if abs(now - status.st_ctime_ns) > _SETTLED_NS:
                stamps[name] = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    return stamps


def _load(path: Path) -> dict[str, tuple[str, Entry]]:
    try:
        seal, _, body = path.read_bytes().partition(b"\n")
    except OSError:
        return {}
    if seal != _seal(body):
        return {}
    return {
        name: (stamp, Entry._make((name, *fields, tuple(order), dict(zip(COLUMNS, values, strict=True)))))
        for stamp, name, *fields, order, values in json.loads(body)
    }


def _save(path: Path, stamped: list[tuple[str, Entry]]) -> None:
    lines: list[list[Any]] = [
        [stamp, *entry[:-1], [entry.row[name] for name in COLUMNS]] for stamp, entry in stamped
    ]
    body = json.dumps(lines, separators=(",", ":")).encode()
    with suppress(BenchbookError):
        write_whole(path, _seal(body) + b"\n" + body, durable=False)


def _seal(body: bytes) -> bytes:
    return hashlib.sha256(_code_digest() + body).hexdigest().encode()


@cache
def _code_digest() -> bytes:
    package = Path(__file__).resolve().parents[2]
    files = sorted(path for folder in _CODE for path in (package / folder).glob("*.py"))
    return hashlib.sha256(
        b"".join(path.read_bytes() for path in [*files, package / "platforms/facts.py"])
    ).digest()
