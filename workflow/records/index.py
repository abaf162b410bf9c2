"""A cache of what lists, plans and tables need of each record, so that they need not parse the store again.

An entry is used while its file and the code that made it are unchanged. An index that is missing, damaged or
cannot be written costs nothing but time. The index is an SQLite database followed by a checksum. It is always
read and replaced whole, so it needs no lock, which a shared disk may lack.
"""

import hashlib
import json
import os
import pkgutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from functools import cache
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import TYPE_CHECKING, Any, NamedTuple

from pydantic_core import from_json, to_json

from ...platforms.probe import allowed_cpus
from ..base.collector import collect_rarely
from ..base.errors import BenchbookError, InputError
from ..base.files import PACKAGE, write_whole
from .schema import Record, Status
from .store import DamagedRecord, Store, read_record
from .work import work_of

if TYPE_CHECKING:
    from sqlite3 import Connection

# Engines and their kernels are left out, so that work on them does not rebuild the index.
_CODE_OF_ROWS_AND_TABLES = (
    *(f"workflow/{name}/**" for name in ("base", "workloads", "records", "analysis", "grid", "report")),
    *("platforms/**", "kernels", "kernels/layers/**"),
)
_FILES_FOR_A_HELPER, _MOST_HELPERS = 1500, 8  # For fewer files, a helper process costs more than it saves.
_UNMISTAKABLE_DIGITS = 8  # No alias shares this much of an ID by chance, so the index need not be read.
_SETTLED_NS = 100_000_000  # A file this new could change again without a change in its dates.
_SHA256_BYTES = 32

Row = dict[str, Any]
MakeRow = Callable[[Record], Row]


class Unresolved(InputError):
    """The text is the start of no record's ID or alias, or of several."""


class Entry(NamedTuple):
    """What the index keeps of one record. Most fields are those of `Record`, in a form that SQLite holds."""

    id: str
    key: str
    planned_key: str | None
    status: Status
    timed_out_after_s: float | None
    origin: str
    fingerprint: str
    work: str
    point: str
    series: str
    replay_of: str | None
    restored: bool
    contest_id: str | None
    contest: str | None  # This is JSON, since only rankings need it parsed.
    order: tuple[float, str]
    row: Row

    @classmethod
    def of(cls, record: Record, row: Row) -> "Entry":
        date, tie = record.order
        return cls(
            record.id,
            record.key,
            record.planned_key,
            record.status,
            record.settings.timeout_s if record.timed_out and record.settings else None,
            record.origin,
            record.fingerprint,
            repr(tuple(work_of(record))),
            repr(record.cell.point),
            repr(record.series),
            record.replay_of,
            record.restored,
            record.contest.id if record.contest else None,
            record.contest.model_dump_json() if record.contest else None,
            (date.timestamp(), tie),
            row,
        )


_COLUMNS = ("stamp", *Entry._fields[:-2], "order_date", "order_tie", "row_values")


