"""Sets the widths of a regression's intervals from the errors that it makes on the points that it knows.

The regression expects too small an error where two machines differ in ways that its features do not explain.
docs/prediction.md describes the corrections, and names the tables on which the constants were chosen.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist
from scipy.special import stdtrit

COVERAGE = 0.9

_EQUAL_SAY = 60  # With this many points, their own errors and the model have an equal say in the intervals.
_FADING = 2.0  # A point's weight as a neighbour falls by this power of e with each length scale of distance.
_WIDE_SCATTER = 0.75  # The logarithms of the ratios of very unlike machines scatter by this much.
_LEAST_SCORE = 1e-9  # This keeps points that agree exactly from giving zero divided by zero.

Array = NDArray[np.float64]


class Calibration:
    """Turns the errors that a regression expects into half the widths of its intervals.

    A point's place is its features in units of their length scales. Its score is its error when it is
    predicted from the other points, over the error that the regression expected there.
    """

    def __init__(self, places: Array, errors: Array, expected: Array) -> None:
        self._places, self._scores = places, np.maximum(np.abs(errors) / expected, _LEAST_SCORE)
        distances = cdist(places, places)
        np.fill_diagonal(distances, np.inf)  # A point is not its own neighbour, since a query cannot be.
        self._multiplier = _multiplier(self._scores / self._difficulty(distances))
        self._unseen = _unseen_scatter(errors)

    def reach(self, places: Array, expected: Array) -> Array:
        local = expected * self._difficulty(cdist(places, self._places))
        return self._multiplier * np.hypot(local, self._unseen)

    def _difficulty(self, distances: Array) -> Array:
        """Returns the mean score near each place over the mean of all, or 1 where no point is near."""
        weights = np.exp(-_FADING * distances)
        difficulty: Array = (weights @ self._scores / self._scores.mean() + 1) / (weights.sum(axis=1) + 1)
        return difficulty


def _unseen_scatter(errors: Array) -> float:
    """Returns an allowance for the kinds of workload that the known points have missed by chance.

    It counts as one more point, whose error is the geometric mean of the errors' scatter and a wide one. So
    it grows as the machines differ, fades as points are added, and is nothing if one ratio fits them all.
    """
    scatter = np.sqrt(np.mean(errors**2))
    return float(np.sqrt(scatter * _WIDE_SCATTER / len(errors)))


def _multiplier(scores: Array) -> float:
    """Scales the intervals. Few points trust the model's Student's t, and many trust the errors seen."""
    count = len(scores)
    modelled = float(stdtrit(count - 1, (1 + COVERAGE) / 2))
    seen = float(np.quantile(scores, COVERAGE, method="weibull"))  # It takes rank COVERAGE × (n + 1).
    share = count / (count + _EQUAL_SAY)
    return share * seen + (1 - share) * modelled
