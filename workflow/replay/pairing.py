"""Decides whether a replay that was not told how to compare can run the record's code beside today's."""

import platform

from ..analysis.comparison import Comparison, differing_variables
from ..records.caveats import Kind
from ..records.provenance import versions
from ..records.schema import Record
from .code import CodeFinder
from .session import Side

_PARTIAL = "the record's snapshot lacks some of its code"
_OTHER_LIBRARIES = "pairing cannot see a change of libraries ({})"
_OTHER_PLACE = "pairing cannot see a change of variables or pinned CPUs"
_NOT_AT_HAND = "no snapshot of the record's code that you made yourself is here"


def why_not_paired(today: Side, finder: CodeFinder) -> str | None:
    """Returns None if pairing would see all that has changed. The record must have this machine's times."""
    record = today.record
    if today.source.is_recorded:
        return "today's code is not to be found"
    now = versions(record.cell.engine.libraries) | {"Python": platform.python_version()}
    if changed := [name for name, then in _libraries(record).items() if then != now.get(name)]:
        return _OTHER_LIBRARIES.format(", ".join(changed))
    settings, place = today.settings, today.place
    if place.cpus != settings.cpus or differing_variables(
        settings, settings.changed(environment=place.environment)
    ):
        return _OTHER_PLACE
    if _is_partial(record):
        return _PARTIAL
    if not finder.is_at_hand(record):
        return _NOT_AT_HAND
    return None


def why_not_paired_with(old: Record, new: Record, finder: CodeFinder) -> str | None:
    """Does the same for two records, whose code both runs again. Both must have this machine's times."""
    assert old.settings and new.settings
    then, now = _libraries(old), _libraries(new)
    if changed := [name for name in then if then[name] != now.get(name, then[name])]:
        return _OTHER_LIBRARIES.format(", ".join(changed))
    if old.settings.cpus != new.settings.cpus or differing_variables(old.settings, new.settings):
        return _OTHER_PLACE
    for record in (old, new):
        if _is_partial(record):
            return _PARTIAL
        if not finder.is_at_hand(record):
            return _NOT_AT_HAND
    return None


def why_in_vain(paired: Comparison) -> str | None:
    """Says why a pairing turned out to tell less than the stored times would, or returns None."""
    old, new = paired.baseline, paired.new
    if new.status != "ok":
        return None
    if old.status != "ok":  # If the old code is wrong or a cheat, its stored times are worth no more.
        return None if is_false(old) else f"the record's code does not run now ({old.reason})"
    return _PARTIAL if _is_partial(old) or _is_partial(new) else None


def is_false(record: Record) -> bool:
    """Says whether the code ran, and was wrong or cheated."""
    return (record.reason or "").startswith(("wrong answer", "false time"))


def _is_partial(record: Record) -> bool:
    return any(each.kind == Kind.UNHASHED_CODE for each in record.warnings)


def _libraries(record: Record) -> dict[str, str | None]:
    """Both sides of a pair run on the libraries that are installed now. Our kernels are in the snapshot."""
    libraries = {name: each for name, each in record.cell.engine.libraries.items() if name != "benchbook"}
    return {**libraries, "Python": record.software.python}
