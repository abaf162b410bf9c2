"""Weighs all the evidence for steps in one series: its times, its rivals' and the paired runs of its code."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import log
from statistics import median
from typing import Literal, NamedTuple

import numpy as np

from ...kernels.problems import Pass
from ..records.schema import Record
from .changepoints import SHORTEST, Cut, Values
from .pairings import Pairings
from .steps import find_shifts, overlap, unconfirmed
from .verdict import Judgement, Observation, Rule

# A link is two points, and the paired verdict on the second's code against the first's.
Link = tuple[int, int, Judgement]
# A step is `machine` if the canary moved too or pairs deny it, and `unchecked` if its times are.
# Neither blames the code.
Kind = Literal["slower", "faster", "machine", "unchecked"]


@dataclass(frozen=True)
class Point:
    record: Record
    seconds: float
    pace: float | None  # the canary's time, or a GPU's clock period
    commit: str | None
    dirty: bool | None


@dataclass(frozen=True)
class Step:
    index: int  # the first point at the new level
    before_s: float
    after_s: float
    kind: Kind
    commit: str | None  # the first commit that shows the step
    plausible: tuple[int, int]  # the first and the last point at which, given the noise, it may begin
    pace: float | None  # the canary's time after the step over its time before
    paired_ratio: float | None = None  # the change by paired ratios, from which the machine's noise cancels

    @property
    def paired(self) -> bool:
        return self.paired_ratio is not None

    @property
    def ratio(self) -> float:
        """A step of the machine's is in the times alone. Any other is measured best by paired ratios."""
        return (self.kind != "machine" and self.paired_ratio) or self.after_s / self.before_s

    @property
    def cut(self) -> Cut:
        return Cut(self.index, *self.plausible)


class Findings(NamedTuple):
    steps: tuple[Step, ...]
    suspects: tuple[Step, ...]
    unconfirmed: tuple[int, float] | None


def weigh(points: Sequence[Point], name: Pass, threshold: float, pairings: Pairings) -> Findings:
    seen = [Observation(point.seconds, point.pace) for point in points]
    rivals = _rivals(points, name)
    steps = list(_steps(points, threshold, rivals))
    links = list(_links(points, name, Rule(threshold), pairings)) if pairings else []
    for link in links:
        steps = _with_link(steps, points, *link)
    apart = unconfirmed(seen[steps[-1].index if steps else 0 :], threshold)
    suspects = []
    if _code_changes(points, (1, len(points) - 1)):
        suspects = list(_steps(points, threshold, rivals, is_lenient=True))
        suspects += [_at_the_end(points, *apart)] if apart else []
    suspects = [each for each in suspects if _is_open(each, steps, links, points)]
    return Findings(tuple(steps), tuple(suspects), apart)


def _rivals(points: Sequence[Point], name: Pass) -> list[Values]:
    """A rival's key covers its code, libraries and settings, so a rival that changes counts as a new one."""
    ratios: dict[str, dict[int, float]] = {}
    for at, point in enumerate(points):
        for key, passes in point.record.contest.ratios.items() if point.record.contest else ():
            if name in passes:
                ratios.setdefault(key, {})[at] = log(passes[name].value)
    lasting = (each for each in ratios.values() if len(each) >= 2 * SHORTEST)
    return [np.array([each.get(at, np.nan) for at in range(len(points))]) for each in lasting]


def _steps(
    points: Sequence[Point], threshold: float, rivals: Sequence[Values], is_lenient: bool = False
) -> Iterator[Step]:
    seen = [Observation(point.seconds, point.pace) for point in points]
    for shift in find_shifts(seen, threshold, rivals, is_lenient):
        plausible = shift.cut.first, shift.cut.last
        # Two engines may feel the machine differently. So against unchanged code, the times must step too.
        if shift.paired and not (shift.is_paced or _code_changes(points, plausible)):
            plain = find_shifts(seen, threshold, (), is_lenient)
            if not any(overlap(shift.cut, each.cut) and not each.is_paced for each in plain):
                continue
        index, ratio = shift.cut.index, shift.paired or shift.after_s / shift.before_s
        kind = "machine" if shift.is_paced else _kind(ratio, points, index)
        levels = shift.before_s, shift.after_s
        yield Step(index, *levels, kind, points[index].commit, plausible, shift.pace, shift.paired)