class Index:
    """A store's index. Helper processes import `make_row`, and it must give every row the same keys."""

    def __init__(self, store: Store, make_row: MakeRow) -> None:
        self._store, self._make_row = store, make_row

    def entries(self, warn: Callable[[str], None], with_retracted: bool = False) -> list[Entry]:
        """Returns an entry for each record that `Store.read` would return, in the same order."""
        path, stamps, kept = self._store.results / ".index", _stamps(self._store), []
        with suppress(OSError):
            kept = _decode(path.read_bytes())
        found = {entry.id: entry for stamp, entry in kept if stamps.get(entry.id) == stamp}
        unchanged = len(found)
        found |= self._parse(sorted(stamps.keys() - found.keys()), warn)
        stamped = [(stamp, entry) for name, entry in found.items() if (stamp := stamps[name])]
        if not unchanged == len(kept) == len(stamped):
            with suppress(OSError, BenchbookError):
                write_whole(path, _encode(stamped), durable=False)
        hidden = {} if with_retracted else self._store.retractions(warn)
        return sorted((each for each in found.values() if each.id not in hidden), key=lambda each: each.order)

    def find(self, prefix: str) -> Record:
        """Finds a record by its ID, by its alias (another tool's ID for it), or by the start of either."""
        text, names = prefix.strip().lower(), self._store.names()
        matches = [name for name in names if name.startswith(text)]
        # A copy named "<id> (1).json" does not make the ID ambiguous.
        if matches and all(name.startswith(min(matches, key=len)) for name in matches):
            matches = [min(matches, key=len)]
        if not (matches and len(text) >= _UNMISTAKABLE_DIGITS):
            retracted = self._store.retractions(lambda _: None)
            entries = self.entries(lambda _: None, with_retracted=True)
            rows = (each.row for each in sorted(entries, key=lambda each: each.id not in retracted))
            # Of the records that share an alias, the newest that is not retracted wins.
            aliases = {row["alias"].lower(): row["id"] for row in rows if row["alias"]}
            matches = [text] if text in aliases else [*matches, *(a for a in aliases if a.startswith(text))]
            matches = [aliases.get(matches[0], matches[0])] if len(matches) == 1 else matches
        if not matches:
            folder = self._store.records
            near = [name for name in names if name.startswith(text[:2])]
            hint = f"similar: {_first_ten(near)}" if near else "`benchbook list` shows what there is"
            raise Unresolved(f"no record in {folder} has an ID that starts with {prefix!r}; {hint}")
        if len(matches) > 1:
            raise Unresolved(f"the ID {prefix!r} is ambiguous: {_first_ten(matches)}")
        try:
            return read_record(self._store.path(matches[0]))
        except DamagedRecord as error:
            raise InputError(str(error)) from None

    def _parse(self, names: list[str], warn: Callable[[str], None]) -> dict[str, Entry]:
        """Shares many files out among helper processes, and itself reads those that no helper returns."""
        cpus = len(allowed_cpus()) or os.cpu_count() or 1
        found: dict[str, Entry] = {}
        if (helpers := min(cpus, len(names) // _FILES_FOR_A_HELPER, _MOST_HELPERS)) > 1:
            with ThreadPoolExecutor(helpers) as pool:
                for part in pool.map(self._ask_helper, (names[i::helpers] for i in range(helpers))):
                    found |= part
        rest = self._store.scan(warn, [name for name in names if name not in found])
        return found | {record.id: Entry.of(record, self._make_row(record)) for record in rest}

    def _ask_helper(self, names: list[str]) -> dict[str, Entry]:
        make_row = f"{self._make_row.__module__}:{self._make_row.__name__}"
        command = [sys.executable, "-P", "-m", __name__, str(self._store.results), make_row]
        try:
            output = subprocess.run(command, input=json.dumps(names).encode(), capture_output=True).stdout
            return {entry.id: entry for _, entry in _decode(output)}
        except OSError:
            return {}


def _stamps(store: Store) -> dict[str, str | None]:
    """Stamps each record's file with its size and dates, or with None if it is unreadable or too new."""
    stamps: dict[str, str | None] = dict.fromkeys(store.names())
    now, folder = time.time_ns(), str(store.records)
    for name in stamps:
        try:
            status = os.stat(f"{folder}/{name}.json")  # noqa: PTH116 (a Path would triple the cost)
        except OSError:
            continue
        if abs(now - status.st_ctime_ns) > _SETTLED_NS:
            stamps[name] = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    return stamps


@cache
def code_digest() -> bytes:
    """Returns a hash of the code that makes rows and tables."""
    paths = sorted(path for folder in _CODE_OF_ROWS_AND_TABLES for path in PACKAGE.glob(f"{folder}/[!.]*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).digest()


def _encode(stamped: list[tuple[str, Entry]]) -> bytes:
    """Makes the index's content. A row's values are kept as JSON, since SQLite would make a bool an int."""
    keys = [(key,) for _, entry in stamped[:1] for key in entry.row]
    lines = ((stamp, *fields, *order, to_json([*row.values()])) for stamp, (*fields, order, row) in stamped)
    with _open_copy(b"") as (database, path):
        database.executescript(f"CREATE TABLE row_keys (key); CREATE TABLE entries ({', '.join(_COLUMNS)})")
        database.executemany("INSERT INTO row_keys VALUES (?)", keys)
        database.executemany(f"INSERT INTO entries VALUES ({', '.join('?' * len(_COLUMNS))})", lines)
        database.commit()
        checksum = _checksum(path.read_bytes())
        with path.open("ab") as file:
            file.write(checksum)
        return path.read_bytes()


def _decode(content: bytes) -> list[tuple[str, Entry]]:
    """Returns each entry after its file's stamp, or none if the content was changed or made by other code."""
    if content[-_SHA256_BYTES:] != _checksum(memoryview(content)[:-_SHA256_BYTES]):
        return []
    with _open_copy(content) as (database, _):
        keys = [key for (key,) in database.execute("SELECT key FROM row_keys ORDER BY rowid")]
        return [
            (stamp, Entry._make((*fields, (date, tie), dict(zip(keys, from_json(values), strict=True)))))
            for stamp, *fields, date, tie, values in database.execute("SELECT * FROM entries")
        ]


@contextmanager
def _open_copy(content: bytes) -> Iterator[tuple["Connection", Path]]:
    """Opens a database in a temporary file, since SQLite before 3.36 may lack `deserialize`."""
    import sqlite3  # `show` mostly does without it.

    with NamedTemporaryFile() as file:
        (path := Path(file.name)).write_bytes(content)
        try:
            with closing(sqlite3.connect(f"{path.as_uri()}?nolock=1", uri=True)) as database:
                database.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
                yield database, path
        except sqlite3.Error as error:  # The disk may be full, for example.
            raise OSError(error) from None


def _checksum(content: bytes | memoryview) -> bytes:
    return hashlib.sha256(code_digest() + hashlib.sha256(content).digest()).digest()


def _first_ten(names: list[str]) -> str:
    return ", ".join(names[:10]) + (f" and {len(names) - 10} more" if len(names) > 10 else "")


if __name__ == "__main__":  # A helper process is run as `-m ...index RESULTS MODULE:MAKE_ROW < names`.
    collect_rarely()
    make_row = pkgutil.resolve_name(sys.argv[2])
    records = Store(Path(sys.argv[1])).scan(lambda _: None, json.load(sys.stdin))
    sys.stdout.buffer.write(_encode([("", Entry.of(record, make_row(record))) for record in records]))
