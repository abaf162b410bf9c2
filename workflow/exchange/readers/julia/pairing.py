"""Decides which call printed which output. An output whose call is not proved gets none."""

from dataclasses import dataclass, field
from typing import get_args

from .outputs import Kind, Output
from .workloads import Call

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
    commented: int = 0  # how many of the outputs stand in comments
    last_block: int = 0  # the first call in the same block of a document as the outputs
    is_after_fence: bool = False
    is_cut_short: bool = False  # An error came before the calls had all run.
    is_refuted: bool = False  # Julia's answer shows that the call had other data than it seemed to.
    has_captions: bool = False  # Someone has arranged the outputs, perhaps in another order.

    def owners(self) -> list[Expected]:
        """Returns the owners of the first outputs, if the numbers of calls and outputs prove them."""
        return self._owners_among(self.expected) or self._owners_among(self.expected[self.last_block :])

    def _owners_among(self, expected: list[Expected]) -> list[Expected]:
        every, count = [each for each in expected if each.call], len(self.outputs)
        sure = [each for each in every if each.is_sure]
        if not every or any(each.is_sure and not each.call for each in expected):
            return []
        if count <= len(every) and len({(each.call, each.statistic) for each in every}) == 1:
            return every
        if self.has_captions:
            return []
        # The outputs of a second run may follow. They are left without a call, as they may be anything.
        may_repeat = len(sure) in (0, len(every)) and len(every) == len(expected)
        may_repeat &= not self.may_lag or self.commented >= len(every)
        if count == len(every) or (may_repeat and count % len(every) == 0):
            return every
        # A script that displays each of its trials was written for a run that shows no other values.
        displayed = {each.call for each in sure}
        is_script = all(each.call in displayed or each.kind == "btime" for each in every)
        return sure if count == len(sure) and is_script and not self.is_cut_short else []


class Pairing:
    def __init__(self) -> None:
        self._rounds = {kind: _Round() for kind in KINDS}

    def expect(self, expected: Expected) -> None:
        last = self._rounds[expected.kind]
        if last.outputs:
            # A script whose outputs are in comments may still be followed by the outputs of a run.
            is_owed = not self._settle(last) or last.commented == len(last.outputs)
            may_lag = is_owed and (bool(last.expected) or last.may_lag)
            self._rounds[expected.kind] = _Round(may_lag=may_lag)
        current = self._rounds[expected.kind]
        if current.is_after_fence:
            current.last_block, current.is_after_fence = len(current.expected), False
        current.expected.append(expected)

    def pass_fence(self) -> None:
        """Says that a block of code in a document starts or ends here."""
        for each in self._rounds.values():
            each.is_after_fence = True

    def awaited(self, kind: Kind) -> Expected | None:
        """Returns what the next output of this kind is expected to be, if it goes by the calls' order."""
        current = self._rounds[kind]
        at = len(current.outputs)
        return current.expected[at] if at < len(current.expected) else None

    def calls(self, kind: Kind) -> int:
        """Counts the calls that the next output of this kind may be of."""
        return len(self._rounds[kind].expected)

    def doubt(self, kind: Kind) -> None:
        """Leaves the outputs since the last call of this kind without a call."""
        self._rounds[kind].is_refuted = True

    def withdraw(self, expected: Expected) -> None:
        """Takes back the last expectation of its kind, if this is the one and nothing has answered it."""
        current = self._rounds[expected.kind]
        if len(current.outputs) < len(current.expected) and current.expected[-1] is expected:
            current.expected.pop()

    def add(self, output: Output, is_comment: bool, has_caption: bool) -> None:
        current = self._rounds[output.kind]
        if not current.outputs:
            current.last_block *= not current.is_after_fence
        # One caption may head a script's whole output.
        current.has_captions |= has_caption and bool(current.outputs) and len(current.expected) > 1
        current.commented += is_comment
        current.outputs.append(output)

    def finish(self, by_error: bool = False) -> None:
        """Says that all earlier calls have printed what they will."""
        for kind, each in self._rounds.items():
            if each.expected or each.outputs:
                each.is_cut_short = by_error
                self._settle(each)
                self._rounds[kind] = _Round()

    def _settle(self, finished: _Round) -> bool:
        owners = finished.owners()
        for owner, output in zip(owners, finished.outputs, strict=False):
            if not (output.is_doubtful or finished.is_refuted):
                output.call, output.statistic = owner.call, owner.statistic
        return bool(owners)
