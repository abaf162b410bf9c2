"""Finds the steps in a series of logarithms. docs/history.md gives the reasons for each rule.

Candidates come from PELT: Killick, Fearnhead and Eckley, "Optimal detection of changepoints with a linear
computational cost" (2012), with a constant level in each segment.
"""

from dataclasses import dataclass
from math import log, sqrt

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy.special import stdtr

SHORTEST = 3  # A level must hold for this many points. Fewer are a spike.
ALPHA = 0.01  # the accepted chance of finding a step anywhere in a flat series
_LENIENT = 0.2, 1  # that chance and the weight of the penalty, in a search for suspects
_SPIKE_DEVIATIONS = 3.5  # A point this many standard deviations from the running median is a spike.
_LEAST_NOISE = 0.005  # A coarse clock gives equal times, which must not be taken for an absence of noise.
_MOST_AUTOCORRELATION = 0.8  # The test allows for no more than this.
_PLAUSIBLE_LOSS = 7.35  # A step's place may lose half this in log-likelihood, which covers about 95%.

Values = NDArray[np.float64]


@dataclass(frozen=True)
class Cut:
    """A step's place. The new level starts at `index`, or given the noise anywhere from `first` to `last`."""

    index: int
    first: int
    last: int


def noise(values: Values) -> float:
    """Estimates the standard deviation from neighbours' differences, which steps and spikes hardly affect."""
    return max(_LEAST_NOISE, float(np.median(np.abs(np.diff(values)))) / (0.6745 * sqrt(2)))


def without_spikes(values: Values) -> Values:
    """Applies Hampel's filter. A median of five keeps a level that holds for three points, even at an end."""
    width = 2 * SHORTEST - 1
    level = np.pad(np.median(sliding_window_view(values, width), axis=1), width // 2, mode="edge")
    return np.where(np.abs(values - level) > _SPIKE_DEVIATIONS * noise(values), level, values)


def find_cuts(values: Values, least: float, is_lenient: bool = False) -> list[Cut]:
    """Returns, in order, the steps of size `least` or more that noise cannot explain.

    `is_lenient` also lets through those that noise would explain only now and then.
    """
    if len(values) < 2 * SHORTEST:
        return []
    values = without_spikes(values - np.median(values))
    alpha, weight = _LENIENT if is_lenient else (ALPHA, 2)
    bounds = _pelt(values, penalty=weight * log(len(values)) * noise(values) ** 2)
    # The penalty is lenient, and knows nothing of slow waves, so each candidate must also pass a test.
    while len(bounds) > 2:
        chances = _p_values(values, bounds, least)
        # Each p-value is multiplied by the number of places where noise could have put a step.
        is_weak = chances * (len(values) - 2 * SHORTEST + 1) > alpha
        if not is_weak.any():
            break
        # A candidate that is worse than both of its neighbours cannot be saved by dropping one further away.
        padded = np.pad(chances, 1, constant_values=-1)
        worst = (chances >= padded[:-2]) & (chances > padded[2:])
        bounds = np.delete(bounds, np.flatnonzero(worst & is_weak) + 1)
    cuts = []
    for at in range(1, len(bounds) - 1):
        cuts.append(_locate(values, int(bounds[at - 1]), int(bounds[at + 1])))
        bounds[at] = cuts[-1].index
    return cuts


def _pelt(values: Values, penalty: float) -> NDArray[np.intp]:
    """Returns the segments' bounds, from 0 to the length, that minimise the squared error plus penalties."""
    count = len(values)
    sums = np.concatenate([[0.0], np.cumsum(values)])
    best, previous = np.zeros(count + 1), np.zeros(count + 1, np.intp)
    # A start that loses by more than the penalty at `end` is dropped once `end` may itself be a start.
    starts, expiry = np.array([0]), np.full(count + 1, count + 1)
    for end in range(SHORTEST, count + 1):
        if end >= 2 * SHORTEST:
            starts = np.append(starts[expiry[starts] > end], end - SHORTEST)
        # The sum of squares is the same for every partition, so it is left out.
        costs = best[starts] - (sums[end] - sums[starts]) ** 2 / (end - starts)
        winner = costs.argmin()
        best[end], previous[end] = costs[winner] + penalty, starts[winner]
        losers = starts[costs > best[end]]
        expiry[losers] = np.minimum(expiry[losers], end + SHORTEST)
    bounds = [count]
    while bounds[-1]:
        bounds.append(int(previous[bounds[-1]]))
    return np.array(bounds[::-1])


def _p_values(values: Values, bounds: NDArray[np.intp], least: float) -> Values:
    """Returns the p-value of a t-test across each inner bound. A step smaller than `least` gets over 1."""
    sizes = np.diff(bounds)
    means = np.add.reduceat(values, bounds[:-1]) / sizes
    residuals = values - np.repeat(means, sizes)
    freedom = len(values) - len(sizes)
    squares = max(float(residuals @ residuals), freedom * _LEAST_NOISE**2)
    # Neighbouring points share the machine's state, so they carry less evidence than independent ones.
    # Fitting a level to each segment hides some of that correlation, which is put back.
    seen = max(float(residuals[1:] @ residuals[:-1]) / squares, 0)
    hidden = (1 + 3 * seen) * len(sizes) / len(values) if seen else 0
    correlation = min(seen + hidden, _MOST_AUTOCORRELATION)
    variance = squares / freedom * (1 + correlation) / (1 - correlation)
    steps = np.abs(np.diff(means))
    chances = 2 * stdtr(freedom, -steps / np.sqrt(variance * (1 / sizes[:-1] + 1 / sizes[1:])))
    return np.where(steps >= least, chances, 1 + least - steps)


def _locate(values: Values, start: int, end: int) -> Cut:
    """Finds the best place for a single step between `start` and `end`."""
    part = values[start:end] - values[start:end].mean()
    before = np.arange(SHORTEST, len(part) - SHORTEST + 1)
    gains = np.cumsum(part)[before - 1] ** 2 * len(part) / (before * (len(part) - before))
    variance = max((float(part @ part) - gains.max()) / (len(part) - 2), _LEAST_NOISE**2)
    plausible = start + before[gains >= gains.max() - _PLAUSIBLE_LOSS * variance]
    return Cut(start + int(before[gains.argmax()]), int(plausible[0]), int(plausible[-1]))
