"""Turns other tools' results into records, and adds those that the store lacks."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice, zip_longest
from pathlib import Path
from typing import get_args

from ...kernels.problems import Pass
from ..analysis.rows import index_of
from ..base.errors import InputError, notify
from ..records.annotations import Retraction
from ..records.identity import content_id
from ..records.provenance import origin
from ..records.schema import IMPORTED, AnyCell, AnyEngine, Imported, Project, Record, Reported, Software
from ..records.scrubbing import scrub
from ..records.store import Store, encode_record
from ..workloads.definitions import definition_of
from .bundle import Bundle, check_record, read_bundle
from .misreadings import Imports, Misreading, Read
from .readers import audit
from .readers.formats import Source, points, read_folder, read_text, tallies
from .readers.reading import Found, Hints, Note, Result, Unreadable, cause_of
from .readers.text import Text, blocks, read_bytes

MAX_RESULTS = 100_000
# The first three keys mark a raw record, and the last marks Google Benchmark's JSON.
_KEYS = re.compile(r'"(format|fingerprint|workload|benchmarks)"\s{0,9}:')


@dataclass
class Reading:
    """All that was found in one file. The records are not yet stored."""

    records: list[Record] = field(default_factory=list)
    results: list[Result] = field(default_factory=list)  # what each record was made from
    unreadable: list[Unreadable] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    sha256: str | None = None  # None for a folder, whose results each have their own
    batch_size: int | None = None  # as --batch-size gave it

    @property
    def hashes(self) -> list[str | None]:
        return [each.sha256 or self.sha256 for each in self.results]

    @property
    def assumptions(self) -> list[str]:
        imports = (record.imported for record in self.records if record.imported)
        return list(dict.fromkeys(text for each in imports for text in each.assumptions))


def read_file(path: Path, hints: Hints) -> Bundle | Reading:
    """Recognises the format by the content. Text is read only once, so it may come from a pipe."""
    try:
        if path.is_dir():
            _check_count(sum(1 for _ in islice(points(path), MAX_RESULTS + 1)))
            return _collect(read_folder(path, hints), hints)
        content = read_bytes(path)
        if content.startswith(b"PK\x03"):
            return read_bundle(path)
        for count in tallies(blocks(content)):  # Counting is far cheaper than reading.
            _check_count(count)
        text = Text.decode(content)
        keys = set(_KEYS.findall(text.whole)) if text.whole.lstrip().startswith("{") else set()
        if not keys or "benchmarks" in keys:
            return replace(
                _collect(read_text(text, hints), hints), sha256=hashlib.sha256(content).hexdigest()
            )
        bundle = Bundle()
        bundle.add_record(content)
        return bundle
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None


def _collect(every: Iterable[tuple[Source, Found]], hints: Hints) -> Reading:
    reading, notes = Reading(batch_size=hints.batch_size), dict[str, None]()
    for source, found in _within_limit(every):
        if isinstance(found, Note):
            notes[found.text] = None
        elif isinstance(found, Unreadable):
            reading.unreadable.append(found)
        else:
            try:
                reading.records.append(_record(source, found, hints))
                reading.results.append(found)
            except ValueError as error:
                reading.unreadable.append(Unreadable(found.place, cause_of(error)))
            notes |= dict.fromkeys(_notes_on_flags(found, hints))
    reading.notes = list(notes)
    return reading


def _within_limit(every: Iterable[tuple[Source, Found]]) -> list[tuple[Source, Found]]:
    """Counts the results exactly, before any takes the time to become a record. A tally may be too low."""
    kept, results = [], 0
    for source, found in every:
        kept.append((source, found))
        results += not isinstance(found, Note)
        _check_count(results)
    return kept


def _check_count(results: int) -> None:
    if results > MAX_RESULTS:
        raise ValueError(f"it has more than the limit of {MAX_RESULTS:,} results; split it")


class Importer:
    """Adds records to a store, file by file."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._by_identity: dict[str, list[Record]] = defaultdict(list)
        self._last_run: Counter[str] = Counter()
        self._known_ids: set[str] = set()
        self._imports = Imports()
        self._has_read_store = False

    def merge(self, bundle: Bundle) -> int:
        added = bundle.merge_into(self._store)
        for record in bundle.records.values():
            self._remember(record)
        return added

    def add(self, records: Sequence[Record], hashes: Sequence[str | None] = ()) -> tuple[list[Record], int]:
        """Adds all the new records or none. Returns every record as it is stored, and how many are new.

        Equal runs in one file are all kept: the nth is new if the store has fewer than n. So a log that has
        grown, or overlaps another, adds only what is new. `hashes` has that of each record's file.
        """
        if not self._has_read_store:
            entries = index_of(self._store).entries(notify, with_retracted=True)
            for record in self._store.scan(notify, [each.id for each in entries if each.origin == IMPORTED]):
                self._remember(record)
            self._has_read_store = True
        bundle, stored, seen, runs = Bundle(), [], Counter[str](), self._last_run.copy()
        for record, sha256 in zip_longest(records, hashes):
            assert record.imported
            identity = _identity(record)
            seen[identity] += 1
            if seen[identity] <= len(self._by_identity[identity]):
                stored.append(self._by_identity[identity][seen[identity] - 1])
                continue
            runs[record.key] += 1
            numbered = record.imported.changed(run=runs[record.key], file_sha256=sha256)
            record_id, content = encode_record(record.changed(imported=numbered))
            bundle.add_record(content)
            stored.append(bundle.records[record_id])
        return stored, self.merge(bundle)

    def retract_misreadings(self, reading: Reading, stored: Sequence[Record]) -> list[Misreading]:
        """Retracts what was misread before in a file that `add` has stored, unless it is in doubt.

        A record that someone has retracted or restored is left as it is.
        """
        read = [
            Read(
                result,
                record,
                None if record.cell.batch_size == reading.batch_size else record.cell.batch_size,
            )
            for result, record in zip(reading.results, stored, strict=True)
        ]
        if not (matched := list(self._imports.misreadings(read))):
            return []
        judged = {each.record: each for each in self._store.annotations(Retraction, notify)}
        found = []
        for each in matched:
            if not (verdict := judged.get(each.record.id)):
                found.append(each)
            elif not (verdict.undone or each.doubt or verdict.why == each.why or each.right[0].id in judged):
                found.append(
                    replace(each, doubt=f"it was retracted ({verdict.why}), but the new record is not")
                )
        if sure := [each for each in found if not each.doubt]:
            token = origin()
            self._store.annotate(
                *(Retraction(record=each.record.id, origin=token, why=each.why) for each in sure)
            )
        return found

    def _remember(self, record: Record) -> None:
        if record.imported and record.id not in self._known_ids:
            self._known_ids.add(record.id)
            self._imports.add(record)
            self._by_identity[_identity(record)].append(record)
            self._last_run[record.key] = max(self._last_run[record.key], record.imported.run)


