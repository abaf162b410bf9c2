"""Decides whether a replay that was not told how to compare can run the record's code beside today's."""

import platform

from ..analysis.comparison import Comparison, differing_variables
from ..records.caveats import Kind
from ..records.provenance import versions
from ..records.schema import Record
from .code import CodeFinder
from .session import Side

_PARTIAL = "the record's snapshot lacks some of its code"


def why_not_paired(today: Side, finder: CodeFinder) -> str | None:
    """Returns None if pairing would see all that has changed. The record must have this machine's times."""
    record = today.record
    if today.source.is_recorded:
        return "today's code is not to be found"
    if changed := _changed_libraries(today):
        return f"pairing cannot see a change of libraries ({', '.join(changed)})"
    settings, place = today.settings, today.place
    if place.cpus != settings.cpus or differing_variables(
        settings, settings.changed(environment=place.environment)
    ):
        return "pairing cannot see a change of variables or pinned CPUs"
    if _is_partial(record):
        return _PARTIAL
    if not finder.is_at_hand(record):
        return "no snapshot of the record's code that you made yourself is here"
    return None


def why_in_vain(paired: Comparison) -> str | None:
    """Says why a pairing turned out to tell less than the stored times would, or returns None."""
    old, new = paired.baseline, paired.new
    if new.status != "ok":
        return None
    if old.status != "ok":  # If the old code is wrong or a cheat, its stored times are worth no more.
        is_false = (old.reason or "").startswith(("wrong answer", "false time"))
        return None if is_false else f"the record's code does not run now ({old.reason})"
    return _PARTIAL if _is_partial(old) or _is_partial(new) else None


def _is_partial(record: Record) -> bool:
    return any(each.kind == Kind.UNHASHED_CODE for each in record.warnings)


def _changed_libraries(today: Side) -> list[str]:
    """Both sides of a pair run on what is installed now."""
    record = today.record
    then = record.cell.engine.libraries | {"Python": record.software.python}
    now = versions(record.cell.engine.libraries) | {"Python": platform.python_version()}
    return [name for name in then if then[name] != now.get(name) and name != "benchbook"]
