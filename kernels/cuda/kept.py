"""Reads and writes small files in the cache, safely despite concurrent writers and damaged files."""

import hashlib
import json
import os
import tempfile
from contextlib import suppress
from pathlib import Path


def keep(path: Path, value: dict[str, str]) -> None:
    """Writes `value` atomically as JSON, preceded by a checksum."""
    body = json.dumps(value).encode()
    handle, draft = tempfile.mkstemp(prefix=".", suffix=".part", dir=path.parent)
    with os.fdopen(handle, "wb") as file:
        file.write(hashlib.sha256(body).digest() + body)
    with suppress(FileNotFoundError):  # a run that is starting may have deleted the draft as a leftover
        Path(draft).replace(path)


def read_kept(path: Path) -> dict[str, str] | None:
    """Returns what `keep` wrote, or None if the file is missing or damaged."""
    try:
        content = path.read_bytes()
    except OSError:
        return None
    digest, body = content[:32], content[32:]
    return json.loads(body) if hashlib.sha256(body).digest() == digest else None
