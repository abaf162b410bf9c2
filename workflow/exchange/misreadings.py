"""Finds the records that a file gave before, but gives differently when it is imported again.

Records without a hash of their file come from readers that misread some files. A record with one is outdated
only if its file has grown, and so tells more apart. Both are matched by source, alias, date and raw times.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from ..records.schema import UNKNOWN_ENGINE, Record
from .readers.julia.arrays import CUDA_JL, KNET
from .readers.reading import Result

_SOURCES = ("benchmarktools", "ck", "csv", "gbench")  # The other readers give what they always gave.
# The Julia reader gives these engines and their device by itself, so they show no flag.
_JULIA_GPU_ENGINES = (KNET, CUDA_JL)
_DEFAULT_ENGINES = (UNKNOWN_ENGINE, "julia")  # A record has one of these if no flag named its engine.
_TELLING_TIMES = 3  # Two runs do not share this many different times by chance.
_IDS_SHOWN = 5

RawTime = tuple[str, str, float]  # the pass, the statistic and its value


@dataclass(frozen=True)
class Misreading:
    record: Record
    right: tuple[Record, ...]  # the records that the same result gives today
    doubt: str | None  # why the record may come from another file, or may be worth keeping

    @property
    def why(self) -> str:
        ids = [each.id for each in self.right[:_IDS_SHOWN]] + ["..."] * (len(self.right) > _IDS_SHOWN)
        cause = "its file has grown, and" if _has_hash(self.record) else "its file was misread, and"
        return f"{cause} gives {', '.join(ids)} in its place"


@dataclass(frozen=True)
class Read:
    """What a reader found today, and the record that the store has for it."""

    result: Result
    record: Record
    batch_size: int | None  # None unless the file itself gives one


class Imports:
    """A store's imported records, arranged so that those that match a file are found quickly."""

    def __init__(self) -> None:
        self._by_clue: dict[object, list[Record]] = defaultdict(list)

    def add(self, record: Record) -> None:
        for clue in _clues(record) if record.source in _SOURCES else ():
            self._by_clue[clue].append(record)

    def misreadings(self, read: Sequence[Read]) -> Iterator[Misreading]:
        """Takes one file's results. A record that the file still gives is never named."""
        given = {each.record.id for each in read}
        fresh = [each for each in read if _has_hash(each.record)]
        clues = {clue for each in fresh for clue in _clues(each.record)}
        found = {old.id: old for clue in clues for old in self._by_clue.get(clue, ()) if old.id not in given}
        if not found:
            return
        today, is_familiar = _Today(fresh), self._is_familiar(read)
        for old in sorted(found.values(), key=lambda each: each.order):
            if today.differs_only_by_flags(old) or not (matches := today.matches(old)):
                continue
            right, doubt = tuple(each.record for each in matches), _other_flags(old, matches[0])
            if _has_hash(old):
                if _is_outgrown(old, right[0]) and not doubt:
                    yield Misreading(old, right, None)
            elif _is_telling(old, right[0]):
                yield Misreading(old, right, doubt)
            elif is_familiar and (old.date, old.cell.platform) == (right[0].date, right[0].cell.platform):
                yield Misreading(old, right, "too little of it matches to tell that it came from this file")

    def _is_familiar(self, read: Sequence[Read]) -> bool:
        """Says whether records without a hash have half of the file's times, so it may have been imported."""
        clues = [_clues(each.record) for each in read]
        held = {clue for clue in set().union(*clues) if not all(map(_has_hash, self._by_clue.get(clue, ())))}
        return 2 * sum(each <= held for each in clues) >= len(read)


class _Today:
    """The records that today's readers made of the file."""

    def __init__(self, read: Iterable[Read]) -> None:
        self._own: dict[object, set[tuple[object, ...]]] = defaultdict(set)
        self._by_times: dict[object, dict[frozenset[RawTime], list[Read]]] = defaultdict(dict)
        self._by_key: dict[object, list[Read]] = defaultdict(list)
        for each in read:
            result, record = each.result, each.record
            own = result.platform, result.engine, result.device, result.date, result.commit, each.batch_size
            self._own[_reading(record)].add(own)
            if (times := _times(record)) and not record.alias:
                self._by_times[record.source, min(times)].setdefault(times, []).append(each)
            else:
                self._by_key[_key(record)].append(each)

    def differs_only_by_flags(self, old: Record) -> bool:
        """Says whether the record is a right reading, made with another --machine or the like."""
        cell = old.cell
        had = cell.platform, cell.engine.name, cell.engine.device, old.date, _commit(old), cell.batch_size
        return any(
            all(value in (None, then) for value, then in zip(own, had, strict=True))
            for own in self._own.get(_reading(old), ())
        )

    def matches(self, old: Record) -> list[Read]:
        """Returns the results that share out the record's times, since it may have pooled several."""
        times = _times(old)
        if old.alias or not times:  # One of the two readings may have passes that the other lacks.
            same = self._by_key.get(_key(old), ())
            return [each for each in same if times <= _times(each.record) or times >= _times(each.record)]
        groups = (self._by_times.get((old.source, time), {}) for time in sorted(times))
        found = [each for group in groups for part, same in group.items() if part <= times for each in same]
        # Other benchmarks, or other days of a grown log, may have equal times.
        dated = [each for each in found if each.record.date == old.date] or found
        namesakes = [each for each in dated if _was_told_apart(old, each.record)]
        for parts in (namesakes, dated):
            if times == frozenset().union(*(_times(each.record) for each in parts)):
                return parts
        return []


