"""Instructions that touch memory: loads, stores, atomics and asynchronous copies."""

from dataclasses import dataclass

import numpy as np

from .faults import Unsupported
from .memory import WINDOWS, Allocation
from .operands import F32, PRED, U8, U32, U64, elements
from .parser import Address
from .races import ATOMIC, READ, READ_ONLY, WRITE

_PREFETCH_HINTS = ("L2::64B", "L2::128B", "L2::256B")
_EVICTION_HINTS = ("L1::evict_normal", "L1::evict_first", "L1::evict_last", "L1::no_allocate")


def _space(d, *choices):
    """Takes the statement's address space from its modifiers. None means a generic address."""
    return "shared" if d.take("shared::cta") else d.take(*choices)


def _address(d, operand):
    """Returns the operand's base as a source, and a function from the base's value to 64-bit addresses."""
    if not isinstance(operand, Address):
        raise Unsupported(f"expected an address, not {operand}")
    declared = d.slots.dtype(operand.base)
    dtype = U32 if declared is not None and declared.itemsize == 4 else U64
    offset = np.array([operand.offset]).astype(dtype)
    return (operand.base, dtype), lambda base: (base + offset).astype(U64, copy=False)


def _vector(d, operand, dtype):
    """Returns the registers of a scalar or vector operand with their types, and the size of the access."""
    names = elements(operand)
    if len(names) != {None: 1, "v2": 2, "v4": 4}[d.take("v2", "v4")] or len(names) * dtype.itemsize > 16:
        raise Unsupported("unknown vector size")
    return [(name, d.holder(name, dtype)) for name in names], len(names) * dtype.itemsize


def _gather(batch, lanes, space, addresses, size, kind):
    """Loads `size` bytes for each lane, and returns them as one row per lane."""
    parts = batch.access(lanes, space, addresses, size, kind)
    rows = [allocation.load(index, size, part.threads) for allocation, _, part, index in parts]
    if len(parts) == 1:
        return rows[0].view(U8).reshape(-1, size)
    result = np.empty(lanes.count, rows[0].dtype)
    for (_, which, _, _), values in zip(parts, rows, strict=True):
        result[which] = values
    return result.view(U8).reshape(-1, size)


def _ld(d):
    space, dtype = _space(d, "global", "shared", "local", "param"), d.type()
    kind = READ_ONLY if d.take("nc") else READ
    for ignored in (("weak", "volatile"), ("ca", "cg", "cs", "lu", "cv"), _PREFETCH_HINTS, _EVICTION_HINTS):
        d.take(*ignored)
    target, address = d.expect(2)
    targets, size = _vector(d, target, dtype)
    base, locate = _address(d, address)

    def split(rows):
        columns = rows.view(dtype).T
        values = [column.astype(held) for column, (_, held) in zip(columns, targets, strict=True)]
        return values if len(values) > 1 else values[0]

    def load(batch, lanes, base):
        if space == "param" and base.size == 1:
            # Every lane gets the same value, so one lane's load makes all later arithmetic on it cheap.
            lanes = lanes.subset(slice(1))
        return split(_gather(batch, lanes, space, locate(base), size, kind))

    return d.operation(load, targets, [base], effect=True)


def _rows(lanes, values, dtype):
    rows = np.empty((lanes.count, len(values)), dtype)
    for column, value in enumerate(values):
        rows[:, column] = value
    return rows


def _st(d):
    space, dtype = _space(d, "global", "shared", "local"), d.type()
    for ignored in (("weak", "volatile"), ("wb", "cg", "cs", "wt"), _EVICTION_HINTS):
        d.take(*ignored)
    address, source = d.expect(2)
    sources, size = _vector(d, source, dtype)
    base, locate = _address(d, address)

    def store(batch, lanes, base, *values):
        rows = _rows(lanes, values, dtype)
        for allocation, which, _, index in batch.access(lanes, space, locate(base), size, WRITE):
            allocation.store(index, size, rows[which].reshape(-1))
        return ()

    return d.operation(store, [], [base, *sources], effect=True)


_UPDATES = {
    "add": np.add,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "exch": lambda old, new: new,
    "cas": lambda old, expected, new: np.where(old == expected, new, old),
    "inc": lambda old, limit: np.where(old >= limit, 0, old + 1),
    "dec": lambda old, limit: np.where((old == 0) | (old > limit), limit, old - 1),
}


def _turns(index):
    """Splits lanes into turns within which no two share an address."""
    order = np.argsort(index, kind="stable")
    turn = np.arange(index.size) - np.searchsorted(index[order], index[order])
    return np.split(order[np.argsort(turn, kind="stable")], np.cumsum(np.bincount(turn))[:-1])


