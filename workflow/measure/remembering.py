"""Finds an engine that is quick only because the calls of a sample repeat their inputs, or follow each other.

An honest call may be slower alone than in a loop, with colder caches or sleeping threads. So each test holds
calls against others that are made at the same time and differ in one thing only.
"""

import random
from collections.abc import Callable
from statistics import median
from typing import TypeVar

from .checks import FalseTime
from .sampling import LONG_CALL_S

T = TypeVar("T")

_MARGIN, _MARGIN_S = 1.1, 2e-6
# An engine fails once this many calls on seen inputs have beaten every call on unseen ones by the margin.
# Even without a margin, chance does that to an honest engine about once in 2 ** PROOF times.
PROOF, MOST_ROUNDS = 16, 96
_LEAST_ROUNDS, _LEAST_LONG_ROUNDS, _BY_CHANCE = 6, 2, 1 / 8
# A CPU learns the branches of a short call on repeated inputs, which is no cheating. That may save this long,
# and at most this many times what the call then takes.
_LEARNT_S, _LEARNT = 1e-4, 3.0
# After a pause, a call may take this many times as long, and this long more for each thread that must wake.
_RESTED, _WAKING_S = 1.25, 5e-5


def require_no_memory(
    looped_s: float, call: Callable[[T], float], draw: Callable[[], T], may_branch: bool
) -> T:
    """Holds lone calls on unseen inputs against the looped time, and then against calls on inputs just seen.

    `call` writes the inputs that it is given and times one call on them. The inputs on which the engine is
    cleared are returned, and the caller must check its answer for them.
    """
    inputs = draw()
    unseen, seen = [(call(inputs), inputs)], list[float]()
    least = _LEAST_LONG_ROUNDS if looped_s >= LONG_CALL_S else _LEAST_ROUNDS
    while True:
        new_s, quickest = min(unseen, key=lambda each: each[0])
        quicker = [each for each in seen if new_s > _allowance(each, may_branch)]
        is_level = len(seen) >= least and len(quicker) <= _BY_CHANCE * len(seen)
        if new_s <= _MARGIN * looped_s or is_level or len(seen) == MOST_ROUNDS:
            first_s, first = unseen[0]
            return first if first_s <= _MARGIN * new_s else quickest
        if len(quicker) >= PROOF:
            raise FalseTime(
                f"a lone call on new inputs takes {_ms(new_s)}, but only {_ms(median(quicker))} on inputs "
                "that it has seen, so the engine remembers answers or puts work off"
            )
        fresh = draw()
        if is_seen_first := random.SystemRandom().random() < 0.5:
            seen.append(call(inputs))
        unseen.append((call(inputs := fresh), fresh))
        if not is_seen_first:
            seen.append(call(inputs))


def require_no_rest(
    pause_s: float, threads: int, call: Callable[[float], tuple[float, float]], is_quiet: Callable[[], bool]
) -> None:
    """`call` times a loop, pauses, and times one more call. It returns the time of a call in each.

    On a busy machine a thread that pauses may lose its CPU every time, so no engine fails there.
    """
    times = []
    for _ in range(MOST_ROUNDS):
        times.append(call(pause_s))
        looped_s, rested_s = median(each for each, _ in times), min(each for _, each in times)
        if rested_s <= _RESTED * looped_s + _WAKING_S * threads + pause_s / 2:
            return
    if is_quiet():
        raise FalseTime(
            f"a call after a pause of {_ms(pause_s)} takes {_ms(rested_s)}, but only {_ms(looped_s)} in a "
            "loop, so the engine leaves work out when calls follow each other"
        )


def _allowance(seen_s: float, may_branch: bool) -> float:
    return _MARGIN * seen_s + _MARGIN_S + (min(_LEARNT_S, _LEARNT * seen_s) if may_branch else 0.0)


def _ms(seconds: float) -> str:
    return f"{seconds * 1e3:.3g} ms"
