"""A bundle: records and snapshots in one zip file, for sending. Reading one never runs code.

bundle.json          the format, the IDs of the records, and the paths of the annotations
records/<id>.json    sources/<hash>.zip
tags/<hash>.json     retractions/<hash>.json
logs/<id>.log        summary.md           copies for reading, which import passes over
models/<sha256>/                          model files, if they were asked for
"""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from ..base import archives
from ..base.errors import InputError, notify
from ..base.files import write_whole
from ..engines.snapshot import Snapshot
from ..records.annotations import KINDS, Annotation, Retraction, Tag, newest, parse_annotation
from ..records.schema import Record
from ..records.store import MAX_RECORD_BYTES, DamagedRecord, Store, check_size, parse_record, read_record
from ..workloads.definitions import definition_of
from . import models as model_files

# Only a bundle with annotations is of format 2, so that an older reader refuses it rather than drop them.
BUNDLE_FORMAT = 2
MAX_BUNDLE_BYTES = 1 << 30
_MANIFEST = "bundle.json"


@dataclass
class Bundle:
    records: dict[str, Record] = field(default_factory=dict)
    contents: dict[str, bytes] = field(default_factory=dict)  # each record's file, as it came
    snapshots: dict[str, Snapshot] = field(default_factory=dict)
    models: dict[str, bytes] = field(default_factory=dict)  # each model file, by its path within a store
    annotations: list[Annotation] = field(default_factory=list)

    def retracted_in(self, store: Store) -> set[str]:
        """Returns the IDs that will be retracted once the bundle is merged into the store."""
        own = (each for each in self.annotations if isinstance(each, Retraction))
        every = newest([*store.annotations(Retraction, lambda _: None), *own])
        return {each.record for each in every if not each.undone}

    def news_for(self, store: Store) -> list[Annotation]:
        """Returns the annotations that the store lacks, and that would hold in it."""
        known = [each for kind in KINDS for each in store.annotations(kind, lambda _: None)]
        paths = {each.path for each in known}
        return [each for each in newest([*known, *self.annotations]) if each.path not in paths]

    def add_record(self, content: bytes) -> None:
        check_size(len(content))
        record = parse_record(content)
        check_record(record)
        self.records[record.id], self.contents[record.id] = record, content

    def merge_into(self, store: Store) -> int:
        """Adds whatever is missing or damaged in the store, all or nothing. Returns how many records."""
        for record in self.records.values():
            if refusal := store.refusal(record):
                raise InputError(f"record {record.id} is refused: {refusal}")
        fresh = {name: content for name, content in self.contents.items() if not _is_intact(store.path(name))}
        paths = [*map(store.source_path, self.snapshots), *map(store.path, fresh)]
        others = self.models | {each.path: each.content for each in self.news_for(store)}
        paths += [store.results / name for name in others]
        absent = [path for path in paths if not path.exists()]
        try:
            for code_hash, snapshot in self.snapshots.items():
                snapshot.save(store.source_path(code_hash))
            for name, content in others.items():
                write_whole(store.results / name, content)
            for name, content in fresh.items():
                write_whole(store.path(name), content)
        except BaseException:
            for path in absent:
                with suppress(OSError):
                    path.unlink()
            raise
        return len(fresh)


def check_record(record: Record) -> None:
    """Raises ValueError for a workload that no grid could have made. Imported networks may have any pass."""
    problem, passes = record.cell.problem, record.cell.passes
    passes = ("fw",) if record.imported and problem.op == "network" else passes
    if problem.op != "other" and not definition_of(problem).is_sound(passes):
        raise ValueError(f"its {problem.op} has sizes or passes that do not fit together")


def annotations_of(store: Store, records: Sequence[Record]) -> list[Annotation]:
    """Returns the records' retractions, and the tags that have no other record in the store.

    A part of a tag would pass for the whole. The removal of a tag goes only with the whole store.
    """
    ids = {record.id for record in records}
    left_out = set(store.names()) - ids
    tags = store.annotations(Tag, notify)
    return [
        *(
            each
            for each in tags
            if not left_out or (ids & set(each.records) and left_out.isdisjoint(each.records))
        ),
        *(each for each in store.annotations(Retraction, notify) if each.record in ids),
    ]


