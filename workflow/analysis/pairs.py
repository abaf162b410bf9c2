"""The ratio of two repetitions that took turns, and of many such pairs."""

from collections.abc import Sequence
from math import exp, log
from statistics import fmean

from ...kernels.problems import Pass
from ..records.schema import Ratio, Repetition, Turn
from .verdict import Rule, judge_pairs

Pair = tuple[Repetition, Repetition, Turn]  # the old side or the rival, the new side, and how they took turns
_TRIMMED = 0.25  # This share of the samples' ratios is dropped at each end.


def ratio_of(pair: Pair, name: Pass) -> float:
    """Returns the new time over the old. Samples that were neighbours in time are divided one by one."""
    old, new, by = pair[0].timings[name], pair[1].timings[name], pair[2]
    if by == "process":
        return new.value / old.value
    logs = sorted(log(after / before) for before, after in zip(old.samples_s, new.samples_s, strict=False))
    cut = int(_TRIMMED * len(logs))
    return exp(fmean(logs[cut : len(logs) - cut]))


def turns_of(pairs: Sequence[Pair]) -> Turn:
    return "sample" if all(by == "sample" for *_, by in pairs) else "process"


def ratio_over(pairs: Sequence[Pair], name: Pass) -> Ratio:
    judged = judge_pairs([ratio_of(pair, name) for pair in pairs], Rule(alpha=0.05))
    assert judged.ratio
    return Ratio(value=judged.ratio, interval=judged.interval, by=turns_of(pairs))
