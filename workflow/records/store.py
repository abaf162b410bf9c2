"""The folder of records and code snapshots. Files are added whole, and never changed or removed."""

import json
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ..base.errors import BenchbookError
from ..base.files import write_whole
from . import definitions
from .identity import content_id, encode_plain, id_of
from .schema import FORMAT, Record

RESULTS = Path("results")
REHEARSAL = "rehearsal"  # a file that marks a store as one whose times nobody believes
MAX_RECORD_BYTES = 64 << 20
_MAX_DEPTH = 20
_LARGEST = float(2**63)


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
        """Hidden files are half-written records, or the metadata that macOS leaves beside a file."""
        try:
            files = os.listdir(self.records)  # noqa: PTH208 (a Path for each would be most of the cost)
        except (FileNotFoundError, NotADirectoryError):
            return []
        return sorted(name[:-5] for name in files if name.endswith(".json") and not name.startswith("."))

    def read(self, warn: Callable[[str], None], names: Iterable[str] | None = None) -> list[Record]:
        """Oldest first. A damaged record is named and passed over."""
        records = self.scan(warn, self.names() if names is None else dict.fromkeys(names))
        return sorted(records, key=lambda record: record.order)

    def scan(self, warn: Callable[[str], None], names: Iterable[str]) -> Iterator[Record]:
        """As `read`, but one at a time and in the order given."""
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
        """Why the record has no place here, if it has none."""
        if record.is_rehearsal and not (self.results / REHEARSAL).exists():
            return f"it comes from the tests' stand-in for a GPU, and {self.results} holds real measurements"
        return None

    def add(self, record: Record) -> Record:
        if refusal := self.refusal(record):
            raise BenchbookError(f"the record of {record.cell.title} is not stored: {refusal}")
        record_id, content = encode_record(record)
        write_whole(self.path(record_id), content)
        return record.changed(id=record_id)

    def source_path(self, code_hash: str) -> Path:
        return self.sources / f"{code_hash}.zip"


def encode_record(record: Record) -> tuple[str, bytes]:
    """Its ID, and the content of its file."""
    data = record.model_dump(mode="json", exclude={"id"})
    record_id = content_id(data)
    lines = (f" {json.dumps(key)}: {json.dumps(value)}" for key, value in {"id": record_id, **data}.items())
    return record_id, ("{\n" + ",\n".join(lines) + "\n}\n").encode()


def read_record(path: Path) -> Record:
    try:
        if path.stat().st_size > MAX_RECORD_BYTES:
            raise ValueError(f"it is larger than the limit of {MAX_RECORD_BYTES >> 20} MiB")
        return parse_record(path.read_bytes())
    except OSError as error:
        raise DamagedRecord(f"{path}: {error.strerror}") from None
    except ValueError as error:
        raise DamagedRecord(f"{path}: {error}") from None


def parse_record(content: bytes) -> Record:
    """Also refuses what JSON can hold but a table cannot, so that no strange record breaks every run."""
    if shortened := definitions.cut_out(content):
        with suppress(ValueError):  # the whole text says best what is wrong
            return _parse(*shortened)
    return _parse(content)


def _parse(content: bytes, known: definitions.Definition | None = None) -> Record:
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
    if known:
        if not isinstance(cell := data.get("cell"), dict) or cell.get("problem") != definitions.MARK:
            raise ValueError("the known definition is not its cell's")
        canonical, cell["problem"] = (
            canonical.replace(definitions.QUOTED_MARK, known.canonical),
            known.network,
        )
    if data.get("id") != id_of(canonical):
        raise ValueError("its content does not match its ID, so it was edited or damaged")
    try:
        record = Record.model_validate(data)
    except ValidationError as error:
        first = error.errors()[0]
        raise ValueError(f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from None
    if not known and record.cell.problem.op == "network":
        definitions.remember(content, record.cell.problem, data["cell"]["problem"])
    return record


def _real(text: str) -> float | int:
    """A whole number comes as an int, as canonical JSON has it."""
    number = float(text)
    if not -_LARGEST < number < _LARGEST:
        raise OverflowError
    return int(number) if number.is_integer() else number


def _whole(text: str) -> int:
    if len(text) > 18 and (len(text) > 20 or abs(int(text)) >= _LARGEST):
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
