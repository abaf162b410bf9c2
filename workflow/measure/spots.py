"""A quick check of an output: a few of its elements against those of a call that was checked whole."""

from math import prod
from typing import Any

import numpy as np

from ...kernels.lazy_numpy import Array, Exact
from ..workloads.answers import FEW, Expected, logarithms
from .checks import ELEMENT_LIMIT, WrongAnswer, rms

_COUNT = 1024  # Reading this many takes microseconds, in which work that is still running cannot finish.


class Spots:
    """Chooses its places anew in each worker, so that no engine knows them. `at` indexes the output."""

    def __init__(self, expected: Expected, right: Array, at: Any = None) -> None:
        self._expected, size = expected, prod(expected.shape)
        places = np.arange(size) if size <= _COUNT else np.random.default_rng().integers(size, size=_COUNT)
        self.at: Any = at or (np.unravel_index(places, expected.shape) if expected.shape else ())
        self._right = self._comparable(right[self.at])
        self._size = max(rms(self._right), expected.typical if size < FEW else 0.0, 1e-30)
        self._size = expected.typical if expected.is_logarithmic else self._size

    def check(self, got: Array) -> None:
        """Either call may be off by the limits, so the two may differ by twice as much."""
        errors = np.abs(self._comparable(got) - self._right) / self._size
        if rms(errors) <= 2 * self._expected.limit and errors.max() <= 2 * ELEMENT_LIMIT:
            return
        name = self._expected.name
        if not np.isfinite(errors).all():
            raise WrongAnswer(f"{name} has elements that are NaN, infinite or never written")
        raise WrongAnswer(f"{name} has elements that are off by up to {errors.max():.2g} of its RMS")

    def _comparable(self, values: Array) -> Exact:
        return logarithms(values) if self._expected.is_logarithmic else np.asarray(values, np.float64)