def _identity(record: Record) -> str:
    """Hashes what the source said. It leaves out our warnings and notes, which a later version may reword."""
    assert record.imported
    times = {name: each.model_dump(exclude_defaults=True) for name, each in record.imported.times.items()}
    project, cell = record.software.project, record.cell
    when = [record.date and record.date.timestamp(), project and project.commit]
    about = [cell.workload, cell.engine.device, cell.engine.version, record.alias, record.status]
    return content_id([record.source, record.key, about, when, times, record.imported.stated])


def _record(source: Source, result: Result, hints: Hints) -> Record:
    problem = result.problem
    platform, commit = result.platform or hints.machine, result.commit or hints.commit
    reason = result.reason or audit.impossible(result)
    passes = tuple(name for name in get_args(Pass) if name in result.times)
    times = {} if reason else {name: Reported(**vars(result.times[name])) for name in passes}
    machine = replace(result.machine, model=result.machine.model or platform)
    record = Record(
        date=result.date or hints.date,
        source=source.name,
        user=result.user,
        origin=IMPORTED,
        status="failed" if reason and result.status == "ok" else result.status,
        reason=reason and scrub(reason),
        warnings=() if reason else tuple(audit.warnings(result)),
        cell=AnyCell(
            workload=result.workload
            or (problem.name if problem.op == "other" else definition_of(problem).label()),
            problem=problem,
            passes=passes,
            engine=AnyEngine(
                name=result.engine or hints.engine or source.engine,
                device=result.device or hints.device,
                version=result.version,
            ),
            platform=platform,
            threads=result.threads,
            gpu=result.gpu,
        ),
        settings=None,
        fingerprint=machine.fingerprint,
        machine=machine,
        software=Software(
            benchbook=None,
            python=None,
            packages={},
            commit=None,
            project=Project(commit=commit, dirty=None) if commit else None,
        ),
        imported=Imported(
            alias=result.alias,
            times=times,
            repetitions=result.repetitions
            or max((len(each.values_s) for each in times.values()), default=0)
            or None,
            num_batches=result.num_batches,
            dtype=result.dtype,
            stated={**result.stated, **({"GFLOP/s": result.throughput.gflops} if result.throughput else {})},
            assumptions=result.assumptions,
        ),
    )
    check_record(record)
    return record


def _notes_on_flags(result: Result, hints: Hints) -> list[str]:
    pairs = {
        "machine": (hints.machine, result.platform),
        "engine": (hints.engine, result.engine),
        "device": (hints.device, result.device),
        "date": (hints.date, result.date),
        "commit": (hints.commit, result.commit),
    }
    notes = [
        f"--{flag} is not used where the file gives its own"
        for flag, (given, own) in pairs.items()
        if given and own and given != own
    ]
    if not (result.platform or hints.machine):
        notes.append("the file names no machine, so that stays unknown; --machine NAME tells machines apart")
    return notes
