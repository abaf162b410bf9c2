"""Canonical JSON, and the IDs derived from it."""

import hashlib
import json
from typing import Any


def canonical(value: Any) -> bytes:
    """The same bytes for the same data, however a formatter has ordered, spaced or spelt it."""
    return json.dumps(_plain(value), sort_keys=True, separators=(",", ":"), allow_nan=False).encode()


def content_id(value: Any) -> str:
    """16 hex digits. The first is a letter, so that YAML and spreadsheets keep the ID as text."""
    digest = hashlib.sha256(canonical(value)).digest()
    return "abcdef"[digest[-1] % 6] + digest.hex()[:15]


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value  # jq writes 1.0 as 1
