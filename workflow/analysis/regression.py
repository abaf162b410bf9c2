"""A Gaussian process regression for few points. docs/prediction.md describes it.

Forty points cannot settle a length scale for each feature, and fitting them overfits. So a fixed set of
kernels is drawn from a prior, and each is weighted by how well it explains the data. The overall scale is
integrated out, and leaving a point out has a closed form, weights included.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from .intervals import Array, Calibration

MOST_POINTS = 1000  # The cost is cubic, so more points than this are thinned out evenly.

_KERNELS = 256
# Beyond _SIFTING_POINTS, a sample of that many picks the few kernels that are then fitted to all points.
_SIFTING_POINTS, _KEPT_KERNELS = 100, 8
_OFFSET = 10.0  # the variance of the constant term, relative to the smooth one's
_LEAST_SCALE = 0.03  # This acts as one more point, so that a few that agree by luck claim no great precision.
_QUERIES_AT_ONCE = 128


@dataclass(frozen=True)
class Fit:
    centre: Array  # the prediction for each query
    reach: Array  # half the width of each prediction's interval
    left_out: Array  # for each point that was used, its error when it is predicted from the others


@dataclass(frozen=True)
class _Kernels:
    """Matérn 3/2 with a length scale per feature, plus a linear term, a constant and noise."""

    closeness: Array  # (kernels, features): 1 / length²
    slopes: Array  # (kernels, features): variances
    noise: Array  # (kernels,): variances

    @classmethod
    def draw(cls, features: int) -> "_Kernels":
        normal, shape = np.random.default_rng(0).normal, (_KERNELS, features)
        lengths = np.exp(normal(1.0, 0.8, shape) + normal(0, 0.4, (_KERNELS, 1)))
        return cls(
            6 / features / lengths**2, np.exp(normal(-3, 2, shape)), np.exp(normal(-2.4, 1.4, _KERNELS))
        )

    def only(self, chosen: NDArray[np.intp]) -> "_Kernels":
        return _Kernels(self.closeness[chosen], self.slopes[chosen], self.noise[chosen])

    def between(self, a: Array, b: Array) -> Array:
        """Returns the covariances without the noise, in the shape (kernels, len(a), len(b))."""
        squares = (self.closeness @ (a**2).T)[:, :, None] + (self.closeness @ (b**2).T)[:, None, :]
        distance = np.sqrt(3 * np.maximum(squares - 2 * (a * self.closeness[:, None]) @ b.T, 0))
        covariance: Array = (1 + distance) * np.exp(-distance) + (a * self.slopes[:, None]) @ b.T + _OFFSET
        return covariance

    def variance(self, a: Array) -> Array:
        """Returns the variances with the noise, in the shape (kernels, len(a))."""
        return 1 + self.slopes @ (a**2).T + _OFFSET + self.noise[:, None]


class _Posterior:
    def __init__(self, kernels: _Kernels, x: Array, y: Array) -> None:
        self.kernels, self.x, self.count = kernels, x, len(y)
        covariance = kernels.between(x, x) + kernels.noise[:, None, None] * np.eye(len(y))
        self.inverse = np.linalg.inv(covariance)
        self.alpha = self.inverse @ y
        self.misfit = self.alpha @ y + _LEAST_SCALE**2
        self.log_volume = np.linalg.slogdet(covariance)[1]
        self.evidence = -(self.log_volume + self.count * np.log(self.misfit)) / 2

    def at(self, queries: Array) -> tuple[Array, Array]:
        cross = self.kernels.between(queries, self.x)
        variance = self.kernels.variance(queries) - ((cross @ self.inverse) * cross).sum(axis=2)
        means = (cross @ self.alpha[:, :, None])[:, :, 0]
        return _mix(self.evidence[:, None], means, variance * self.misfit[:, None] / self.count)

    def inverse_lengths(self) -> Array:
        """Returns 1 / length for each feature, over all kernels, each weighted by its evidence."""
        return np.sqrt(_weights(self.evidence) @ self.kernels.closeness)

    def left_out(self) -> tuple[Array, Array]:
        """Returns each point's error, and its expected size, when it is predicted from the other points."""
        precision = np.diagonal(self.inverse, axis1=1, axis2=2)
        misfit = self.misfit[:, None] - self.alpha**2 / precision
        evidence = -(self.log_volume[:, None] + np.log(precision) + (self.count - 1) * np.log(misfit)) / 2
        return _mix(evidence, -self.alpha / precision, misfit / (self.count - 1) / precision)


def fit(x: Array, y: Array, queries: Array) -> Fit:
    """Learns y(x) from standardised features, on one thread: more would only slow such small matrices."""
    with threadpool_limits(1):
        x, y = _thinned(x, MOST_POINTS), _thinned(y, MOST_POINTS)
        level, kernels = y.mean(), _Kernels.draw(x.shape[1])
        if len(y) > _SIFTING_POINTS:
            sifting = _Posterior(kernels, _thinned(x, _SIFTING_POINTS), _thinned(y - level, _SIFTING_POINTS))
            kernels = kernels.only(np.argsort(-sifting.evidence)[:_KEPT_KERNELS])
        posterior = _Posterior(kernels, x, y - level)
        errors, expected = posterior.left_out()
        per_length = posterior.inverse_lengths()
        calibration = Calibration(x * per_length, errors, expected)
        centres, reaches = [], []
        for part in np.array_split(queries, len(queries) // _QUERIES_AT_ONCE + 1):
            centre, scale = posterior.at(part)
            centres.append(level + centre)
            reaches.append(calibration.reach(part * per_length, scale))
    return Fit(np.concatenate(centres), np.concatenate(reaches), errors)


def _mix(evidence: Array, means: Array, variances: Array) -> tuple[Array, Array]:
    """Returns the mean and the standard deviation over all kernels, each weighted by its evidence."""
    weights = _weights(evidence)
    mean = (weights * means).sum(axis=0)
    return mean, np.sqrt((weights * (variances + (means - mean) ** 2)).sum(axis=0))


def _weights(evidence: Array) -> Array:
    weights: Array = np.exp(evidence - evidence.max(axis=0))
    weights /= weights.sum(axis=0)
    return weights


def _thinned(values: Array, most: int) -> Array:
    evenly = np.linspace(0, len(values) - 1, min(most, len(values)))
    return values.take(evenly.round().astype(np.intp), axis=0)
