"""Packs data for the page as gzip in base64, which no text in a record can break out of."""

import gzip
import json
from base64 import b64encode
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from ...records.schema import Record
from ...records.store import Store, file_content

_CHUNK_BYTES = 1 << 20  # Opening a row in the page unpacks one chunk.
_LARGEST_RECORD_BYTES = 4 << 20


def pack(content: bytes) -> str:
    return b64encode(gzip.compress(content, compresslevel=5, mtime=0)).decode()


@dataclass
class RawRecords:
    chunks: list[str] = field(default_factory=list)
    spans: dict[str, tuple[int, int, int]] = field(default_factory=dict)  # ID -> chunk, start, end


def pack_records(store: Store, records: Sequence[Record], room: int) -> RawRecords:
    """Packs the files of as many records as fit in `room` characters, from the first on."""
    packed = RawRecords()
    for files in _chunks(store, records):
        chunk = pack(b"".join(files.values()))
        room -= len(chunk)
        if room < 0:
            break
        start = 0
        for record_id, content in files.items():
            packed.spans[record_id] = (len(packed.chunks), start, start + len(content))
            start += len(content)
        packed.chunks.append(chunk)
    return packed


def _chunks(store: Store, records: Sequence[Record]) -> Iterator[dict[str, bytes]]:
    """Groups the files into chunks. Those of one workload are adjacent there, so that they compress well."""
    pending: list[tuple[str, str, bytes]] = []
    size = 0
    for record in records:
        content = store.path(record.id).read_bytes()
        if len(content) <= _LARGEST_RECORD_BYTES:
            content = file_content(json.loads(content))  # The page reads UTF-8, but a file may be UTF-16.
            pending.append((record.cell.workload_id, record.id, content))
            size += len(content)
        if pending and (size >= _CHUNK_BYTES or record is records[-1]):
            yield {record_id: content for _, record_id, content in sorted(pending)}
            pending, size = [], 0
