"""Histories and predictions in the form that the page's scripts read. A point names its row by ID."""

from collections.abc import Sequence
from itertools import permutations
from typing import Any

from ...analysis.evidence import Step
from ...analysis.history import Series, history
from ...analysis.prediction import LEAST_SHARED, predict
from ...analysis.setups import Setup, setups, shared
from ...records.schema import Record
from .rows import place, rounded

_MOST_SETUPS = 40
_MOST_PAIRS = 40
_MOST_ESTIMATES = 500
MOST_LEARNT = 3000  # This caps the shared measurements of all pairs: fitting takes about 1 ms for each.


def histories(records: Sequence[Record]) -> list[dict[str, Any]]:
    return [
        {
            "pass": series.name,
            "statistic": series.statistic,
            "ids": [point.record.id for point in series.points],
            "seconds": [rounded(point.seconds) for point in series.points],
            "steps": [_step(series, step) for step in series.steps],
            "suspects": [_step(series, step) for step in series.suspects],
            "unconfirmed": series.unconfirmed,
            "failures": [record.id for record in series.failures],
        }
        for series in history(records)
        if len(series.points) > 1
    ]


def _step(series: Series, step: Step) -> dict[str, Any]:
    commit = step.commit and step.commit + "-dirty" * bool(series.points[step.index].dirty)
    return vars(step) | {
        "commit": commit,
        "ratio": step.ratio,
        "paired": step.paired,
        "bisect": series.bisect_command(step),
    }


def proxies(records: Sequence[Record], left_out: list[str]) -> list[dict[str, Any]]:
    """Returns the ordered pairs of setups on different machines. Those that share the most come first."""
    every = sorted(setups(records), key=lambda setup: -len(setup.times))
    apart = [pair for pair in permutations(every[:_MOST_SETUPS], 2) if _place(pair[0]) != _place(pair[1])]
    counts = [len(shared(*pair)) for pair in apart]
    order = sorted((i for i, count in enumerate(counts) if count > 1), key=lambda i: -counts[i])
    if len(order) > _MOST_PAIRS or (order and len(every) > _MOST_SETUPS):
        left_out.append(
            f"Proxy shows only the {len(order[:_MOST_PAIRS])} pairs of machines and engines that share most. "
            "`benchbook predict` takes any pair."
        )
    pairs, room, unfitted = [], MOST_LEARNT, 0
    for i in order[:_MOST_PAIRS]:
        pairs.append(_pair(*apart[i]))
        cost = counts[i] + len(apart[i][0].times) // 10  # Predicting a time costs a tenth of fitting one.
        if counts[i] >= LEAST_SHARED and cost <= room:
            pairs[-1] |= _prediction(*apart[i])
            room -= cost
        elif counts[i] >= LEAST_SHARED:
            unfitted += 1
    if unfitted:
        left_out.append(
            f"The estimates for {unfitted} of the pairs in Proxy. `benchbook predict` gives them."
        )
    return pairs


def _place(setup: Setup) -> object:
    return place(next(iter(setup.times.values())).record)


def _pair(proxy: Setup, target: Setup) -> dict[str, Any]:
    points = [
        [a.name, a.record.id, rounded(a.seconds), b.record.id, rounded(b.seconds)]
        for a, b in shared(proxy, target)
    ]
    return {"proxy": proxy.label, "target": target.label, "shared": points, "few": len(points) < LEAST_SHARED}


def _prediction(proxy: Setup, target: Setup) -> dict[str, Any]:
    found = predict(proxy, target)
    estimates = [
        [
            each.proxy.name,
            each.proxy.record.id,
            *map(rounded, (each.proxy.seconds, each.predicted_s, each.low_s, each.high_s)),
        ]
        for each in found.estimates
        if not each.warnings  # Far from what was learnt, an interval would dwarf the chart.
    ][:_MOST_ESTIMATES]
    more = len(found.estimates) - len(estimates)
    return {"error": found.error, "ratio_error": found.ratio_error, "estimates": estimates, "more": more}
