"""Compares rows that did the same work: finds the fastest, and every other row's ratio to it."""

from functools import cache, cached_property
from math import exp, log, sqrt
from typing import Literal, NamedTuple

from ...kernels.problems import Pass
from ..records.index import Entry
from ..records.schema import Contest, Turn
from .statistics import DRIFT_SHARE, WIDEST_LOG, pairs_trimmed

Basis = Turn | Literal["apart"]

_ALPHA = 0.05  # the chance that an interval misses the true ratio


class Standing(NamedTuple):
    """A row's time over the fastest row's, in one pass. The fields are in the order of their columns."""

    value: float
    low: float | None
    high: float | None
    by: Basis | None  # The fastest row itself has none.
    to: str  # the ID of the fastest row


class Rival:
    """A row in a group. Its contest is parsed only if a ratio is needed from it."""

    def __init__(self, entry: Entry) -> None:
        self.entry = entry

    @cached_property
    def _contest(self) -> Contest:
        return Contest.model_validate_json(self.entry.contest or "")

    def mean(self, name: Pass) -> float:
        return float(self.entry.row[f"{name}_mean_s"] or 0)

    def paired(self, other: "Rival", name: Pass) -> Standing | None:
        """Returns this row's time over the other's, if the two took turns."""
        theirs = other.entry
        if not theirs.contest_id or theirs.contest_id != self.entry.contest_id:
            return None
        ratios = self._contest.ratios
        if not (found := (ratios.get(theirs.key) or ratios.get(theirs.planned_key or "", {})).get(name)):
            return None
        low, high = found.interval or (None, None)
        return Standing(found.value, low, high, found.by, theirs.id)

    def is_beaten_by(self, other: "Rival", name: Pass) -> bool:
        paired = other.paired(self, name)
        return paired.value < 1 if paired else other.mean(name) < self.mean(name)


def standings_of(rivals: list[Rival], name: Pass) -> dict[str, Standing]:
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


def is_behind(rival: Rival, best: Rival, standing: Standing, tests: int = 1) -> bool:
    """Says whether the rival's interval lies above 1, once it is widened to serve this many tests at once."""
    if not standing.low or standing.low <= 1:
        return False
    counts = [each.entry.row["repetitions"] for each in (rival, best)]
    pairs = min(counts)
    freedom = sum(counts) - 2 if standing.by == "apart" else pairs - 2 * pairs_trimmed(pairs) - 1
    if freedom < 1:
        return False
    widening = _student(freedom, tests) / _student(freedom) if tests > 1 else 1.0
    return log(standing.value) > widening * log(standing.value / standing.low)


@cache
def _student(freedom: int, tests: int = 1) -> float:
    from scipy.special import stdtrit  # Loading SciPy is slow, and most tables do without it.

    return float(stdtrit(freedom, 1 - _ALPHA / 2 / tests))
