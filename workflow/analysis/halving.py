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
    while True:
        whole = _ratio(known[bad])
        first, candidates = _narrow(graph, good, bad, known, measure)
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
        bad = parent


def _narrow(
    graph: Graph, good: str, bad: str, known: dict[str, Judgement | None], measure: Measure
) -> tuple[str, tuple[str, ...]]:
    """Halves the commits up to `bad`. Returns the first that is known to be bad, and all that may be."""
    whole, left, passed_over = _ratio(known[bad]), graph.up_to[bad], set[str]()
    while commit := next(
        (each for each in graph.by_yield(left) if each != bad and each not in passed_over), None
    ):
        if commit not in known:
            known[commit] = measure(good, commit, lambda each: side_of(each, whole) is not None)
        side = side_of(judgement, whole) if (judgement := known[commit]) else None
        if side == "bad":
            bad, left = commit, left & graph.up_to[commit]
        elif side == "good":
            left &= ~graph.up_to[commit]
        else:
            passed_over.add(commit)
    return bad, tuple(graph.members(left))


def _is_decided(judgement: Judgement, least: float) -> bool:
    low, high = judgement.interval or (0, float("inf"))
    return (low > 1 and _ratio(judgement) >= least) or high < least


def _ratio(judgement: Judgement | None) -> float:
    assert judgement and judgement.ratio
    return judgement.ratio
