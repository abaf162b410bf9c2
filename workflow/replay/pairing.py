"""Decides whether a replay that was not told how to compare can run the record's code beside today's."""

from ..records.caveats import Kind
from ..records.provenance import software, versions
from .code import CodeFinder
from .session import Side


def why_not_paired(today: Side, finder: CodeFinder) -> str | None:
    """Returns None if pairing would see all that has changed. The record must have this machine's times."""
    record = today.record
    if today.source.is_recorded:
        return "today's code is not to be found"
    if changed := _changed_libraries(today):
        return f"pairing cannot see a change of libraries ({', '.join(changed)})"
    if any(each.kind == Kind.UNHASHED_CODE for each in record.warnings):
        return "the record's snapshot lacks some of its code"
    if not finder.is_at_hand(record):
        return "no snapshot of the record's code that you made yourself is here"
    return None


def _changed_libraries(today: Side) -> list[str]:
    """Both sides of a pair run on what is installed now."""
    record = today.record
    then = record.cell.engine.libraries | {"Python": record.software.python}
    now = versions(record.cell.engine.libraries) | {"Python": software([]).python}
    return [name for name in then if then[name] != now.get(name) and name != "benchbook"]
