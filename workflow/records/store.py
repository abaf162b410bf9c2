"""The folder of records and code snapshots. Files are added whole, and never changed or removed."""

import json
import os
import re
import secrets
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from ..errors import BenchbookError, InputError
from .identity import content_id
from .schema import FORMAT, Record

RESULTS = Path("results")
MAX_RECORD_BYTES = 64 << 20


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
        return sorted(path.stem for path in self.records.glob("*.json") if not path.name.startswith("."))

    def read(self, warn: Callable[[str], None], names: Iterable[str] | None = None) -> list[Record]:
        """Oldest first. A damaged record is named and passed over."""
        records = {}
        for name in self.names() if names is None else names:
            try:
                record = read_record(self.path(name))
            except DamagedRecord as error:
                warn(f"passing over {error}")
                continue
            if name == record.id:
                records[name] = record
            elif not self.path(record.id).exists():
                warn(f"passing over {self.path(name)}: rename it to {record.id}.json")
        return sorted(records.values(), key=lambda record: record.order)

    def find(self, prefix: str) -> Record:
        names = self.names()
        matches = [name for name in names if name.startswith(prefix.strip().lower())]
        if not matches:
            near = [name for name in names if name.startswith(prefix[:2].lower())]
            hint = f"similar: {_some(near)}" if near else "`benchbook list` shows what there is"
            raise InputError(f"no record in {self.records} has an ID that starts with {prefix!r}; {hint}")
        # A copy named "<id> (1).json" does not make the ID ambiguous.
        if not all(name.startswith(min(matches, key=len)) for name in matches):
            raise InputError(f"the ID {prefix!r} is ambiguous: {_some(matches)}")
        try:
            return read_record(self.path(min(matches, key=len)))
        except DamagedRecord as error:
            raise InputError(str(error)) from None

    def add(self, record: Record) -> Record:
        data = record.model_dump(mode="json", exclude={"id"})
        record_id = content_id(data)
        lines = (
            f" {json.dumps(key)}: {json.dumps(value)}" for key, value in {"id": record_id, **data}.items()
        )
        write_whole(self.path(record_id), ("{\n" + ",\n".join(lines) + "\n}\n").encode())
        return record.changed(id=record_id)

    def source_path(self, code_hash: str) -> Path:
        return self.sources / f"{code_hash}.zip"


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
    try:
        data = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"it is damaged or cut short: not valid JSON ({error})") from None
    _check_values(data)
    if not isinstance(data, dict) or not isinstance(data.get("format"), int):
        raise ValueError("it is not a benchbook record")
    if data["format"] > FORMAT:
        raise ValueError(
            f"its format is {data['format']}, and this benchbook reads up to {FORMAT}: upgrade it"
        )
    if data.get("id") != content_id({key: value for key, value in data.items() if key != "id"}):
        raise ValueError("its content does not match its ID, so it was edited or damaged")
    try:
        return Record.model_validate(data)
    except ValidationError as error:
        first = error.errors()[0]
        raise ValueError(f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from None


def _check_values(value: object, depth: int = 0) -> None:
    """Refuses what JSON can hold but a table cannot, so that one strange record does not break every run."""
    if depth > 20:
        raise ValueError("it is nested too deeply to be a record")
    if isinstance(value, dict | list):
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            _check_values(item, depth + 1)
    elif isinstance(value, str):
        if not value.isascii() and re.search("[\ud800-\udfff]", value):
            raise ValueError("it has text that is not Unicode")
    elif isinstance(value, int | float) and not abs(value) < 2**63:
        raise ValueError("it has a number that is out of range")


def write_whole(path: Path, content: bytes, durable: bool = True) -> None:
    """After a crash or on a full disk, the file is either complete or as it was."""
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("xb") as file:
            file.write(content)
            file.flush()
            if durable:
                os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise BenchbookError(
            f"cannot write {path}: {error.strerror}. No record is harmed, and the same command resumes."
        ) from None
    finally:
        with suppress(OSError):
            partial.unlink()


def _some(names: list[str]) -> str:
    return ", ".join(names[:10]) + (f" and {len(names) - 10} more" if len(names) > 10 else "")
