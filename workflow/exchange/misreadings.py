"""Finds the records that an earlier benchbook made by misreading a file that is now imported again.

Those records have no hash of their file, so they are matched by their source, alias, date and raw times.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from ..records.schema import Record
from .readers.reading import Result

_SOURCES = ("benchmarktools", "ck", "csv", "gbench")  # The other readers give what they always gave.
_TELLING_TIMES = 3  # Two runs do not share this many different times by chance.
_IDS_SHOWN = 5

RawTimes = frozenset[tuple[str, str, float]]  # the pass, the statistic and its value
Read = tuple[Result, Record]  # what a reader found, and the record that the store has for it


@dataclass(frozen=True)
class Misreading:
    record: Record
    right: tuple[Record, ...]  # the records that the same result gives today
    doubt: str | None  # why the record may come from another file, or may be worth keeping

    @property
    def why(self) -> str:
        ids = ", ".join(each.id for each in self.right[:_IDS_SHOWN]) + ", ..." * (
            len(self.right) > _IDS_SHOWN
        )
        return f"an earlier benchbook misread its file, which gives {ids}"


def misreadings(read: Sequence[Read], imports: Iterable[Record]) -> Iterator[Misreading]:
    """Takes one file's results and the store's imports. A record that the file still gives is never named."""
    given = {record.id for _, record in read}
    earlier = [each for each in imports if each.source in _SOURCES and not _has_hash(each)]
    if not earlier:
        return
    today = _Today(each for each in read if _has_hash(each[1]))
    held = {(each.source, time) for each in earlier for time in _times(each)}
    known = sum(all((record.source, time) in held for time in _times(record)) for _, record in read)
    for old in earlier:
        if old.id in given or today.differs_only_by_flags(old) or not (right := today.matches(old)):
            continue
        if _is_telling(old, right[0]):
            yield Misreading(old, right, _other_flags(old, right[0]))
        elif 2 * known >= len(read) and (old.date, old.cell.platform) == _when_and_where(right[0]):
            # Most of the file's times are in the store, so it may well have been imported before.
            yield Misreading(old, right, "too little of it matches to tell that it came from this file")


class _Today:
    """The records that today's readers made of the file."""

    def __init__(self, read: Iterable[Read]) -> None:
        self._own: dict[object, set[tuple[object, ...]]] = defaultdict(set)
        self._timed: dict[object, dict[RawTimes, list[Record]]] = defaultdict(lambda: defaultdict(list))
        self._untimed: dict[object, list[Record]] = defaultdict(list)
        for result, record in read:
            own = result.platform, result.engine, result.device, result.date, result.commit
            self._own[_reading(record)].add(own)
            if times := _times(record):
                self._timed[record.source, record.alias, min(times)][times].append(record)
            if record.alias or not times:
                self._untimed[_key_without_times(record)].append(record)

    def differs_only_by_flags(self, old: Record) -> bool:
        """Says whether the record is a right reading, made with another --machine or the like."""
        cell, project = old.cell, old.software.project
        had = cell.platform, cell.engine.name, cell.engine.device, old.date, project and project.commit
        return any(
            all(value in (None, then) for value, then in zip(own, had, strict=True))
            for own in self._own.get(_reading(old), ())
        )

    def matches(self, old: Record) -> tuple[Record, ...]:
        """Returns the records that share out the old one's times, since it may have pooled several."""
        if not (times := _times(old)):
            return tuple(self._untimed.get(_key_without_times(old), ()))
        groups = (self._timed.get((old.source, old.alias, time), {}) for time in sorted(times))
        parts = {part: records for group in groups for part, records in group.items() if part <= times}
        if times != frozenset().union(*parts):
            return ()
        # A grown log may have equal times from other days, so those of the record's own date come first.
        found = [record for records in parts.values() for record in records]
        return tuple([each for each in found if each.date == old.date] or found)


def _has_hash(record: Record) -> bool:
    return bool(record.imported and record.imported.file_sha256)


def _times(record: Record) -> RawTimes:
    assert record.imported
    return frozenset(
        (name, statistic, value)
        for name, reported in record.imported.times.items()
        for statistic, values in vars(reported).items()
        for value in (values if isinstance(values, tuple) else [values])
        if value is not None
    )


def _reading(record: Record) -> object:
    """Returns what a reader decided about a result, apart from anything that a flag can give."""
    assert record.imported
    cell, imported = record.cell, record.imported
    what = cell.workload, cell.workload_id, cell.passes, cell.threads, cell.gpu, cell.engine.version
    said = record.status, _times(record), imported.dtype, tuple(sorted(imported.stated.items()))
    return record.source, record.alias, what, said


def _key_without_times(record: Record) -> object:
    """A failed record has no times to match. One from a pasted table, unlike a folder's, states nothing."""
    assert record.imported
    if record.alias:
        return record.source, record.alias, bool(record.imported.stated)
    return record.source, record.reason, _first_word(record)


def _first_word(record: Record) -> str:
    """Readers tell namesakes apart by what they add after the name."""
    return record.cell.workload.partition(" ")[0]


def _when_and_where(record: Record) -> object:
    return record.date, record.cell.platform


def _is_telling(old: Record, new: Record) -> bool:
    """Says whether the match cannot be chance. Two results may well share a rounded time, and a date."""
    if old.alias or len({value for _, _, value in _times(old)}) >= _TELLING_TIMES:
        return True
    was_told_apart = new.cell.workload.startswith((f"{old.cell.workload} ", f"{old.cell.workload},"))
    return was_told_apart and old.source != "csv" and old.date == new.date and bool(old.date or _times(old))


def _other_flags(old: Record, new: Record) -> str | None:
    """Says what the old record knows that the new one would not keep."""
    before, now = old.software.project, new.software.project
    pairs = {
        "machine": (old.cell.platform, new.cell.platform),
        "date": (old.date and old.date.isoformat(), new.date and new.date.isoformat()),
        "commit": (before and before.commit, now and now.commit),
        "batch size": (old.cell.batch_size, new.cell.batch_size),
    }
    for what, (had, has) in pairs.items():
        if had not in (None, has):
            return f"its {what} is {had}, and this import has {has or 'none'}"
    return None
