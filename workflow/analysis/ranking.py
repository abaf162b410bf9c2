"""Ranks comparable rows: finds the fastest of each pass, and every other row's ratio to it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from math import inf
from operator import itemgetter

from ...kernels.problems import Pass
from ..records.index import Entry, Row
from .rivals import Rival, Standing, standings_of
from .rows import PASSES, RATIO_COLUMNS, TUNING_COLUMNS, is_disqualified, typical
from .tuning import tuned

_STATUS_ORDER = {"ok": 0, "skipped": 1, "failed": 2}
_NO_RATIOS = dict.fromkeys(RATIO_COLUMNS | TUNING_COLUMNS)
_COLUMNS_OF = {name: [each for each in RATIO_COLUMNS if each.startswith(f"{name}_")] for name in PASSES}
_machine = itemgetter("origin", "fingerprint", "platform")


def standing_in(each: Row, name: Pass) -> Standing | None:
    """Reads a row's standing back from its columns, which only a ranked row has."""
    return Standing(*(each[key] for key in _COLUMNS_OF[name])) if each.get(f"{name}_ratio") else None


def is_fastest(each: Row, name: Pass) -> bool:
    return bool(each.get(f"{name}_ratio_to") == each["id"])


def ranked_passes(rows: Sequence[Row]) -> list[Pass]:
    return [name for name in PASSES if any(each.get(f"{name}_ratio") for each in rows)]


def comparable(entries: Iterable[Entry]) -> list[list[Entry]]:
    """Groups the rows that may be ranked together: the same work, on the same machine and threads."""
    places = _grouped(filter(_may_win, entries), lambda entry: (entry.work, _machine(entry.row)))
    return [part for place in places for group in _by_threads(place) for part in _by_passes(group)]


def contests(entries: Iterable[Entry]) -> list[list[Entry]]:
    """Groups the comparable rows that took turns with each other."""
    together = _grouped((entry for entry in entries if entry.contest_id), lambda entry: entry.contest_id)
    return [group for contest in together for group in comparable(contest)]


def ranked(entries: Iterable[Entry], groups: Iterable[Sequence[Entry]]) -> list[Row]:
    """Returns each entry's row with the columns of ratios and settings, which need a rival in its group."""
    rows = [entry.row | _NO_RATIOS for entry in entries]
    by_id = {each["id"]: each for each in rows}
    for group in (group for group in groups if len(group) > 1):
        rivals = [Rival(entry) for entry in group]
        for name in PASSES:
            for record_id, standing in standings_of(rivals, name).items():
                by_id[record_id].update(zip(_COLUMNS_OF[name], standing, strict=True))
        for record_id, columns in tuned(rivals):
            by_id[record_id].update(columns)
    return rows


def fastest_first(rows: Iterable[Row]) -> Callable[[Row], tuple[float, ...]]:
    """Returns a sort key for these rows. It follows their ratios, which may disagree with their means."""
    by_id = {each["id"]: each for each in rows}

    def seconds(each: Row, name: Pass) -> float:
        if ratio := each.get(f"{name}_ratio"):
            return float(ratio * by_id[each[f"{name}_ratio_to"]][f"{name}_mean_s"])
        return typical(each, name) or inf

    return lambda each: (*tier(each), *(seconds(each, name) for name in PASSES))


def tier(each: Row) -> tuple[int, bool]:
    """Puts disqualified times after the others, and then skipped and failed rows."""
    return _STATUS_ORDER[each["status"]], is_disqualified(each)


def _may_win(entry: Entry) -> bool:
    return entry.row["checked"] and not is_disqualified(entry.row)


def _grouped(entries: Iterable[Entry], key: Callable[[Entry], object]) -> list[list[Entry]]:
    groups = defaultdict(list)
    for entry in entries:
        groups[key(entry)].append(entry)
    return list(groups.values())


def _by_threads(entries: list[Entry]) -> list[list[Entry]]:
    """A GPU's rows join the CPU rows that they took turns with, or else those with the most threads."""
    on_cpu = [entry for entry in entries if entry.row["threads"]]
    joined = {entry.contest_id for entry in entries if entry.contest_id and not entry.row["threads"]}
    hosts = [entry for entry in on_cpu if entry.contest_id in joined] or on_cpu
    threads = max((entry.row["threads"] for entry in hosts), default=None)
    return _grouped(entries, lambda entry: entry.row["threads"] or threads)


def _by_passes(entries: list[Entry]) -> list[list[Entry]]:
    """Where one engine has run the work with different choices of passes, each choice is ranked alone."""
    if len({(entry.row["engine"], entry.row["gpgpu"]) for entry in entries}) == len(entries):
        return [entries]
    return _grouped(entries, lambda entry: tuple(name for name in PASSES if typical(entry.row, name)))
