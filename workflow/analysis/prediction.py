"""Estimates one machine's times from another's. The estimates are never stored."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from math import exp, log

import numpy as np

from ..base.errors import InputError, counted, unknown
from .features import Features, features_of
from .intervals import Array
from .regression import fit
from .setups import Measurement, Setup, called, shared

LEAST_SHARED = 5
_LEAST_SPREAD = 0.25  # A feature is divided by at least this, so that a near-constant one is not magnified.
_LARGEST_LOG = 50.0  # Logarithms are clipped to this, so that their exponentials cannot overflow.


@dataclass(frozen=True)
class Estimate:
    proxy: Measurement
    predicted_s: float
    low_s: float  # `low_s` to `high_s` is a 90% interval.
    high_s: float
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class Prediction:
    shared: tuple[tuple[Measurement, Measurement], ...]
    estimates: tuple[Estimate, ...]
    error: float  # the median relative error when each shared measurement is predicted from the others
    ratio: float  # the median of the target's times over the proxy's
    ratio_error: float  # what `error` would be if that one ratio were used for everything


def choose(every: Sequence[Setup], proxy: str, target: str, engine: str | None) -> tuple[Setup, Setup]:
    """Finds the two setups that a user means. A name may match several, if only one pair shares enough."""
    sides = [called(proxy, every), called(target, every)]
    if engine:
        engines = dict.fromkeys(each.engine for side in sides for each in side)
        if engine.lower() not in map(str.lower, engines):
            raise InputError(unknown("engine", engine, engines))
        sides = [[each for each in side if each.engine.lower() == engine.lower()] or side for side in sides]
    pairs = [(a, b) for a, b in product(*sides) if a is not b]
    if not pairs:
        raise InputError(f"the proxy and the target are both {sides[0][0].label}")
    enough = [pair for pair in pairs if len(shared(*pair)) >= LEAST_SHARED]
    machines = [{each.machine_name for each in side} for side in sides]
    if len(enough) > 1 or max(map(len, machines)) > 1:
        lists = (
            f"\n{flag} is one of:" + "".join(f"\n  '{each.label}'" for each in side)
            for flag, side in zip(("--proxy", "--target"), sides, strict=True)
            if len(side) > 1
        )
        raise InputError("that could mean several; give --engine, or a whole label." + "".join(lists))
    return max(pairs, key=lambda pair: len(shared(*pair)))


def predict(proxy: Setup, target: Setup) -> Prediction:
    """Learns the logarithm of the target's time over the proxy's, as a function of the workload."""
    pairs = sorted(shared(proxy, target), key=lambda pair: (pair[0].seconds, pair[0].title))
    if len(pairs) < LEAST_SHARED:
        raise InputError(
            f"{proxy.label} and {target.label} share {counted(len(pairs), 'measurement')}, "
            f"and a prediction needs at least {LEAST_SHARED}; measure more of the same workloads on both"
        )
    wanted = [each for work, each in proxy.times.items() if work not in target.times]
    known, asked = [features_of(each) for each, _ in pairs], list(map(features_of, wanted))
    x, y = _matrix(known, asked), np.log([theirs.seconds / ours.seconds for ours, theirs in pairs])
    found, seen = fit(x[: len(pairs)], y, x[len(pairs) :]), _Range(known)
    estimates = []
    for each, features, centre, reach in zip(wanted, asked, found.centre, found.reach, strict=True):
        ratios = np.exp(np.clip([centre, centre - reach, centre + reach], -_LARGEST_LOG, _LARGEST_LOG))
        predicted, low, high = (each.seconds * ratios).tolist()
        estimates.append(Estimate(each, predicted, low, high, tuple(seen.warnings(features))))
    error, ratio_error = _median_error(found.left_out), _median_error(_by_one_ratio(y))
    return Prediction(tuple(pairs), tuple(estimates), error, exp(np.median(y)), ratio_error)


def _matrix(known: Sequence[Features], asked: Sequence[Features]) -> Array:
    """Returns a row of standardised features for each workload. A missing size counts as the mean."""
    every = [*known, *asked]
    numbers = [each.sizes | each.rates for each in every]
    columns = [
        [log(each[name]) if name in each else np.nan for each in numbers]
        for name in sorted(set().union(*numbers))
    ]
    kinds = sorted(frozenset().union(*(each.kinds for each in every)))
    x = np.array(columns + [[float(kind in each.kinds) for each in every] for kind in kinds]).T
    spread = np.nanstd(x, axis=0)
    varies = spread > 1e-9
    varies[0] = True  # so that there is always a column
    standard: Array = np.nan_to_num((x - np.nanmean(x, axis=0)) / np.maximum(spread, _LEAST_SPREAD))
    return standard[:, varies]


def _by_one_ratio(y: Array) -> Array:
    """Returns each point's error when it is predicted by the median of the others."""
    ordered, count = np.sort(y), len(y)
    ranks = np.arange(count)
    low, high = (ordered[middle + (ranks <= middle)] for middle in ((count - 2) // 2, (count - 1) // 2))
    errors: Array = (low + high) / 2 - ordered
    return errors


def _median_error(log_errors: Array) -> float:
    return float(np.median(np.abs(np.expm1(log_errors))))


class _Range:
    """The kinds and sizes that the shared measurements cover."""

    def __init__(self, known: Sequence[Features]) -> None:
        self._kinds = frozenset().union(*(each.kinds for each in known))
        self._sizes: dict[str, tuple[float, float]] = {}
        for name in set().union(*(each.sizes for each in known)):
            values = [each.sizes[name] for each in known if name in each.sizes]
            self._sizes[name] = min(values), max(values)

    def warnings(self, features: Features) -> Iterator[str]:
        for kind in sorted(features.kinds - self._kinds):
            yield f"outside the range seen: no shared measurement has {kind}"
        for name, size in features.sizes.items():
            low, high = self._sizes.get(name, (size, size))
            if not low <= size <= high:
                now, low_text, high_text = (
                    f"{each:,}" if isinstance(each, int) else f"{each:.3g} s" for each in (size, low, high)
                )
                yield f"outside the range seen: {name} is {now}, and was {low_text} to {high_text}"
