"""Ranks comparable rows: finds the fastest of each pass, and every other row's ratio to it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache, cached_property
from math import exp, inf, sqrt
from operator import itemgetter
from typing import Literal, NamedTuple

from ...kernels.problems import Pass
from ..records.index import Entry, Row
from ..records.schema import Contest, Turn
from .rows import PASSES, RATIO_COLUMNS, is_disqualified, typical
from .statistics import DRIFT_SHARE, WIDEST_LOG

Basis = Turn | Literal["apart"]

_CONFIDENCE = 0.95
_STATUS_ORDER = {"ok": 0, "skipped": 1, "failed": 2}
_NO_RATIOS = dict.fromkeys(RATIO_COLUMNS)
_COLUMNS_OF = {name: [each for each in RATIO_COLUMNS if each.startswith(f"{name}_")] for name in PASSES}
_work_and_machine = itemgetter("workload_id", "batch_size", "dtype", "origin", "fingerprint", "platform")


class Standing(NamedTuple):
    """A row's time over the fastest row's, in one pass. The fields are in the order of their columns."""

    value: float
    low: float | None
    high: float | None
    by: Basis | None  # The fastest row itself has none.
    to: str  # the ID of the fastest row


def standing_in(each: Row, name: Pass) -> Standing | None:
    """Reads a row's standing back from its columns, which only a ranked row has."""
    return Standing(*(each[key] for key in _COLUMNS_OF[name])) if each.get(f"{name}_ratio") else None


def is_fastest(each: Row, name: Pass) -> bool:
    return bool(each.get(f"{name}_ratio_to") == each["id"])


def ranked_passes(rows: Sequence[Row]) -> list[Pass]:
    return [name for name in PASSES if any(each.get(f"{name}_ratio") for each in rows)]


def comparable(entries: Iterable[Entry]) -> list[list[Entry]]:
    """Groups the rows that may be ranked together: the same work, on the same machine and threads."""
    places = _grouped(filter(_may_win, entries), lambda entry: _work_and_machine(entry.row))
    return [part for place in places for group in _by_threads(place) for part in _by_passes(group)]


def contests(entries: Iterable[Entry]) -> list[list[Entry]]:
    """Groups the comparable rows that took turns with each other."""
    together = _grouped((entry for entry in entries if entry.contest_id), lambda entry: entry.contest_id)
    return [group for contest in together for group in comparable(contest)]


def ranked(entries: Iterable[Entry], groups: Iterable[Sequence[Entry]]) -> list[Row]:
    """Returns each entry's row with the ratio columns. They are empty unless it has a rival in its group."""
    rows = [entry.row | _NO_RATIOS for entry in entries]
    by_id = {each["id"]: each for each in rows}
    for group in (group for group in groups if len(group) > 1):
        rivals = [_Rival(entry) for entry in group]
        for name in PASSES:
            for record_id, standing in _standings(rivals, name).items():
                by_id[record_id].update(zip(_COLUMNS_OF[name], standing, strict=True))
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


class _Rival:
    """A row in a group. Its contest is parsed only if a ratio is needed from it."""

    def __init__(self, entry: Entry) -> None:
        self.entry = entry

    @cached_property
    def _contest(self) -> Contest:
        return Contest.model_validate_json(self.entry.contest or "")

    def mean(self, name: Pass) -> float:
        return float(self.entry.row[f"{name}_mean_s"] or 0)

    def paired(self, other: "_Rival", name: Pass) -> Standing | None:
        """Returns this row's time over the other's, if the two took turns."""
        theirs = other.entry
        if not theirs.contest_id or theirs.contest_id != self.entry.contest_id:
            return None
        ratios = self._contest.ratios
        if not (found := (ratios.get(theirs.key) or ratios.get(theirs.planned_key or "", {})).get(name)):
            return None
        low, high = found.interval or (None, None)
        return Standing(found.value, low, high, found.by, theirs.id)

    def is_beaten_by(self, other: "_Rival", name: Pass) -> bool:
        paired = other.paired(self, name)
        return paired.value < 1 if paired else other.mean(name) < self.mean(name)


def _standings(rivals: list[_Rival], name: Pass) -> dict[str, Standing]:
    """The fastest row is the one that no other beats, so no ratio is below 1.

    Ratios from different sources can form a circle, in which every row is beaten. The means then decide.
    """
    timed = sorted((each for each in rivals if each.mean(name)), key=lambda each: each.mean(name))
    if len(timed) < 2:
        return {}
    unbeaten = (a for a in timed if not any(a.is_beaten_by(b, name) for b in timed if b is not a))
    best = next(unbeaten, timed[0])
    standings = {best.entry.id: Standing(1.0, None, None, None, best.entry.id)}
    for each in (each for each in timed if each is not best):
        paired = each.paired(best, name)
        standing = paired if paired and paired.value >= 1 else _apart(each.entry, best.entry, name)
        standings[each.entry.id] = standing
    return standings


def _apart(entry: Entry, best: Entry, name: Pass) -> Standing:
    """Compares two separate runs by their means. A row's std over its mean is about the std of its logs."""
    sides = [(e.row[f"{name}_mean_s"], e.row[f"{name}_std_s"], e.row["repetitions"]) for e in (entry, best)]
    ratio = sides[0][0] / sides[1][0]
    if any(std is None for _, std, _ in sides):
        return Standing(ratio, None, None, "apart", best.id)
    freedom = sum(count - 1 for _, _, count in sides)
    pooled = sum((count - 1) * (std / mean) ** 2 for mean, std, count in sides) / freedom
    error = sqrt(pooled * (sum(1 / count for _, _, count in sides) + DRIFT_SHARE))
    reach = exp(min(WIDEST_LOG, _student(freedom) * error))
    return Standing(ratio, ratio / reach, ratio * reach, "apart", best.id)


@cache
def _student(freedom: int) -> float:
    from scipy.special import stdtrit  # Loading SciPy is slow, and most tables do without it.

    return float(stdtrit(freedom, (1 + _CONFIDENCE) / 2))