def pack_bundle(
    store: Store,
    records: Sequence[Record],
    snapshots: Mapping[str, Snapshot],
    table: bytes,
    models: Mapping[str, bytes] | None = None,
    annotations: Sequence[Annotation] = (),
) -> bytes:
    notes = {each.path: each.content for each in annotations}
    ids = sorted(record.id for record in records)
    manifest = {"format": BUNDLE_FORMAT if notes else 1, "records": ids, "annotations": sorted(notes)}
    return archives.pack(
        {
            _MANIFEST: json.dumps(manifest, indent=1).encode(),
            "summary.md": table,
            **{f"records/{record.id}.json": store.path(record.id).read_bytes() for record in records},
            **{f"logs/{record.id}.log": record.log.encode() for record in records if record.log},
            **{f"sources/{name}.zip": archives.pack(snapshot.files) for name, snapshot in snapshots.items()},
            **notes,
            **(models or {}),
        }
    )


def read_bundle(path: Path) -> Bundle:
    """Reads a bundle or a raw record, told apart by content. Any fault refuses the whole file."""
    bundle = Bundle()
    try:
        with path.open("rb") as file:
            if (start := file.read(2)) == b"PK":
                _fill(bundle, archives.unpack(path, MAX_BUNDLE_BYTES))
            else:
                bundle.add_record(start + file.read(MAX_RECORD_BYTES))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None
    return bundle


def _fill(bundle: Bundle, files: dict[str, bytes]) -> None:
    """Adds a zip's files. Outer folders and hidden files, which zipping it again may add, are ignored."""
    bundle.models = {
        kept: content for name, content in files.items() if (kept := model_files.packed_name(name))
    }
    model_files.verify(bundle.models)
    paths = {
        PurePosixPath(name): content for name, content in files.items() if not model_files.packed_name(name)
    }
    listed = [each for path, content in paths.items() if path.name == _MANIFEST for each in _listed(content)]
    kinds = {(each.folder, ".json"): each for each in KINDS}
    room = MAX_BUNDLE_BYTES
    for path, content in paths.items():
        kind = None if path.name.startswith(".") else (path.parent.name, path.suffix)
        try:
            if kind == ("records", ".json"):
                bundle.add_record(content)
            elif kind and kind in kinds:
                bundle.annotations.append(parse_annotation(kinds[kind], content))
            elif kind == ("sources", ".zip"):
                snapshot = bundle.snapshots[path.stem] = Snapshot.parse(content, path.stem)
                if (room := room - sum(map(len, snapshot.files.values()))) < 0:
                    raise ValueError(f"the snapshots unpack past the limit of {MAX_BUNDLE_BYTES >> 20} MiB")
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None
    present = {*bundle.records, *(each.path for each in bundle.annotations)}
    if lost := [name for name in listed if name not in present]:
        what = (
            f"{lost[0]}, which is missing or edited"
            if "/" in lost[0]
            else f"the record {lost[0]}, which is missing"
        )
        raise ValueError(f"{_MANIFEST} lists {what}")
    if not bundle.records:
        raise ValueError("it holds no records/*.json, so it is not a benchbook bundle")


def _listed(manifest: bytes) -> list[str]:
    try:
        data = json.loads(manifest)
        if data["format"] <= BUNDLE_FORMAT:
            return [str(name) for name in (*data["records"], *data.get("annotations", ()))]
    except (ValueError, LookupError, TypeError, RecursionError):
        raise ValueError(f"{_MANIFEST} is damaged") from None
    raise ValueError(
        f"its format is {data['format']}, and this benchbook reads up to {BUNDLE_FORMAT}: upgrade it"
    )


def _is_intact(path: Path) -> bool:
    try:
        return read_record(path).id == path.stem
    except DamagedRecord:
        return False
