"""A quick check of an output: a few of its elements against those of a call that was checked whole."""

from math import prod
from typing import Any

import numpy as np

from ...kernels.lazy_numpy import Array, Exact
from ...kernels.problems import Shape
from ..workloads.answers import Expected, logarithms
from ..workloads.dtypes import is_float, widened
from ..workloads.limits import relative_errors, rms, scale_of
from .checks import WrongAnswer

_COUNT = 1024  # Reading this many takes microseconds, in which work that is still running cannot finish.


def spots_in(shape: Shape, shares: Exact | None = None) -> Any:
    """Returns an index into an array of this shape: at these shares of its length, or else at random."""
    size = prod(shape)
    shares = random_shares() if shares is None else shares
    places = np.arange(size) if size <= _COUNT else (shares * size).astype(np.intp)
    return np.unravel_index(places, shape) if shape and size else ()


def random_shares() -> Exact:
    return np.random.default_rng().random(_COUNT)


class Spots:
    """Chooses its places anew in each worker, so that no engine knows them. `at` indexes the output."""

    def __init__(self, expected: Expected, right: Array, at: Any = None) -> None:
        self._expected, self.at = expected, at or spots_in(expected.shape)
        self._right = self._comparable(right[self.at])
        # The spots may miss the few large elements of a sparse output, or have more than their share of them.
        own = scale_of(expected, np.asarray(self._right, np.float64))
        is_whole = expected.folded_axis is None and is_float(expected.values)
        self._size = scale_of(expected, expected.values) if is_whole else own
        self._limit = expected.limit * max(1, own / self._size)

    def check(self, got: Array) -> None:
        """Either call may be off by the limits, so the two may differ by twice as much."""
        expected, got = self._expected, self._comparable(got)
        if not is_float(got):
            sure = True if expected.unsure is None else ~expected.unsure[self.at]
            if (wrong := np.count_nonzero((got != self._right) & sure)) > 2 * expected.misses:
                raise WrongAnswer(f"{expected.name} has at least {wrong} wrong elements")
            return
        errors = relative_errors(expected, got, self._right, self._size)
        if rms(errors) <= 2 * self._limit and errors.max(initial=0) <= 2 * expected.element_limit:
            return
        if not np.isfinite(errors).all():
            raise WrongAnswer(f"{expected.name} has elements that are NaN, infinite or never written")
        raise WrongAnswer(f"{expected.name} has elements that are off by up to {errors.max():.2g} of its RMS")

    def _comparable(self, values: Array) -> Array:
        return logarithms(values) if self._expected.is_logarithmic else widened(np.array(values))