def _has_hash(record: Record) -> bool:
    return bool(record.imported and record.imported.file_sha256)


def _commit(record: Record) -> str | None:
    return record.software.project.commit if record.software.project else None


def _times(record: Record) -> frozenset[RawTime]:
    assert record.imported
    return frozenset(
        (name, statistic, value)
        for name, reported in record.imported.times.items()
        for statistic, values in vars(reported).items()
        for value in (values if isinstance(values, tuple) else [values])
        if value is not None
    )


def _clues(record: Record) -> set[object]:
    """Returns the values of which a record shares at least one with any record that it matches."""
    if record.alias or not (times := _times(record)):
        return {_key(record)}
    return {(record.source, time) for time in times}


def _key(record: Record) -> object:
    """Stands for a record with an alias, or without times. A folder's point states tags, and a row none."""
    assert record.imported
    if record.alias:
        return record.source, record.alias, bool(record.imported.stated)
    return record.source, record.reason, record.cell.workload.partition(" ")[0]


def _reading(record: Record) -> object:
    """Returns what a reader decided about a result, apart from anything that a flag can give."""
    assert record.imported
    cell, imported = record.cell, record.imported
    what = cell.workload, cell.workload_id, cell.passes, cell.threads, cell.gpu, cell.engine.version
    said = record.status, _times(record), imported.dtype, tuple(sorted(imported.stated.items()))
    return record.source, record.alias, what, said


def _was_told_apart(old: Record, new: Record) -> bool:
    """Says whether the new name is the old one with a mark after it, such as `#2`."""
    marked = (f"{old.cell.workload} ", f"{old.cell.workload},")
    return old.source != "csv" and old.date == new.date and new.cell.workload.startswith(marked)


def _has_telling_times(record: Record) -> bool:
    return len({value for _, _, value in _times(record)}) >= _TELLING_TIMES


def _is_telling(old: Record, new: Record) -> bool:
    """Says whether the match cannot be chance. Two results may well share a rounded time, and a date."""
    is_namesake = _was_told_apart(old, new) and bool(old.date or _times(old))
    return bool(old.alias) or _has_telling_times(old) or is_namesake


def _is_outgrown(old: Record, new: Record) -> bool:
    """Says whether the same run has a fuller name now. That cannot hold both ways, so one record stays."""
    if old.alias:
        before, after = (each.cell.workload + each.cell.engine.name for each in (old, new))
        return _times(old) == _times(new) and len(after) > len(before) and "[" in after
    was_unnamed, is_unnamed = (re.match(r"unnamed \w+ \d", each.cell.workload) for each in (old, new))
    if was_unnamed and not is_unnamed:
        return _has_telling_times(old)
    return old.source == "gbench" and old.date is not None and _was_told_apart(old, new)


def _other_flags(old: Record, read: Read) -> str | None:
    """Says what the old record knows that the new one would not keep."""
    new, was, now = read.record, old.cell.engine, read.record.cell.engine
    pairs = {
        "machine": (old.cell.platform, new.cell.platform),
        "date": (old.date and old.date.isoformat(), new.date and new.date.isoformat()),
        "commit": (_commit(old), _commit(new)),
        "batch size": (old.cell.batch_size, new.cell.batch_size),
    }
    if not read.result.engine and was.name not in (*_DEFAULT_ENGINES, *_JULIA_GPU_ENGINES):
        pairs["engine"] = was.name, now.name
    if not read.result.device and was.name not in _JULIA_GPU_ENGINES:
        pairs["device"] = was.device, now.device
    for what, (had, has) in pairs.items():
        if had not in (None, has):
            return f"its {what} is {had}, and this import has {has or 'none'}"
    return None