def _kind(ratio: float, points: Sequence[Point], index: int) -> Kind:
    if any(point.record.unchecked for point in points[index - 1 : index + 1]):
        return "unchecked"
    return "slower" if ratio > 1 else "faster"


def _code_changes(points: Sequence[Point], plausible: tuple[int, int]) -> bool:
    """Says whether the engine's code or libraries change at any of these points."""
    engines = [each.record.cell.engine for each in points[plausible[0] - 1 : plausible[1] + 1]]
    return any(
        (each.code_hash, each.libraries) != (engines[0].code_hash, engines[0].libraries) for each in engines
    )


def _links(points: Sequence[Point], name: Pass, rule: Rule, pairings: Pairings) -> Iterator[Link]:
    """For each new version of the code, finds the paired run against the nearest earlier version."""
    known = [at for at, point in enumerate(points) if pairings.has(point.record)]
    for place, end in enumerate(known):
        for start in reversed(known[:place]):
            if points[start].record.cell.engine.code_hash == points[end].record.cell.engine.code_hash:
                break
            if pairing := pairings.of(points[start].record, points[end].record):
                yield start, end, pairing.judge(name, rule)
                break


def _with_link(
    steps: list[Step], points: Sequence[Point], start: int, end: int, found: Judgement
) -> list[Step]:
    """Lets a paired run of two points' code confirm, deny or add a step between them."""
    inside = [each for each in steps if start < each.plausible[1] and each.plausible[0] <= end]
    others = [each for each in steps if each not in inside]
    if len(inside) > 1 or not found.ratio:
        return steps
    if found.verdict == "same":
        denied = [
            replace(each, kind="machine", paired_ratio=found.ratio)
            for each in inside
            if _denies(each, start, end, found)
        ]
        return sorted([*others, *(denied or inside)], key=lambda each: each.index)
    if found.verdict == "inconclusive" or any(each.paired and each.kind != "machine" for each in inside):
        return steps
    first = next((at for at in range(start + 1, end) if _code_changes(points, (at, at))), end)
    step = Step(end, points[start].seconds, points[end].seconds, "slower", None, (first, end), None)
    if inside and (inside[0].after_s > inside[0].before_s) == (found.ratio > 1):
        low, high = max(first, inside[0].plausible[0]), min(end, inside[0].plausible[1])
        plausible = (low, high) if low <= high else (first, end)
        step = replace(
            inside[0], index=min(max(inside[0].index, plausible[0]), plausible[1]), plausible=plausible
        )
    kind, commit = _kind(found.ratio, points, step.index), points[step.index].commit
    step = replace(step, kind=kind, commit=commit, paired_ratio=found.ratio)
    return sorted([*others, step], key=lambda each: each.index)


def _denies(step: Step, start: int, end: int, found: Judgement) -> bool:
    """Says whether a paired run spans all the places where the step may begin, and excludes its size."""
    low, high = found.interval or (0, np.inf)
    return start < step.plausible[0] and step.plausible[1] <= end and not low <= step.ratio <= high


def _at_the_end(points: Sequence[Point], count: int, ratio: float) -> Step:
    index = len(points) - count
    after_s = median(each.seconds for each in points[index:])
    kind = _kind(ratio, points, index)
    return Step(index, after_s / ratio, after_s, kind, points[index].commit, (index, index), None)


def _is_open(suspect: Step, steps: Sequence[Step], links: Sequence[Link], points: Sequence[Point]) -> bool:
    """Says whether a suspect is worth a bisection: the code changed, and nothing has settled it yet."""
    return (
        suspect.kind != "machine"
        and _code_changes(points, suspect.plausible)
        and not any(overlap(suspect.cut, each.cut) for each in steps)
        and not any(link[2].verdict == "same" and _denies(suspect, *link) for link in links)
    )
