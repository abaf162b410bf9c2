"""The folder of records, annotations and snapshots. Files are added whole, and never changed or removed."""

import json
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import timedelta
from functools import lru_cache
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import to_json

from ...kernels.problems import Network
from ..base.errors import BenchbookError
from ..base.files import write_whole
from .annotations import A, Annotation, Retraction, Tag, newest, parse_annotation
from .identity import content_id, encode_plain, id_of
from .schema import FORMAT, Model, Record

RESULTS = Path("results")
REHEARSAL = "rehearsal"  # A store with a file of this name accepts the made-up times of the stand-in GPU.
MAX_RECORD_BYTES = 64 << 20
_MAX_DEPTH = 20
_NUMBER_LIMIT = float(2**63)


class DamagedRecord(ValueError):
    pass


class Store:
    def __init__(self, results: Path = RESULTS) -> None:
        self.results = results
        self.records = results / "records"
        self.sources = results / "sources"

    def path(self, record_id: str) -> Path:
        return self.records / f"{record_id}.json"

    def names(self) -> list[str]:
        """Lists the records' files by stem. A hidden file is half-written, or is macOS's metadata."""
        try:
            files = os.listdir(self.records)  # noqa: PTH208 (a Path for each would be most of the cost)
        except (FileNotFoundError, NotADirectoryError):
            return []
        return sorted(name[:-5] for name in files if name.endswith(".json") and not name.startswith("."))

    def read(
        self, warn: Callable[[str], None], names: Iterable[str] | None = None, with_retracted: bool = False
    ) -> list[Record]:
        """Returns the named records, or all, oldest first. A damaged one is reported and passed over."""
        hidden = {} if with_retracted else self.retractions(warn)
        names = self.names() if names is None else dict.fromkeys(names)
        records = self.scan(warn, (name for name in names if name not in hidden))
        return sorted(records, key=lambda record: record.order)

    def scan(self, warn: Callable[[str], None], names: Iterable[str]) -> Iterator[Record]:
        """Yields the named records one at a time and in the order given, even those that are retracted."""
        for name in names:
            try:
                record = read_record(self.path(name))
            except DamagedRecord as error:
                warn(f"passing over {error}")
                continue
            if refusal := self.refusal(record):
                warn(f"passing over {self.path(name)}: {refusal}")
            elif name == record.id:
                yield record
            elif not self.path(record.id).exists():
                warn(f"passing over {self.path(name)}: rename it to {record.id}.json")

    def refusal(self, record: Record) -> str | None:
        """Says why this store must not hold the record, or returns None if it may."""
        if record.is_rehearsal and not (self.results / REHEARSAL).exists():
            return f"it comes from the tests' stand-in for a GPU, and {self.results} holds real measurements"
        return None

    def add(self, record: Record) -> Record:
        if refusal := self.refusal(record):
            raise BenchbookError(f"the record of {record.cell.title} is not stored: {refusal}")
        record_id, content = encode_record(record)
        write_whole(self.path(record_id), content)
        return record.changed(id=record_id)

    def annotations(self, kind: type[A], warn: Callable[[str], None]) -> list[A]:
        """Returns the newest annotation of each subject, even one that only undoes an earlier one."""
        found = []
        for path in (self.results / kind.folder).glob("[!.]*.json"):
            try:
                found.append(parse_annotation(kind, path.read_bytes()))
            except (OSError, ValueError) as error:
                warn(f"passing over {path}: {getattr(error, 'strerror', error)}")
        return newest(found)

    def tags(self, warn: Callable[[str], None]) -> list[Tag]:
        return [each for each in self.annotations(Tag, warn) if each.records]

    def retractions(self, warn: Callable[[str], None]) -> dict[str, Retraction]:
        """Maps the ID of each record that is retracted now to its retraction."""
        return {each.record: each for each in self.annotations(Retraction, warn) if not each.undone}

    def annotate(self, *annotations: Annotation) -> None:
        """Adds annotations. Each replaces the last of its subject, even if that came from a faster clock."""
        kinds = {type(each) for each in annotations}
        dates = {each.subject: each.date for kind in kinds for each in self.annotations(kind, lambda _: None)}
        for each in annotations:
            if each.subject in dates and dates[each.subject] >= each.date:
                each = each.changed(date=dates[each.subject] + timedelta(microseconds=1))
            write_whole(self.results / each.path, each.content)

    def source_path(self, code_hash: str) -> Path:
        return self.sources / f"{code_hash}.zip"


