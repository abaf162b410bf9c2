"""Turns times into verdicts. docs/replay.md gives the reasons for each rule."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from math import exp, log, sqrt
from statistics import fmean, variance
from typing import Literal

from scipy.special import stdtrit

from .statistics import DRIFT_SHARE, WIDEST_LOG, pairs_trimmed

Verdict = Literal["same", "faster", "other-machine", "inconclusive", "slower", "failed"]
# The verdicts are in order from best to worst, which `worst` relies on.
EXIT_STATUS: dict[Verdict, int] = {
    "same": 0,
    "faster": 0,
    "other-machine": 6,
    "inconclusive": 4,
    "slower": 3,
    "failed": 5,
}

PACE_GAIN = 2.0  # A kernel may feel a change of pace this many times as much as the canary does.
_USE_PAIRED = "use --paired, which cancels the machine's drift"


@dataclass(frozen=True)
class Rule:
    threshold: float = 0.05  # the smallest change that counts as slower or faster
    tolerance: float = 0.10  # how close to 1 the whole interval must be for `same`
    alpha: float = 0.02  # the chance that the interval misses the true ratio

    def shared_by(self, tests: int) -> "Rule":
        """Divides the error rate among this many tests, or looks at growing data (Bonferroni)."""
        return replace(self, alpha=self.alpha / tests)


@dataclass(frozen=True)
class Observation:
    """One repetition's time, and the machine's pace then: the canary's time, or a GPU's clock period."""

    seconds: float
    pace: float | None = None
    on_gpu: bool = False  # A GPU's pace cannot be compared with a CPU's.


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    ratio: float | None = None  # new time over old
    interval: tuple[float, float] | None = None
    reason: str | None = None
    is_final: bool = True  # whether more repetitions would be in vain


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    return max(verdicts, key=list(EXIT_STATUS).index)


def judge_apart(old: Sequence[Observation], new: Sequence[Observation], rule: Rule) -> Judgement:
    """Judges two separate runs. A change must show both in the times and relative to the machine's pace."""
    raw = _judge_logs([log(each.seconds) for each in old], [log(each.seconds) for each in new], rule)
    before, after = ([log(each.seconds / each.pace) for each in side if each.pace] for side in (old, new))
    two_devices = len({each.on_gpu for each in (*old, *new)}) > 1
    if raw.interval is None or two_devices or (len(before), len(after)) != (len(old), len(new)):
        return raw
    relative = _judge_logs(before, after, rule)
    assert raw.ratio is not None and relative.ratio is not None
    pace = raw.ratio / relative.ratio
    changed_pace = abs(log(pace)) > log(1 + rule.threshold)
    if raw.verdict == "same":
        agrees = not changed_pace and abs(relative.ratio - 1) <= rule.tolerance
    else:
        beyond_pace = abs(log(raw.ratio)) > PACE_GAIN * abs(log(pace))
        agrees = raw.verdict == relative.verdict != "inconclusive" and beyond_pace
    if agrees:
        return raw
    if changed_pace:
        reason = f"the machine changed pace: a fixed kernel takes {pace - 1:+.0%}; {_USE_PAIRED}"
        is_final = abs(log(pace)) > log(1 + rule.tolerance)
        return replace(raw, verdict="inconclusive", reason=reason, is_final=is_final)
    reason = raw.reason or f"the change is not clear once the machine's pace is allowed for; {_USE_PAIRED}"
    return replace(raw, verdict="inconclusive", reason=reason, is_final=False)


def judge_pairs(ratios: Sequence[float], rule: Rule) -> Judgement:
    """Judges alternated repetitions by the trimmed mean of their log ratios, with its winsorized error."""
    logs, count = sorted(map(log, ratios)), len(ratios)
    cut = pairs_trimmed(count)
    kept = logs[cut : count - cut]
    if len(kept) < 2:
        return Judgement("inconclusive", exp(fmean(kept)), None, "one pair is no evidence", is_final=False)
    winsorized = [kept[0]] * cut + kept + [kept[-1]] * cut
    error = sqrt(variance(winsorized) * (count - 1) / (len(kept) * (len(kept) - 1)))
    return _decide(fmean(kept), error, len(kept) - 1, rule, f"after {count} pairs; raise --budget")


def _judge_logs(old: list[float], new: list[float], rule: Rule) -> Judgement:
    difference, freedom = fmean(new) - fmean(old), len(old) + len(new) - 2
    if min(len(old), len(new)) < 2:
        reason = f"one repetition has no spread to judge by; measure with more, or {_USE_PAIRED}"
        return Judgement("inconclusive", exp(difference), None, reason)
    pooled = ((len(old) - 1) * variance(old) + (len(new) - 1) * variance(new)) / freedom
    error = sqrt(pooled * (1 / len(old) + 1 / len(new) + DRIFT_SHARE))
    advice = f"from {len(old)} and {len(new)} repetitions; {_USE_PAIRED}"
    return _decide(difference, error, freedom, rule, advice)


def _decide(centre: float, error: float, freedom: int, rule: Rule, advice: str) -> Judgement:
    reach = min(WIDEST_LOG, float(stdtrit(freedom, 1 - rule.alpha / 2)) * error)
    ratio, low, high = exp(centre), exp(centre - reach), exp(centre + reach)
    if low > 1 and ratio >= 1 + rule.threshold:
        return Judgement("slower", ratio, (low, high))
    if high < 1 and ratio <= 1 / (1 + rule.threshold):
        return Judgement("faster", ratio, (low, high))
    if 1 - rule.tolerance <= low and high <= 1 + rule.tolerance:
        # While the interval holds a change that would count, more data may yet show one.
        is_final = 1 / (1 + rule.threshold) < low and high < 1 + rule.threshold
        return Judgement("same", ratio, (low, high), is_final=is_final)
    return Judgement("inconclusive", ratio, (low, high), f"the evidence is too thin {advice}", is_final=False)