def _atomic(d):
    """Decodes atom and red. Only relaxed ones are known: the race check assumes that they order nothing."""
    space, name, dtype = _space(d, "global", "shared"), d.require(*_UPDATES), d.type()
    d.take("relaxed")
    d.take("gpu", "sys")
    returns = d.opcode == "atom"
    operands = d.expect(2 + returns + (name == "cas"))
    address, first, *others = operands[returns:]
    sources, size = _vector(d, first, dtype)
    width = len(sources)
    if (dtype.kind == "f" and name != "add") or (width > 1 and dtype != F32):
        raise Unsupported(f"unknown atomic .{name} of {dtype}")
    base, locate = _address(d, address)

    def update(batch, lanes, base, *values):
        arguments = [_rows(lanes, values[i : i + width], dtype) for i in range(0, len(values), width)]
        before = np.empty((lanes.count, width), dtype)
        for allocation, which, part, index in batch.access(lanes, space, locate(base), size, ATOMIC):
            positions = np.arange(lanes.count)[which]
            for turn in _turns(index):
                old = allocation.load(index[turn], size, part.threads[turn]).view(dtype).reshape(-1, width)
                new = _UPDATES[name](old, *(each[positions[turn]] for each in arguments))
                allocation.store(index[turn], size, new.reshape(-1))
                before[positions[turn]] = old
        if not returns:
            return ()
        return list(before.T.copy()) if width > 1 else before[:, 0]

    targets = [(each, dtype) for each in elements(operands[0])] if returns else []
    return d.operation(update, targets, [base, *sources, *((each, dtype) for each in others)], effect=True)


def _cvta(d):
    d.require("u64")
    convert = np.subtract if d.take("to") else np.add
    window = np.array([WINDOWS[_space(d) or d.require(*WINDOWS)]], U64)
    return d.pure(lambda address: convert(address, window), U64, U64)


@dataclass
class Copy:
    """A cp.async in flight. Its destination counts as unwritten until the thread has waited for it."""

    allocation: Allocation
    lanes: np.ndarray
    index: np.ndarray
    rows: np.ndarray
    group: np.ndarray  # for each lane, how many groups it had committed before this copy


def _fetch(batch, lanes, addresses, size, wanted):
    """Returns the first `wanted` bytes at each address, padded with zeros to `size`."""
    rows = np.zeros((lanes.count, size), U8)
    addresses, wanted = (np.broadcast_to(each, lanes.count) for each in (addresses, wanted))
    if wanted.max() > size:
        raise Unsupported(f"copies {wanted.max()} bytes into {size}", lanes.threads[wanted.argmax()])
    if (whole := np.flatnonzero(wanted == size)).size:
        rows[whole] = _gather(batch, lanes.subset(whole), "global", addresses[whole], size, READ)
    if (partial := np.flatnonzero((wanted > 0) & (wanted < size))).size:
        allocation, _ = batch.spaces.find("global", int(addresses[partial[0]]))
        for byte in range(wanted[partial].max()):
            some = partial[wanted[partial] > byte]
            rows[some, byte] = _gather(batch, lanes.subset(some), "global", addresses[some] + byte, 1, READ)[
                :, 0
            ]
        allocation.check_alignment(addresses[partial] - allocation.base, size, lanes.threads[partial])
    return rows


def _start_copy(d):
    sizes = ("4", "8", "16") if d.require("ca", "cg") == "ca" else ("16",)
    d.require("shared", "shared::cta")
    d.require("global")
    d.take(*_PREFETCH_HINTS)
    if len(d.operands) not in (3, 4) or d.operands[2] not in sizes:
        raise Unsupported(f"expected a destination, a source and a size of {' or '.join(sizes)}")
    target, source, size, limit = (*d.operands, d.operands[2])[:4]
    size, skips = int(size), d.slots.dtype(limit) is PRED
    (target, locate_target), (source, locate_source) = _address(d, target), _address(d, source)

    def start(batch, lanes, target, source, limit):
        rows = _fetch(batch, lanes, locate_source(source), size, np.where(limit, 0, size) if skips else limit)
        for allocation, which, part, index in batch.access(
            lanes, "shared", locate_target(target), size, WRITE
        ):
            allocation.forget(index, size)
            batch.copies.append(Copy(allocation, part.index, index, rows[which], batch.commits[part.index]))
        return ()

    return d.operation(start, [], [target, source, (limit, PRED if skips else U32)], effect=True)


def _commit(batch, lanes):
    batch.commits[lanes.index] += 1
    return ()


def _wait(batch, lanes, allowed):
    """Completes these lanes' copies, except those in each lane's `allowed` newest groups."""
    due = np.zeros_like(batch.commits)
    due[lanes.index] = batch.commits[lanes.index] - int(allowed[0])
    copies, batch.copies = batch.copies, []
    for copy in copies:
        lands = copy.group < due[copy.lanes]
        if lands.any():
            size, index = copy.rows.shape[1], copy.index[lands]
            copy.allocation.store(index, size, copy.rows[lands].reshape(-1))
            batch.note(copy.allocation, batch.lanes(copy.lanes[lands]), index, size, WRITE)
        if not lands.all():
            rest = (each[~lands] for each in (copy.lanes, copy.index, copy.rows, copy.group))
            batch.copies.append(Copy(copy.allocation, *rest))
    return ()


def _wait_for_all(batch, lanes):
    _commit(batch, lanes)
    return _wait(batch, lanes, [0])


def _cp(d):
    d.require("async")
    action = d.take("commit_group", "wait_group", "wait_all")
    if action is None:
        return _start_copy(d)
    compute = {"commit_group": _commit, "wait_group": _wait, "wait_all": _wait_for_all}[action]
    sources = [(name, U32) for name in d.expect(action == "wait_group")]
    return d.operation(compute, [], sources, effect=True)


OPCODES = {"ld": _ld, "st": _st, "atom": _atomic, "red": _atomic, "cvta": _cvta, "cp": _cp}
