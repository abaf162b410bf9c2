"""Writes files so that a reader, or a run after a crash, sees either the whole file or none of it."""

import hashlib
import os
import secrets
from contextlib import suppress
from pathlib import Path

_CHECKSUM_BYTES = 32


def write(path: Path, content: bytes, durable: bool = False) -> None:
    """Writes a hidden draft and renames it. With `durable`, the content reaches the disk first."""
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}.part")
    try:
        while True:
            path.parent.mkdir(parents=True, exist_ok=True)
            with draft.open("xb") as file:
                file.write(content)
                file.flush()
                if durable:
                    os.fsync(file.fileno())
            # A run that has just started may remove the draft as a leftover. It is then written again.
            with suppress(FileNotFoundError):
                draft.replace(path)
                return
    finally:
        with suppress(OSError):
            draft.unlink()


def write_sealed(path: Path, content: bytes) -> None:
    """Writes a cache file behind a checksum, so that `read_sealed` notices any damage."""
    write(path, hashlib.sha256(content).digest() + content)


def read_sealed(path: Path) -> bytes | None:
    """Returns what `write_sealed` wrote, or None if the file is missing or damaged."""
    try:
        with path.open("rb") as file:
            checksum, content = file.read(_CHECKSUM_BYTES), file.read()
    except OSError:
        return None
    return content if hashlib.sha256(content).digest() == checksum else None
