"""Canonical JSON, and the IDs derived from it."""

import hashlib
import json
from typing import Any

_ENCODER = json.JSONEncoder(sort_keys=True, separators=(",", ":"), allow_nan=False, check_circular=False)


def canonical(value: Any) -> bytes:
    """Encodes the same data as the same bytes, however a formatter has ordered, spaced or spelt it."""
    return encode_plain(_plain(value))


def encode_plain(value: Any) -> bytes:
    """Does what `canonical` does, but faster, for a value in which every whole number is already an int."""
    return _ENCODER.encode(value).encode()


def content_id(value: Any) -> str:
    return id_of(canonical(value))


def id_of(canonical_json: bytes) -> str:
    """Returns 16 hex digits. The first is a letter, so that YAML and spreadsheets keep the ID as text."""
    digest = hashlib.sha256(canonical_json).digest()
    return "abcdef"[digest[-1] % 6] + digest.hex()[:15]


_ALREADY_PLAIN = frozenset({str, int, bool, type(None)})


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: item if type(item) in _ALREADY_PLAIN else _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [item if type(item) in _ALREADY_PLAIN else _plain(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value  # jq writes 1.0 as 1
