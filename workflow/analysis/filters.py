"""Chooses rows by the names and patterns that a user gives on the command line."""

from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase

from ..records.index import Row
from ..workloads.dtypes import dtype_named
from .rows import family_and_setting


def matching(rows: Iterable[Row], filters: Mapping[str, object]) -> list[Row]:
    """Keeps the rows that match each column's filter, ignoring case. An empty filter matches all."""
    wanted = {key: _plain(value) for key, value in filters.items() if value}
    if "dtype" in wanted:
        wanted["dtype"] = _usual_spelling(wanted["dtype"])
    return [each for each in rows if all(_matches(each, key, pattern) for key, pattern in wanted.items())]


def _plain(name: object) -> str:
    """A name that is copied from a file may have a no-break space where its record has a plain one."""
    return " ".join(str(name).lower().split())


def _usual_spelling(dtype: str) -> str:
    try:
        return dtype_named(dtype)
    except ValueError:  # It may be a pattern, or a type that only another tool has.
        return dtype


def _matches(row: Row, key: str, pattern: str) -> bool:
    """An engine's bare name matches all its settings. Brackets in a pattern may stand for themselves."""
    texts = [_plain(row[key] or "")]
    if key == "engine" and row["params"]:
        texts.append(_plain(family_and_setting(row)[0]))
    if fnmatchcase(texts[0], pattern.replace("[", "[[]")) or pattern in texts:
        return True
    # As a class of characters, the brackets of a setting would match unrelated names.
    return "=" not in pattern and fnmatchcase(texts[0], pattern)
