"""The context that every planning function gets, and how it picks among several ways to do one task."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace

from ..launch import Device, Launch, Pointer

# Maps each candidate's name to a function that plans it. The most promising candidate comes first.
Candidates = Mapping[str, Callable[[], list[Launch]]]
#: Returns the name of one candidate. Its first argument describes the task without naming any buffer, so that
#: equal tasks can share a choice.
Choose = Callable[[str, Candidates], str]

# Scratch buffers of at least this size are shared between layers, which makes their launches take turns. That
# costs little, since a launch on so much data fills the GPU alone.
SHARED_SCRATCH_WORDS = 2**24


def first(task: str, candidates: Candidates) -> str:
    """A `Choose` function that takes the most promising candidate without a trial."""
    return next(iter(candidates))


@dataclass(frozen=True)
class Planner:
    device: Device
    choose: Choose = first
    frugal: bool = False  # if true, leave out the algorithms that need much extra memory
    scope: str = ""  # a prefix that makes the names of this planner's buffers unique

    def within(self, name: str) -> "Planner":
        return replace(self, scope=f"{self.scope}/{name}")

    def untuned(self) -> "Planner":
        return replace(self, choose=first)

    def pick(self, task: str, candidates: Candidates) -> str:
        """Returns the name of the chosen candidate."""
        return self.choose(task, candidates) if len(candidates) > 1 else first(task, candidates)

    def best(self, task: str, candidates: Candidates) -> list[Launch]:
        """Returns the launches of the chosen candidate, labelled with its name."""
        name = self.pick(task, candidates)
        return noted(name, candidates[name]())

    def kept(self, role: str, words: int) -> Pointer:
        """Returns a buffer that belongs to this scope alone, so that its contents last."""
        return Pointer(f"{self.scope}/{role}", words)

    def scratch(self, role: str, words: int) -> Pointer:
        """Returns a temporary buffer for the next few launches. Other scopes may reuse a large one."""
        return Pointer(f"scratch/{role}", words) if words >= SHARED_SCRATCH_WORDS else self.kept(role, words)


def noted(choice: str, launches: list[Launch]) -> list[Launch]:
    """Returns the launches, with `choice` added to the label of the first."""
    head, *rest = launches
    return [replace(head, choice=f"{choice} {head.choice}".strip()), *rest]


def shortlist(
    estimates: Iterable[tuple[float, str, Callable[[], list[Launch]]]], most: int, slack: float
) -> Candidates:
    """Returns up to `most` candidates, cheapest first, whose cost is at most `slack` times the lowest."""
    ranked = sorted(estimates, key=lambda each: each[0])
    close = {name: launches for cost, name, launches in ranked if cost <= slack * ranked[0][0]}
    return dict(list(close.items())[:most])
