"""What planning needs to know, and how it picks among several ways to do one thing."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace

from ..launch import Device, Launch, Pointer

Candidates = Mapping[str, Callable[[], list[Launch]]]  # by name, the most promising first
#: Given a description of the task that leaves out where its data lives, names one of the candidates.
Choose = Callable[[str, Candidates], str]

# Launches on scratch this large fill the GPU alone, so they lose little by taking turns on one buffer.
SHARED_SCRATCH_WORDS = 2**24


def first(task: str, candidates: Candidates) -> str:
    return next(iter(candidates))


@dataclass(frozen=True)
class Planner:
    device: Device
    choose: Choose = first
    frugal: bool = False  # leave out the algorithms that buy speed with much memory
    scope: str = ""

    def within(self, name: str) -> "Planner":
        return replace(self, scope=f"{self.scope}/{name}")

    def untuned(self) -> "Planner":
        return replace(self, choose=first)

    def pick(self, task: str, candidates: Candidates) -> str:
        return self.choose(task, candidates) if len(candidates) > 1 else first(task, candidates)

    def best(self, task: str, candidates: Candidates) -> list[Launch]:
        name = self.pick(task, candidates)
        return noted(name, candidates[name]())

    def kept(self, role: str, words: int) -> Pointer:
        """A buffer of this scope's own."""
        return Pointer(f"{self.scope}/{role}", words)

    def scratch(self, role: str, words: int) -> Pointer:
        """A buffer that the next few launches fill and use up."""
        return Pointer(f"scratch/{role}", words) if words >= SHARED_SCRATCH_WORDS else self.kept(role, words)


def noted(choice: str, launches: list[Launch]) -> list[Launch]:
    head, *rest = launches
    return [replace(head, choice=f"{choice} {head.choice}".strip()), *rest]


def shortlist(
    estimates: Iterable[tuple[float, str, Callable[[], list[Launch]]]], most: int, slack: float
) -> Candidates:
    """The few whose estimated cost is within `slack` times the least, cheapest first."""
    ranked = sorted(estimates, key=lambda each: each[0])
    close = {name: launches for cost, name, launches in ranked if cost <= slack * ranked[0][0]}
    return dict(list(close.items())[:most])
