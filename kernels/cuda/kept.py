"""Small dictionaries in the cache, which many processes may write at once and which may be found damaged."""

import json
from pathlib import Path

from .. import atomic


def keep(path: Path, value: dict[str, str]) -> None:
    atomic.write_sealed(path, json.dumps(value).encode())


def read_kept(path: Path) -> dict[str, str] | None:
    """Returns what `keep` wrote, or None if the file is missing or damaged."""
    content = atomic.read_sealed(path)
    return None if content is None else json.loads(content)
