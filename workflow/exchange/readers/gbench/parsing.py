"""Finds Google Benchmark's reports in a text, and reads them even where they are not quite JSON.

The library prints its JSON by hand. Depending on its version, it leaves `inf`, `nan` and `3%` bare, escapes
no quote or backslash, forgets commas, and spells numbers by the program's locale. What the program prints can
land between the entries, and a crash leaves the list open.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

LIST = r'"benchmarks"\s{0,99}:\s{0,99}\['
TIMES = r'"real_time"\s{0,9}:[^"]{1,140}"cpu_time"'

Entry = dict[str, Any]

_CONTEXT = re.compile(r'"context"\s{0,99}:\s{0,99}\{')
_JSON_LINES = re.compile(r'.*(?:\n[ \t]*+["{}\[\]].*)*+')
_KEY = r'"[^"\n]{0,200}"[ \t]{0,9}:[ \t]{0,9}'
_STRING = r'"(?:[^"\\]++|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*+"'
_VALUE_ENDS = rf"(?=[ \t]*+(?:,[ \t]*+)?(?:\n|\}}|{_KEY}|\Z))"
# A string that is not JSON runs to the last quote of its line, since the library prints one pair to a line.
_PAIR = re.compile(
    rf'(?P<key>{_KEY})(?:(?P<string>{_STRING})|(?P<bare>[^\s"{{}}\[\]]{{1,60}}?)){_VALUE_ENDS}'
    rf'|\n[ \t]{{0,99}}(?P<raw_key>{_KEY})(?!{_STRING}{_VALUE_ENDS})"(?P<raw>.*)",?[ \t]{{0,99}}$',
    re.MULTILINE,
)
_NEXT_PAIR = re.compile(rf"(?:[\s,]{{0,200}}?)(?:{_PAIR.pattern})", re.MULTILINE)
_ENTRY_ENDS = re.compile(r"[\s,]*+(?P<brace>\})?")
_ENTRY_OR_END = re.compile(rf"\{{(?=\s*+{_KEY})|\](?=\s*+(?:\}}|,\s*+{_KEY}))")
# A counter of the user's may have one of these names, and is printed after the library's own field.
_OWN_KEYS = {"name", "real_time", "time_unit", "run_name", "run_type", "repetitions", "repetition_index"}


@dataclass
class Report:
    """One run of a program."""

    context: Entry = field(default_factory=dict)
    entries: list[object] = field(default_factory=list)
    faults: list[tuple[int, str]] = field(default_factory=list)  # each with its offset in the text
    has_other_text: bool = False


def reports(text: str) -> Iterator[Report]:
    """Yields every report, wherever it stands: among a log's lines, or inside other JSON."""
    starts = [match.end() - 1 for match in re.finditer(LIST, text)]
    done = 0
    for start, stop in pairwise([*starts, len(text)]):
        report = Report()
        context = _context_before(text, done, start, report)
        done = _read_list(text, start, stop, report)
        if context is None:
            context, done = _context_after(text, done, stop)
        report.context = context
        yield report
    rest = Report()
    _context_before(text, done, len(text), rest)
    yield rest


def _context_before(text: str, start: int, stop: int, report: Report) -> Entry | None:
    """Reads the text before a list. Returns the list's context, and reports what belongs to no list."""
    if stray := re.compile(TIMES).search(text, start, stop):
        cause = 'these times are in no list "benchmarks"; import the whole file that the program wrote'
        report.faults.append((stray.start(), cause))
    openings = [match.end() - 1 for match in _CONTEXT.finditer(text, start, stop)]
    for opening, end in pairwise([*openings, stop]):
        piece, is_last = text[opening:end], end == stop < len(text)
        if decoded := _decode(piece):
            if is_last and _is_same_object(piece[decoded[1] :]):
                return dict(decoded[0])
        elif is_last and re.search(r'\}[\s,]{0,99}"benchmarks"[\s:]*$', piece[-400:]):
            return dict(map(_pair, _PAIR.finditer(piece)))
        elif '"date"' in piece[:1000] and (lines := _JSON_LINES.match(piece)):
            report.faults.append((opening + lines.end(), "the JSON is cut short before its benchmarks"))
    return None


def _context_after(text: str, start: int, stop: int) -> tuple[Entry, int]:
    """Reads a context that follows its list, as when the keys were sorted. Also returns where it ends."""
    if (match := _CONTEXT.search(text, start, stop)) and _is_same_object(text[start : match.start()]):
        opening = match.end() - 1
        if decoded := _decode(text[opening:stop]):
            return decoded[0], opening + decoded[1]
    return {}, start


