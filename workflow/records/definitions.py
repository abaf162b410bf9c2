"""Networks that were parsed before, by their text.

A network's definition is much of its record, and the same in all its records. So it is parsed and kept
only once. A record is still verified whole: a definition counts only if its bytes are
those that were parsed, and its canonical form goes into the record's hash.
"""

import json
import re
import secrets
from dataclasses import dataclass

from ...kernels.problems import Network
from .identity import canonical

MARK = secrets.token_hex(16)  # stands in for a definition, and no file can foresee it
QUOTED_MARK = json.dumps(MARK).encode()
_START = re.compile(rb'"problem":\s*')
_MOST = 256


@dataclass(frozen=True)
class Definition:
    text: bytes
    canonical: bytes
    network: Network


_known: list[Definition] = []


def cut_out(content: bytes) -> tuple[bytes, Definition] | None:
    """A record's text with MARK in place of a known definition, and that definition."""
    if start := _START.search(content):
        for each in _known:
            if content.startswith(each.text, start.end()):
                return content[: start.end()] + QUOTED_MARK + content[start.end() + len(each.text) :], each
    return None


def remember(content: bytes, network: Network, parsed: object) -> None:
    """Takes a valid record's text, and its network both as validated and as JSON gave it."""
    if len(_known) < _MOST and content.isascii() and (start := _START.search(content)):
        rest = content[start.end() :].decode()
        value, end = json.JSONDecoder().raw_decode(rest)
        if (text := canonical(value)) == canonical(parsed):  # or else the first "problem" is not the cell's
            _known.append(Definition(rest[:end].encode(), text, network))