def encode_record(record: Record) -> tuple[str, bytes]:
    """Returns the record's ID and the content of its file."""
    data = record.model_dump(mode="json", exclude={"id"})
    record_id = content_id(data)
    return record_id, file_content({"id": record_id, **data})


def file_content(data: dict[str, Any]) -> bytes:
    """Writes a record's JSON as the store keeps it: in ASCII, with a line for each top-level key."""
    lines = (f" {json.dumps(key)}: {json.dumps(value)}" for key, value in data.items())
    return ("{\n" + ",\n".join(lines) + "\n}\n").encode()


def read_record(path: Path) -> Record:
    try:
        check_size(path.stat().st_size)
        return parse_record(path.read_bytes())
    except OSError as error:
        raise DamagedRecord(f"{path}: {error.strerror}") from None
    except ValueError as error:
        raise DamagedRecord(f"{path}: {error}") from None


def check_size(size: int) -> None:
    if size > MAX_RECORD_BYTES:
        raise ValueError(f"it is larger than the limit of {MAX_RECORD_BYTES >> 20} MiB")


def parse_record(content: bytes) -> Record:
    """Parses and verifies a record. It refuses what no table could hold, since that would break every run."""
    try:
        data = json.loads(content, parse_float=_real, parse_int=_whole, parse_constant=_real)
    except OverflowError:
        raise ValueError("it has a number that is out of range") from None
    except (ValueError, RecursionError) as error:
        raise ValueError(f"it is damaged or cut short: not valid JSON ({error})") from None
    _check_depth(data)
    if not isinstance(data, dict) or not isinstance(data.get("format"), int):
        raise ValueError("it is not a benchbook record")
    if data["format"] > FORMAT:
        raise ValueError(
            f"its format is {data['format']}, and this benchbook reads up to {FORMAT}: upgrade it"
        )
    canonical = encode_plain({key: value for key, value in data.items() if key != "id"})
    if rb"\ud" in canonical:
        try:
            json.dumps(data, ensure_ascii=False).encode()
        except UnicodeEncodeError:
            raise ValueError("it has text that is not Unicode") from None
    if data.get("id") != id_of(canonical):
        raise ValueError("its content does not match its ID, so it was edited or damaged")
    match data:
        case {"cell": {"problem": {"op": "network"} as problem} as cell}:
            with suppress(ValidationError):  # Validating the record reports the fault with its full place.
                cell["problem"] = _network(to_json(problem))
    try:
        return Record.model_validate(data)
    except ValidationError as error:
        first = error.errors()[0]
        raise ValueError(f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from None


class _JustANetwork(Model):
    network: Network


@lru_cache(maxsize=256)
def _network(text: bytes) -> Network:
    """Validates a network once for all its records, which then share it. It is most of each record."""
    return _JustANetwork(network=json.loads(text)).network


def _real(text: str) -> float | int:
    """Parses a JSON float. A whole number becomes an int, as it is in canonical JSON."""
    number = float(text)
    if not -_NUMBER_LIMIT < number < _NUMBER_LIMIT:
        raise OverflowError
    return int(number) if number.is_integer() else number


@lru_cache(maxsize=4096)  # A network repeats a few sizes thousands of times.
def _whole(text: str) -> int:
    if len(text) > 18 and (len(text) > 20 or abs(int(text)) >= _NUMBER_LIMIT):
        raise OverflowError
    return int(text)


def _check_depth(value: object) -> None:
    level: list[Any] = [[value]]
    for _ in range(_MAX_DEPTH + 1):
        level = [
            item
            for each in level
            for item in (each.values() if type(each) is dict else each)
            if type(item) is dict or type(item) is list
        ]
        if not level:
            return
    raise ValueError("it is nested too deeply to be a record")
