"""Works out which launches must wait for which, from the memory that each reads and writes."""

from collections import defaultdict
from collections.abc import Sequence

from .launch import Launch, Pointer


def dependencies(launches: Sequence[Launch]) -> list[list[int]]:
    """Returns, for each launch, the earlier launches that it must wait for. Implied waits are left out."""
    users: dict[str, list[tuple[int, Pointer]]] = defaultdict(list)
    ancestors: list[int] = []  # for each launch, a bit set of all that it waits for, directly or not
    after = []
    for index, launch in enumerate(launches):
        pointers = launch.pointers
        conflicts = {i for mine in pointers for i, theirs in users[mine.buffer] if _conflict(mine, theirs)}
        direct, covered = [], 0
        for earlier in sorted(conflicts, reverse=True):
            if not covered >> earlier & 1:
                direct.append(earlier)
                covered |= ancestors[earlier] | 1 << earlier
        after.append(direct)
        ancestors.append(covered)
        for pointer in pointers:
            users[pointer.buffer].append((index, pointer))
    return after


def repeated(after: Sequence[Sequence[int]], times: int) -> list[list[int]]:
    """Returns the dependencies for `times` runs of the same launches, each run waiting for the one before."""
    count = len(after)
    last = sorted(set(range(count)).difference(*after))
    result = []
    for run in range(times):
        previous = [(run - 1) * count + i for i in last] if run else []
        result += [[run * count + i for i in earlier] or previous for earlier in after]
    return result


def _conflict(a: Pointer, b: Pointer) -> bool:
    return (a.written or b.written) and a.channels[0] < b.channels[1] and b.channels[0] < a.channels[1]
