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


def find_shifts(series: Sequence[Observation], threshold: float) -> list[Shift]:
    """Seeks steps in the times, and also in the times relative to the canary, which cancels slow waves."""
    if len(series) < 2 * SHORTEST:
        return []
    least, times = log(1 + threshold), np.log([each.seconds for each in series])
    paces = np.log([each.pace or np.nan for each in series])
    views = [times] if np.isnan(paces).any() else sorted([times, times - paces], key=_roughness)
    cuts = find_cuts(views[0], least)  # Raw or canary-scaled times: the less noisy place a step better.
    for view in views[1:]:
        cuts += [cut for cut in find_cuts(view, least) if not any(_overlap(cut, other) for other in cuts)]
    cuts.sort(key=lambda cut: cut.index)
    bounds = [0, *(cut.index for cut in cuts), len(series)]
    shifts = []
    for cut, start, end in zip(cuts, bounds, bounds[2:], strict=False):
        before, after = _level(times[start : cut.index]), _level(times[cut.index : end])
        change, pace = after - before, _level(paces[cut.index : end]) - _level(paces[start : cut.index])
        if abs(change) >= least:  # Otherwise only the canary moved.
            is_paced = bool(PACE_GAIN * pace / change >= 1)
            ratio = None if np.isnan(pace) else exp(pace)
            shifts.append(Shift(cut, exp(before), exp(after), ratio, is_paced))
    return shifts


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


def _overlap(one: Cut, other: Cut) -> bool:
    return abs(one.index - other.index) < SHORTEST or (one.first <= other.last and other.first <= one.last)


def _level(values: Values) -> float:
    known = values[~np.isnan(values)]
    return float(np.median(known)) if len(known) else np.nan
