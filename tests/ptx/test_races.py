"""The vectorised race search against its definition, pair by pair."""

from itertools import combinations

import numpy as np
from ptx.memory import Allocation
from ptx.races import ATOMIC, READ, WRITE, Access, find_conflict

BLOCK_LANES = 64


def conflicting(a, b):
    (s,), (t,) = a.threads, b.threads
    overlap = a.index * a.size < (b.index + 1) * b.size and b.index * b.size < (a.index + 1) * a.size
    ordered = (
        s == t
        or (s // BLOCK_LANES == t // BLOCK_LANES and a.barriers != b.barriers)
        or (s // 32 == t // 32 and a.warp_barriers != b.warp_barriers)
    )
    return overlap and not ordered and {a.kind, b.kind} not in ({READ}, {ATOMIC})


def test_it_finds_a_conflict_exactly_when_there_is_one():
    random, allocation = np.random.default_rng(0), Allocation("x", "global", 0, 32, 256)

    def access():
        kind, size = random.choice([READ, READ, WRITE, ATOMIC]), int(random.choice([1, 4, 4, 16]))
        index, thread = random.integers(32 // size, size=1), random.choice([0, 0, 1, 2, 32, 64], size=1)
        return Access(int(kind), size, index, thread, random.integers(2), random.integers(2), None)

    verdicts = []
    for _ in range(2000):
        accesses = [access() for _ in range(5)]
        found = find_conflict(allocation, accesses, BLOCK_LANES)
        verdicts.append(any(conflicting(*pair) for pair in combinations(accesses, 2)))
        assert (found is not None) == verdicts[-1], accesses
        assert found is None or conflicting(found.first, found.second)
    assert 0.2 < np.mean(verdicts) < 0.8
