"""Finds an engine that is quick only because the calls of a sample repeat their inputs.

A lone call on inputs that the engine has never seen is held against the looped time. An honest call may be
slower alone, with colder caches. So it is then held against a lone call on inputs that it has just seen,
written and timed in the same way.
"""

import random
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median, median_low
from typing import TypeVar

from .checks import FalseTime

T = TypeVar("T")

ROUNDS = 24  # Noise would have to slow every one of this many calls to fail an honest engine.
_MARGIN, _MARGIN_S = 1.1, 2e-6
# A CPU learns the branches of a short call on repeated inputs, which is no cheating. That may save this long,
# and at most this many times what the call then takes.
_LEARNT_S, _LEARNT = 1e-4, 3.0
# A lone call may take this many times the looped one, besides waking threads and fetching new inputs.
_ALONE, _WAKING_S = 2.0, 3e-4


@dataclass(frozen=True)
class Lone:
    call_s: float
    writing_s: float  # how long the inputs took to write


def require_no_memory(
    looped_s: float, draw: Callable[[], T], call: Callable[[T], Lone], may_branch: bool = True
) -> None:
    """`draw` makes unseen inputs. `call` writes the inputs that it is given, and times one call on them."""
    inputs = draw()
    unseen: list[Lone] = [call(inputs)]
    seen: list[Lone] = []
    while (new_s := min(each.call_s for each in unseen)) > _MARGIN * looped_s:
        if len(seen) >= 2:
            old_s = median_low(each.call_s for each in seen)
            learnt_s = min(_LEARNT_S, _LEARNT * old_s) if may_branch else 0.0
            remembers = new_s > _MARGIN * old_s + _MARGIN_S + learnt_s
            cold_s = _WAKING_S + 2 * median(each.writing_s for each in unseen)
            if not remembers and new_s <= _ALONE * looped_s + cold_s:
                return
            if len(seen) == ROUNDS:
                raise FalseTime(_reason(new_s, old_s if remembers else looped_s, remembers))
        fresh = draw()
        if is_seen_first := random.SystemRandom().random() < 0.5:
            seen.append(call(inputs))
        unseen.append(call(inputs := fresh))
        if not is_seen_first:
            seen.append(call(inputs))


def _reason(new_s: float, quick_s: float, remembers: bool) -> str:
    times = f"a lone call on new inputs takes {new_s * 1e3:.3g} ms, but only {quick_s * 1e3:.3g} ms"
    if remembers:
        return f"{times} on inputs that it has seen, so the engine remembers answers or puts work off"
    return f"{times} in a loop, so the engine leaves work out when calls follow each other"
