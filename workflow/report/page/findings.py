"""Histories and predictions, as the scripts read them. Points are the IDs of rows."""

from collections.abc import Sequence
from itertools import permutations
from typing import Any

from ...analysis.history import history
from ...analysis.prediction import LEAST_SHARED, predict
from ...analysis.setups import Setup, setups, shared
from ...records.schema import Record
from .rows import place, rounded

_MOST_SETUPS = 40
_MOST_PAIRS = 40
_MOST_ESTIMATES = 500


def histories(records: Sequence[Record]) -> list[dict[str, Any]]:
    return [
        {
            "pass": series.name,
            "statistic": series.statistic,
            "ids": [point.record.id for point in series.points],
            "seconds": [rounded(point.seconds) for point in series.points],
            "steps": [vars(step) | {"ratio": step.ratio} for step in series.steps],
            "unconfirmed": series.unconfirmed,
            "failures": [record.id for record in series.failures],
        }
        for series in history(records)
        if len(series.points) > 1
    ]


def proxies(records: Sequence[Record], left_out: list[str]) -> list[dict[str, Any]]:
    """The ordered pairs of setups on different machines, those that share most first."""
    every = sorted(setups(records), key=lambda setup: -len(setup.times))
    apart = [pair for pair in permutations(every[:_MOST_SETUPS], 2) if _place(pair[0]) != _place(pair[1])]
    counts = [len(shared(*pair)) for pair in apart]
    order = sorted((i for i, count in enumerate(counts) if count > 1), key=lambda i: -counts[i])
    if len(order) > _MOST_PAIRS or (order and len(every) > _MOST_SETUPS):
        left_out.append(
            f"Proxy shows only the {len(order[:_MOST_PAIRS])} pairs of machines and engines that share most. "
            "`benchbook predict` takes any pair."
        )
    return [_pair(*apart[i]) for i in order[:_MOST_PAIRS]]


def _place(setup: Setup) -> object:
    return place(next(iter(setup.times.values())).record)


def _pair(proxy: Setup, target: Setup) -> dict[str, Any]:
    both = shared(proxy, target)
    pair: dict[str, Any] = {
        "proxy": proxy.label,
        "target": target.label,
        "shared": [
            [a.name, a.record.id, rounded(a.seconds), b.record.id, rounded(b.seconds)] for a, b in both
        ],
    }
    if len(both) < LEAST_SHARED:
        return pair
    found = predict(proxy, target)
    estimates = [
        [each.proxy.name, each.proxy.record.id]
        + [rounded(time) for time in (each.proxy.seconds, each.predicted_s, each.low_s, each.high_s)]
        + [list(each.warnings)]
        for each in found.estimates[:_MOST_ESTIMATES]
    ]
    errors = {"error": found.error, "ratio_error": found.ratio_error}
    return pair | errors | {"estimates": estimates, "more": len(found.estimates) - len(estimates)}