def _is_same_object(between: str) -> bool:
    """Says whether two values with this text between them belong to one JSON object."""
    depth = 0
    for token in re.finditer(r'"(?:[^"\\]++|\\.)*+"?|[{}]', between):
        depth += {"{": 1, "}": -1}.get(token[0], 0)
        if depth < 0:
            return False
    return depth == 0


def _read_list(text: str, start: int, stop: int, report: Report) -> int:
    """Adds a list's entries to the report, and returns where the list ends."""
    if decoded := _decode(text[start:stop]):
        report.entries = decoded[0]
        return start + decoded[1]
    at, is_in_step = start + 1, True
    # One number such as 1.234.567 proves that the locale puts points between thousands.
    groups = "[.,]" if re.compile(r'": \d{1,3}\.\d{3}\.\d{3}').search(text, start, stop) else ","
    following = _CONTEXT.search(text, start, stop)
    stop = following.start() if following else stop
    while token := _ENTRY_OR_END.search(text, at, stop + 20):
        if token.start() >= stop or (token[0] == "{" and _opens_report(text, token.end())):
            break
        if is_in_step:
            _pass_over(text, at, token.start(), report)
        if token[0] == "]":
            return token.end()
        entry, at = _entry(text, token.end(), stop, groups)
        if is_in_step := entry is not None:
            report.entries.append(entry)
        else:
            report.faults.append((at, "the JSON of a benchmark is damaged or cut short"))
    if is_in_step:
        cause = "the JSON is cut short, as when the program crashes; any later benchmarks are missing"
        report.faults.append((at, cause))
    return at


def _opens_report(text: str, at: int) -> bool:
    return text[at : at + 120].lstrip().startswith(('"context"', '"benchmarks"'))


def _pass_over(text: str, start: int, stop: int, report: Report) -> None:
    """Takes note of the text between two entries, which ought to be a comma."""
    between = text[start:stop]
    if found := re.search(r'real_time|"cpu_time"|"time_unit"', between):
        report.faults.append((start + found.start(), "the JSON of a benchmark is damaged"))
        if found[0] != "real_time":  # The entry before was closed too early, so its time is not sure.
            del report.entries[-1:]
    elif between.strip(", \t\n"):
        report.has_other_text = True


def _entry(text: str, at: int, stop: int, groups: str) -> tuple[Entry | None, int]:
    """Reads the pairs after an opening brace. Returns None unless they alone lead to the closing one."""
    pairs = []
    while match := _NEXT_PAIR.match(text, at, stop):
        pairs.append(_pair(match, groups))
        at = match.end()
    end = _ENTRY_ENDS.match(text, at, stop)
    assert end
    # Two entries that ran into one repeat their fields. A counter, which may repeat one, is a number.
    texts = [key for key, value in pairs if key in _OWN_KEYS and isinstance(value, str)]
    if not end["brace"] or len(set(texts)) < len(texts):
        return None, end.end()
    return _object(pairs), end.end()


def _pair(match: re.Match[str], groups: str = ",") -> tuple[str, object]:
    key = (match["key"] or match["raw_key"]).split('"')[1]
    if match["bare"]:
        return key, _bare(match["bare"], groups)
    return key, json.loads(match["string"], strict=False) if match["string"] else match["raw"]


def _bare(word: str, groups: str) -> object:
    """Reads a value without quotes. One that is no JSON, such as `inf` or `3%`, stays a string."""
    if re.fullmatch(rf"[1-9]\d{{0,2}}(?:{groups}\d{{3}})+", word):
        return int(re.sub(groups, "", word))
    decoded = _decode(re.sub(r"^(-?\d),(?=\d+e[-+]\d+$)", r"\1.", word))
    return decoded[0] if decoded and decoded[1] == len(word) else word


def _decode(piece: str) -> tuple[Any, int] | None:
    """Returns the JSON value with which the text starts, and its length. Returns None if there is none."""
    try:
        return _DECODER.raw_decode(piece)
    except json.JSONDecodeError:
        return None
    except (ValueError, RecursionError):
        raise ValueError("its JSON is nested too deeply, or has a number that is too long") from None


def _object(pairs: list[tuple[str, Any]]) -> Entry:
    entry = dict(pairs)
    if len(entry) < len(pairs):
        entry |= {key: value for key, value in reversed(pairs) if key in _OWN_KEYS}
    return entry


_DECODER = json.JSONDecoder(strict=False, object_pairs_hook=_object)
