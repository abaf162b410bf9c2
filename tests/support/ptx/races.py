"""Finds data races in a log of which threads accessed which bytes.

Two accesses to a byte conflict unless both read or both are atomic. They are ordered if they come from one
thread, from one block with a barrier between them, or from one warp with a warp barrier between them. The
verdict does not depend on the order in which the interpreter happened to run the threads.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from .parser import Statement

# READ_ONLY is ld.global.nc, which reads through a cache that writes do not update.
READ, WRITE, ATOMIC, READ_ONLY = range(4)
VERBS = ("reads", "writes", "atomically updates", "reads through the read-only cache")


class Access(NamedTuple):
    kind: int
    size: int
    index: np.ndarray  # in units of `size`
    threads: np.ndarray
    barriers: int  # how many barriers the block had passed
    warp_barriers: np.ndarray | int
    statement: Statement


class Conflict(NamedTuple):
    byte: int
    first: Access
    first_thread: int
    second: Access
    second_thread: int


def find_conflict(allocation, accesses, block_lanes):
    """Returns a pair of conflicting, unordered accesses to this allocation, or None."""
    kinds = {access.kind for access in accesses}
    if kinds <= {READ, READ_ONLY} or kinds == {ATOMIC}:
        return None
    grain = min(access.size for access in accesses)
    contested = _contested_cells(allocation, accesses, grain)
    if contested is None:
        return None
    columns = zip(*(_rows(*each, grain, contested) for each in enumerate(accesses)), strict=True)
    cell, thread, kind, barriers, warp_barriers, number = map(np.concatenate, columns)
    block, warp = thread // block_lanes, thread // 32
    # Rows of the log with equal keys are concurrent if their actors (blocks, warps or threads) differ. A
    # read-only load can miss an earlier write even across a barrier, so it is checked separately.
    for keys, actor in (
        ((cell,), block),
        ((cell, block, barriers), warp),
        ((cell, warp, barriers, warp_barriers), thread),
    ):
        if rows := _clash(keys, actor, kind):
            break
    else:
        rows = _stale_read(cell, kind, number)
    if not rows:
        return None
    a, b = sorted(rows, key=number.__getitem__)
    byte = int(cell[a]) * grain % allocation.stride
    return Conflict(byte, accesses[number[a]], thread[a], accesses[number[b]], thread[b])


def _contested_cells(allocation, accesses, grain):
    """Returns a mask of the written cells that a second thread may touch, or None if there are none."""
    groups = defaultdict(list)
    for access in accesses:
        groups[access.kind, access.size // grain].append(access)
    merged = [
        (
            kind,
            width,
            np.concatenate([a.index for a in group]),
            np.concatenate([a.threads for a in group]) + 1,
        )
        for (kind, width), group in groups.items()
    ]
    owner = np.zeros(allocation.data.size // grain, np.int64)
    for kind, width, index, users in merged:
        if kind in (WRITE, ATOMIC):
            owner.reshape(-1, width)[index] = users[:, None]
    contested = None
    for kind, width, index, users in merged:
        owners = owner.reshape(-1, width).take(index, axis=0)
        if not owners.any():
            continue
        rows, columns = np.nonzero(
            owners if kind == READ_ONLY else (owners != users[:, None]) & (owners != 0)
        )
        if rows.size:
            contested = np.zeros(owner.size, bool) if contested is None else contested
            contested[index[rows] * width + columns] = True
    return contested


def _rows(number, access, grain, contested):
    width = access.size // grain
    cells = access.index[:, None] * width + np.arange(width)
    lanes, columns = np.nonzero(contested[cells])
    facts = (access.threads, access.kind, access.barriers, access.warp_barriers, number)
    return cells[lanes, columns], *(np.broadcast_to(fact, access.index.shape)[lanes] for fact in facts)


def _clash(keys, actor, kind):
    """Returns two conflicting rows that have equal keys and different actors, or None."""
    order = np.lexsort(keys)
    changes = np.any([np.diff(key[order]) != 0 for key in keys], axis=0)
    starts = np.concatenate([[0], np.flatnonzero(changes) + 1])
    actor, kind = actor[order], np.where(kind == READ_ONLY, READ, kind)[order]
    several = np.minimum.reduceat(actor, starts) != np.maximum.reduceat(actor, starts)
    kinds = np.bitwise_or.reduceat(1 << kind, starts)
    clashing = np.flatnonzero(several & (kinds != 1 << READ) & (kinds != 1 << ATOMIC))
    if not clashing.size:
        return None
    group = np.arange(*np.append(starts, order.size)[clashing[0] : clashing[0] + 2])
    for a in group[kind[group] != READ]:
        rivals = group[(actor[group] != actor[a]) & ((kind[group] != kind[a]) | (kind[a] == WRITE))]
        if rivals.size:
            return order[a], order[rivals[0]]
    raise AssertionError("a clashing group has a clashing pair")


def _stale_read(cell, kind, number):
    """Returns the rows of a write and of a later read-only load of the same cell, or None."""
    writes = np.flatnonzero((kind == WRITE) | (kind == ATOMIC))
    loads = np.flatnonzero(kind == READ_ONLY)
    first_write = np.full(cell.max() + 1, np.inf)
    np.minimum.at(first_write, cell[writes], number[writes])
    stale = loads[first_write[cell[loads]] < number[loads]]
    return (writes[cell[writes] == cell[stale[0]]][0], stale[0]) if stale.size else None


class Footprint:
    """The bytes of global memory that a launch or a fill touched, and how."""

    def __init__(self, log=None):
        self._kinds = {}  # for each byte of each allocation, a bit for each kind of access
        for allocation, accesses in (log or {}).items():
            for access in accesses:
                units = self._bytes(allocation).reshape(-1, access.size)
                units[access.index] |= 1 << (READ if access.kind == READ_ONLY else access.kind)

    def _bytes(self, allocation):
        if allocation not in self._kinds:
            self._kinds[allocation] = np.zeros(allocation.data.size, np.uint8)
        return self._kinds[allocation]

    def add(self, allocation, span, kind):
        self._bytes(allocation)[span] |= 1 << kind

    def conflict(self, other):
        """Returns an allocation and a byte that the two could not safely touch at once, or None."""
        for allocation in self._kinds.keys() & other._kinds.keys():
            mine, theirs = self._kinds[allocation], other._kinds[allocation]
            both = mine | theirs
            clash = (mine != 0) & (theirs != 0) & (both != 1 << READ) & (both != 1 << ATOMIC)
            if clash.any():
                return allocation, int(clash.argmax())
        return None
