"""Decides which call printed which output. An output whose call is not proved gets none."""

from dataclasses import dataclass, field
from typing import get_args

from .julia_outputs import Kind, Output
from .julia_workloads import Call

KINDS: tuple[Kind, ...] = get_args(Kind)


@dataclass(frozen=True)
class Expected:
    """An output that a statement may print. Without a call, it stands for any number of them."""

    kind: Kind
    call: Call | None = None
    is_sure: bool = True  # A statement's value is shown at a prompt, but not when a script runs.
    statistic: str = "minimum"


@dataclass
class _Round:
    """Some calls, and the outputs of one kind that follow them before the next call."""

    expected: list[Expected] = field(default_factory=list)
    outputs: list[Output] = field(default_factory=list)
    may_lag: bool = False  # Earlier calls still owe outputs, which may come first.

    def owners(self) -> list[Expected]:
        """Returns the owners of the first outputs, if the numbers of calls and outputs prove them."""
        if any(each.is_sure and not each.call for each in self.expected):
            return []
        every, count = [each for each in self.expected if each.call], len(self.outputs)
        sure = [each for each in every if each.is_sure]
        come_first = len(sure) in (0, len(every)) and len(every) == len(self.expected) and not self.may_lag
        if count == len(every) or (count > len(every) and come_first):
            return every
        if count < len(every) and len({(each.call, each.statistic) for each in every}) == 1:
            return every
        return sure if count == len(sure) else []


class Pairing:
    def __init__(self) -> None:
        self._rounds = {kind: _Round() for kind in KINDS}

    def expect(self, expected: Expected) -> None:
        last = self._rounds[expected.kind]
        if last.outputs:
            may_lag = not self._settle(last) and bool(last.expected)
            self._rounds[expected.kind] = _Round(may_lag=may_lag)
        self._rounds[expected.kind].expected.append(expected)

    def awaited(self, kind: Kind) -> Expected | None:
        """Returns what the next output of this kind is expected to be, if it goes by the calls' order."""
        current = self._rounds[kind]
        at = len(current.outputs)
        return current.expected[at] if at < len(current.expected) else None

    def withdraw(self, expected: Expected) -> None:
        """Takes back the last expectation of its kind, if this is the one and nothing has answered it."""
        current = self._rounds[expected.kind]
        if len(current.outputs) < len(current.expected) and current.expected[-1] is expected:
            current.expected.pop()

    def add(self, output: Output) -> None:
        self._rounds[output.kind].outputs.append(output)

    def finish(self) -> None:
        """Says that all earlier calls have printed what they will."""
        for kind, each in self._rounds.items():
            if each.expected or each.outputs:
                self._settle(each)
                self._rounds[kind] = _Round()

    def _settle(self, finished: _Round) -> bool:
        owners = finished.owners()
        for owner, output in zip(owners, finished.outputs, strict=False):
            if not output.is_doubtful:
                output.call, output.statistic = owner.call, owner.statistic
        return bool(owners)
