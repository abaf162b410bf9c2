"""What lists, plans and tables need of each record, kept so that they need not parse the store again.

It is only a cache. An entry is used while its file and the code that made it are unchanged, and an index
that is missing, damaged or cannot be written costs nothing but time.
"""

import hashlib
import json
import os
import pkgutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from ...platforms.probe import allowed_cpus
from ..base.collector import collect_rarely
from ..base.errors import BenchbookError, InputError
from ..base.files import write_whole
from .schema import Record, Status
from .store import DamagedRecord, Store, read_record

_CODE = ("workflow/records", "workflow/analysis", "workflow/report", "workflow/workloads", "kernels")
_FILES_FOR_A_HELPER, _MOST_HELPERS = 1500, 8  # for fewer, starting one costs more than it saves
_TELLING = 8  # digits of an ID that no alias shares by chance, so that the index need not be read
Row = dict[str, Any]
MakeRow = Callable[[Record], Row]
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
    series: str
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
            repr(record.cell.point),
            repr(record.series),
            (date.timestamp(), tie),
            row,
        )


class Index:
    """`make_row` is a function at the top of a module, so that another process can import it."""

    def __init__(self, store: Store, make_row: MakeRow) -> None:
        self._store, self._make_row = store, make_row

    def entries(self, warn: Callable[[str], None]) -> list[Entry]:
        """One for each record that `store.read` would give, in the same order."""
        store = self._store
        path = store.results / ".index"
        stamps, kept = _stamps(store), _load(path)
        found = {name: entry for name, (stamp, entry) in kept.items() if stamps.get(name, "") == stamp}
        unchanged = len(found)
        found |= _parse(store, self._make_row, sorted(stamps.keys() - found.keys()), warn)
        stamped = [(stamp, entry) for name, entry in found.items() if (stamp := stamps[name])]
        if not unchanged == len(kept) == len(stamped):
            _save(path, stamped)
        return sorted(found.values(), key=lambda entry: entry.order)

    def find(self, prefix: str) -> Record:
        """By its ID, by the ID that another tool gave it, or by the start of either."""
        text, names = prefix.strip().lower(), self._store.names()
        matches = [name for name in names if name.startswith(text)]
        # A copy named "<id> (1).json" does not make the ID ambiguous.
        if matches and all(name.startswith(min(matches, key=len)) for name in matches):
            matches = [min(matches, key=len)]
        if not (matches and len(text) >= _TELLING):
            aliases = self._aliases()
            matches = [text] if text in aliases else [*matches, *(a for a in aliases if a.startswith(text))]
            matches = [aliases.get(matches[0], matches[0])] if len(matches) == 1 else matches
        if not matches:
            folder = self._store.records
            near = [name for name in names if name.startswith(text[:2])]
            hint = f"similar: {_some(near)}" if near else "`benchbook list` shows what there is"
            raise InputError(f"no record in {folder} has an ID that starts with {prefix!r}; {hint}")
        if len(matches) > 1:
            raise InputError(f"the ID {prefix!r} is ambiguous: {_some(matches)}")
        try:
            return read_record(self._store.path(matches[0]))
        except DamagedRecord as error:
            raise InputError(str(error)) from None

    def _aliases(self) -> dict[str, str]:
        """The newest record under each."""
        rows = (entry.row for entry in self.entries(lambda _: None))
        return {each["alias"].lower(): each["id"] for each in rows if each["alias"]}


def _parse(
    store: Store, make_row: MakeRow, names: list[str], warn: Callable[[str], None]
) -> dict[str, Entry]:
    """Many files are shared out among helpers. Whatever those do not bring back is read here."""
    shares = min(len(allowed_cpus()) or os.cpu_count() or 1, len(names) // _FILES_FOR_A_HELPER, _MOST_HELPERS)
    found: dict[str, Entry] = {}
    if shares > 1:
        with ThreadPoolExecutor(shares) as pool:
            for part in pool.map(
                partial(_ask_helper, store, make_row), (names[i::shares] for i in range(shares))
            ):
                found |= part
    rest = store.scan(warn, [name for name in names if name not in found])
    return found | {record.id: Entry.of(record, make_row(record)) for record in rest}


def _ask_helper(store: Store, make_row: MakeRow, names: list[str]) -> dict[str, Entry]:
    command = [
        sys.executable,
        "-P",
        "-m",
        __name__,
        str(store.results),
        f"{make_row.__module__}:{make_row.__name__}",
    ]
    try:
        output = subprocess.run(command, input=json.dumps(names).encode(), capture_output=True).stdout
    except OSError:
        return {}
    return {name: entry for name, (_, entry) in _decode(output).items()}


def _stamps(store: Store) -> dict[str, str | None]:
    """For each file, what any change to it would change. None if that cannot be relied on."""
    stamps: dict[str, str | None] = dict.fromkeys(store.names())
    now = time.time_ns()
    folder = str(store.records)
    for name in stamps:
        try:
            status = os.stat(f"{folder}/{name}.json")  # noqa: PTH116 (a Path would triple the cost)
        except OSError:
            continue
        if abs(now - status.st_ctime_ns) > _SETTLED_NS:
            stamps[name] = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    return stamps


def _load(path: Path) -> dict[str, tuple[str, Entry]]:
    try:
        return _decode(path.read_bytes())
    except OSError:
        return {}


def _save(path: Path, stamped: list[tuple[str, Entry]]) -> None:
    with suppress(BenchbookError):
        write_whole(path, _encode(stamped), durable=False)


def _encode(stamped: Iterable[tuple[str, Entry]]) -> bytes:
    lines = [[stamp, *entry] for stamp, entry in stamped]
    body = json.dumps(lines, separators=(",", ":")).encode()
    return _seal(body) + b"\n" + body


def _decode(content: bytes) -> dict[str, tuple[str, Entry]]:
    seal, _, body = content.partition(b"\n")
    if seal != _seal(body):
        return {}
    return {
        name: (stamp, Entry._make((name, *fields, tuple(order), values)))
        for stamp, name, *fields, order, values in json.loads(body)
    }


def _seal(body: bytes) -> bytes:
    return hashlib.sha256(code_digest() + body).hexdigest().encode()


@cache
def code_digest() -> bytes:
    """Changes with the code that makes rows and tables."""
    package = Path(__file__).resolve().parents[2]
    files = sorted(path for folder in _CODE for path in (package / folder).glob("*.py"))
    return hashlib.sha256(
        b"".join(path.read_bytes() for path in [*files, package / "platforms/facts.py"])
    ).digest()


def _some(names: list[str]) -> str:
    return ", ".join(names[:10]) + (f" and {len(names) - 10} more" if len(names) > 10 else "")


if __name__ == "__main__":  # a helper: `-m ...index RESULTS < names`
    collect_rarely()
    make_row = pkgutil.resolve_name(sys.argv[2])
    records = Store(Path(sys.argv[1])).scan(lambda _: None, json.load(sys.stdin))
    sys.stdout.buffer.write(_encode(("", Entry.of(record, make_row(record))) for record in records))
