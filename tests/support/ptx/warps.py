"""Instructions that the threads of a warp execute together."""

import numpy as np

from .faults import Divergence, Unsupported
from .operands import PRED, S64, U32, elements


def _ballot(batch, index):
    """Returns a word for each warp, in which the bits of these lanes are set."""
    flags = np.zeros(batch.width, bool)
    flags[index] = True
    return np.packbits(flags, bitorder="little").view(U32)


def _present_members(batch, lanes, members):
    """Checks that all member lanes have arrived or exited, and returns each lane's mask of those present."""
    warp = lanes.index >> 5
    if (outsiders := np.flatnonzero(members >> (lanes.index & 31) & 1 == 0)).size:
        raise Divergence("the thread is not in its own member mask", lanes.threads[outsiders[0]])
    present = _ballot(batch, lanes.index)[warp] & members
    missing = _ballot(batch, batch.alive)[warp] & members & ~present
    if missing.any():
        first = np.flatnonzero(missing)[0]
        raise Divergence(
            f"lanes {missing[first]:#010x} of the member mask never arrive", lanes.threads[first]
        )
    return present


def _shfl(d):
    d.require("sync")
    d.require("b32")
    mode = d.require("up", "down", "bfly", "idx")
    target, *sources = d.expect(5)
    targets = list(zip(elements(target), (U32, PRED), strict=False))

    def shuffle(batch, lanes, value, b, c, members):
        present = _present_members(batch, lanes, members)
        lane, b, c = lanes.index & 31, b.astype(S64) & 31, c.astype(S64)
        segment = c >> 8 & 31
        bound = lane & segment | c & 31 & ~segment
        source = {"up": lane - b, "down": lane + b, "bfly": lane ^ b, "idx": lane & segment | b & ~segment}[
            mode
        ]
        valid = source >= bound if mode == "up" else source <= bound
        source = np.where(valid, source, lane)
        if (absent := np.flatnonzero(present >> source & 1 == 0)).size:
            raise Divergence(f"reads lane {source[absent[0]]}, which takes no part", lanes.threads[absent[0]])
        values = np.empty(batch.width, U32)
        values[lanes.index] = value
        result = values[lanes.index - lane + source]
        return (result, valid) if len(targets) == 2 else result

    return d.operation(shuffle, targets, [(name, U32) for name in sources], effect=True, collective=True)


def _vote(d):
    d.require("sync")
    mode = d.require("all", "any", "uni", "ballot")
    d.require("b32" if mode == "ballot" else "pred")
    target, flag, members = d.expect(3)
    negated = flag.startswith("!")

    def vote(batch, lanes, flag, members):
        present = _present_members(batch, lanes, members)
        ayes = _ballot(batch, lanes.index[np.broadcast_to(flag ^ negated, lanes.count)])
        ayes = ayes[lanes.index >> 5] & present
        everyone, nobody = ayes == present, ayes == 0
        return {"ballot": ayes, "all": everyone, "any": ~nobody, "uni": everyone | nobody}[mode]

    targets, sources = (
        [(target, U32 if mode == "ballot" else PRED)],
        [(flag.lstrip("!"), PRED), (members, U32)],
    )
    return d.operation(vote, targets, sources, effect=True, collective=True)


def _synchronise(batch, lanes, members):
    if (_present_members(batch, lanes, members) != _ballot(batch, batch.alive)[lanes.index >> 5]).any():
        raise Unsupported("a barrier for part of a warp", lanes.threads[0])
    batch.pass_warp_barrier(lanes)
    return ()


def _warp_barrier(d):
    d.require("warp")
    d.require("sync")
    return d.operation(_synchronise, [], [(d.expect(1)[0], U32)], effect=True, collective=True)


OPCODES = {"shfl": _shfl, "vote": _vote, "bar": _warp_barrier}
