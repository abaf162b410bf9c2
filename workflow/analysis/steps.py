"""Tells the steps that the code caused from those that the machine caused."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import exp, log

import numpy as np

from .changepoints import SHORTEST, Cut, Values, find_cuts, noise
from .verdict import PACE_GAIN, Observation

_STANDS_OUT = 4.0  # Last points stand apart if they are this many standard deviations from the level.


@dataclass(frozen=True)
class Shift:
    cut: Cut
    before_s: float  # the medians of the levels on either side
    after_s: float
    pace: float | None  # the canary's level after the step over its level before
    is_paced: bool  # whether the machine's pace may explain it
    paired: float | None = None  # the change in the ratio to a rival that took turns and did not change


def find_shifts(
    series: Sequence[Observation], threshold: float, rivals: Sequence[Values] = (), is_lenient: bool = False
) -> list[Shift]:
    """Seeks steps in the times, and in the times relative to the canary or a rival, which cancel slow waves.

    Each of `rivals` has the logarithm of each point's paired ratio to one unchanged engine, or else NaN.
    """
    if len(series) < 2 * SHORTEST:
        return []
    least, times = log(1 + threshold), np.log([each.seconds for each in series])
    paces = np.log([each.pace or np.nan for each in series])
    views = [times] if np.isnan(paces).any() else sorted([times, times - paces], key=_roughness)
    rivals = _steady(rivals, _roughness(views[0]))
    cuts: list[Cut] = []
    for view in (*rivals, *views):  # The least noisy view places a step best.
        found = _cuts_in(view, least, is_lenient)
        cuts += [cut for cut in found if not any(overlap(cut, other) for other in cuts)]
    cuts.sort(key=lambda cut: cut.index)
    bounds = [0, *(cut.index for cut in cuts), len(series)]
    shifts = []
    for cut, start, end in zip(cuts, bounds, bounds[2:], strict=False):
        parts = slice(start, cut.index), slice(cut.index, end)
        before, after = (_level(times[part]) for part in parts)
        change, pace = after - before, _level(paces[parts[1]]) - _level(paces[parts[0]])
        paired = _paired_change(rivals, *parts)
        levels = cut, exp(before), exp(after), None if np.isnan(pace) else exp(pace)
        if paired is not None and abs(paired) >= least:
            # If the times are steady and did not follow, it is the rival that moved.
            if change / paired > 0.5 or abs(change - paired) < _STANDS_OUT * _roughness(times):
                shifts.append(Shift(*levels, False, exp(paired)))
        elif abs(change) >= least:  # Otherwise only the canary moved.
            if paired is None:
                shifts.append(Shift(*levels, bool(PACE_GAIN * pace / change >= 1)))
            else:
                shifts.append(Shift(*levels, True, exp(paired)))
    return shifts


def _steady(rivals: Sequence[Values], roughest: float) -> list[Values]:
    """Keeps the rivals whose ratios are enough for a step and less noisy than this, the steadiest first."""
    known = [(each, each[~np.isnan(each)]) for each in rivals]
    rated = [(_roughness(values), each) for each, values in known if len(values) >= 2 * SHORTEST]
    return [each for roughness, each in sorted(rated, key=lambda pair: pair[0]) if roughness < roughest]


def _cuts_in(view: Values, least: float, is_lenient: bool) -> list[Cut]:
    """Passes over the points that the view lacks. A step may begin at any of those just before it."""
    at = np.flatnonzero(~np.isnan(view)).tolist()
    cuts = find_cuts(view[at], least, is_lenient)
    return [Cut(at[cut.index], at[cut.first - 1] + 1, at[cut.last]) for cut in cuts]


def _paired_change(rivals: Sequence[Values], before: slice, after: slice) -> float | None:
    for view in rivals:
        if all(np.count_nonzero(~np.isnan(view[part])) >= SHORTEST for part in (before, after)):
            return _level(view[after]) - _level(view[before])
    return None


def unconfirmed(series: Sequence[Observation], threshold: float) -> tuple[int, float] | None:
    """Returns how many of the last points stand apart from the level before them, and their ratio to it.

    They are too few to tell a step from a spike.
    """
    times = np.log([each.seconds for each in series])
    for count in range(SHORTEST - 1, 0, -1):
        if len(earlier := times[:-count]) >= SHORTEST:
            moves = times[-count:] - np.median(earlier)
            far = max(_STANDS_OUT * noise(earlier), log(1 + threshold))
            if moves.min() > far or moves.max() < -far:
                return count, exp(moves.mean())
    return None


def _roughness(values: Values) -> float:
    """Measures how far points differ from those a few places on. Neighbours would not show slow waves."""
    return float(np.median(np.abs(values[SHORTEST:] - values[:-SHORTEST])))


def overlap(one: Cut, other: Cut) -> bool:
    return abs(one.index - other.index) < SHORTEST or (one.first <= other.last and other.first <= one.last)


def _level(values: Values) -> float:
    known = values[~np.isnan(values)]
    return float(np.median(known)) if len(known) else np.nan
