"""The logic of a bisection, on plain numbers: which commit to try, and what its ratio says.

Ratios here are above 1 in the direction that is sought. docs/bisect.md gives the reasons for each rule.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from math import sqrt
from typing import Literal

from .verdict import Judgement

Side = Literal["good", "bad"]
Classify = Callable[[Judgement], Side | None]
IsClear = Callable[[Judgement], bool]
# Measures a commit against a base until `IsClear` holds or the time is up. None means that it does not run.
Measure = Callable[[str, str, IsClear], Judgement | None]


@dataclass(frozen=True)
class Finding:
    """There is one candidate if the commit was found. There are several if untestable commits hide it."""

    candidates: tuple[str, ...]
    against_good: Judgement | None = None
    against_parent: Judgement | None = None
    is_confirmed: bool = False


def side_of(judgement: Judgement, whole: float) -> Side | None:
    """Says whether a commit has the `whole` change or none. It must be near one and exclude the other."""
    if not (judgement.ratio and judgement.interval):
        return None
    low, high = judgement.interval
    if judgement.ratio >= sqrt(whole):
        return "bad" if low > 1 else None
    return "good" if high < whole else None


class Graph:
    """The commits after the good one, with each set of them as the bits of an integer."""

    def __init__(self, parents: Mapping[str, Sequence[str]]) -> None:
        self.parents = parents
        self._bit = {commit: 1 << number for number, commit in enumerate(parents)}
        self.up_to: dict[str, int] = {}  # each commit with its ancestors
        for commit, own in parents.items():
            self.up_to[commit] = self._bit[commit]
            for parent in own:
                self.up_to[commit] |= self.up_to.get(parent, 0)

    def members(self, commits: int) -> Iterator[str]:
        return (commit for commit, bit in self._bit.items() if commits & bit)

    def by_yield(self, commits: int) -> list[str]:
        """Sorts the commits by how evenly a verdict on each would split them."""
        count = commits.bit_count()
        return sorted(
            self.members(commits), key=lambda each: abs(2 * (self.up_to[each] & commits).bit_count() - count)
        )


def find(graph: Graph, good: str, bad: str, change: Judgement, threshold: float, measure: Measure) -> Finding:
    """Finds the commit that brought most of `change`, which is that of `bad` against `good`."""
    known: dict[str, Judgement | None] = {bad: change}
    cleared = 0  # the commits up to one that undid a passing slowdown

    def narrow(left: int, classify: Classify) -> tuple[str, tuple[str, ...]]:
        """Halves the commits `left`. Returns the first known to be like `bad`, and all that may be."""
        first, passed_over = bad, set[str]()
        while untried := [each for each in graph.by_yield(left) if each != first and each not in passed_over]:
            if (commit := untried[0]) not in known:
                known[commit] = measure(good, commit, lambda each: classify(each) is not None)
            side = classify(judgement) if (judgement := known[commit]) else None
            if side == "bad":
                first, left = commit, left & graph.up_to[commit]
            elif side == "good":
                left &= ~graph.up_to[commit]
            else:
                passed_over.add(commit)
        return first, tuple(graph.members(left))

    while True:
        whole = _ratio(known[bad])
        first, candidates = narrow(graph.up_to[bad] & ~cleared, partial(side_of, whole=whole))
        if _overshoots(
            known[first], known[bad]
        ):  # Some of it was undone later. If all was, it is not to blame.
            has_fallen = partial(_has_fallen, peak=_ratio(known[first]), whole=whole)
            fall, _ = narrow(graph.up_to[bad] & ~graph.up_to[first], has_fallen)
            if (after := known[fall]) and side_of(after, whole) == "good":
                cleared |= graph.up_to[fall] | graph.up_to[first]
                continue
        if len(candidates) > 1:
            return Finding(candidates, known[first])
        parent = next(each for each in graph.parents[first] if each == good or each in graph.up_to)
        least = 1 + min(threshold, whole - 1) / 2
        is_clear = partial(_is_decided, least=least)
        own = known[first] if parent == good else measure(parent, first, is_clear)
        if own and own.interval and own.interval[0] > 1 and _ratio(own) >= least:
            return Finding(candidates, known[first], own, is_confirmed=True)
        # If the change came in parts, noise may have chosen among equal commits. So seek the first part.
        earlier = known.get(parent)
        if not (earlier and earlier.interval and earlier.interval[0] > 1 and _ratio(earlier) >= least):
            return Finding(candidates, known[first], own)
        bad, cleared = parent, 0


def _overshoots(commit: Judgement | None, end: Judgement | None) -> bool:
    assert commit and commit.interval and end and end.interval
    return commit.interval[0] > _ratio(end) and _ratio(commit) > end.interval[1]


def _has_fallen(judgement: Judgement, peak: float, whole: float) -> Side | None:
    """Calls a commit bad if it has come down from the `peak`. Its side of `whole` must be clear as well."""
    if not side_of(judgement, whole):
        return None
    return "bad" if _ratio(judgement) < sqrt(peak * whole) else "good"


def _is_decided(judgement: Judgement, least: float) -> bool:
    low, high = judgement.interval or (0, float("inf"))
    return (low > 1 and _ratio(judgement) >= least) or high < least


def _ratio(judgement: Judgement | None) -> float:
    assert judgement and judgement.ratio
    return judgement.ratio
