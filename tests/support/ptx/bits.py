"""Instructions that move and rearrange bits."""

from functools import reduce

import numpy as np

from .operands import S32, TYPES, U32, U64, unsigned


def _mov(d):
    dtype = d.type("buif")
    target, source = d.expect(2)
    parts = target if isinstance(target, tuple) else source
    if not isinstance(parts, tuple):
        return d.pure(lambda x: x, dtype, dtype)
    bits = 8 * dtype.itemsize // len(parts)
    whole, part = unsigned(dtype), TYPES[f"u{bits}"]
    pieces = [(name, part) for name in parts]

    def unpack(x):
        return [(x >> bits * i).astype(part) for i in range(len(parts))]

    def pack(*values):
        return reduce(np.bitwise_or, (x.astype(whole) << bits * i for i, x in enumerate(values)))

    if parts is target:
        return d.operation(unpack, pieces, [(source, whole)])
    return d.operation(pack, [(target, whole)], pieces)


def _logic(d):
    dtype = d.type("bu")
    if d.opcode == "not":
        return d.pure(np.invert, dtype, dtype)
    compute = {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}[d.opcode]
    return d.pure(compute, dtype, dtype, dtype)


def _shift(d):
    """Decodes shl and shr. NumPy, like PTX, shifts everything out if the amount is the width or more."""
    dtype, shift = d.type("ui"), np.left_shift if d.opcode == "shl" else np.right_shift
    return d.pure(lambda x, amount: shift(x, np.minimum(amount, 64).astype(dtype)), dtype, dtype, U32)


def _joined(low, high):
    return high.astype(U64) << 32 | low


def _shf(d):
    d.require("b32")
    left, clamp = d.require("l", "r") == "l", d.require("clamp", "wrap") == "clamp"

    def compute(low, high, amount):
        amount = np.minimum(amount, 32) if clamp else amount & 31
        return (_joined(low, high) >> (32 - amount if left else amount)).astype(U32)

    return d.pure(compute, U32, U32, U32, U32)


def _field(dtype, start, length):
    """Returns the start of a bit field, and a mask with a one for each of its bits inside the word."""
    start, length = (start & 0xFF).astype(dtype), (length & 0xFF).astype(dtype)
    ones = ~np.zeros(1, dtype)
    return start, ~(ones << length) & (ones >> start)


def _bfe(d):
    dtype = d.type("ui")
    word, top = unsigned(dtype), 8 * dtype.itemsize - 1

    def compute(x, start, length):
        start, ones = _field(word, start, length)
        field = x >> start & ones
        if dtype.kind == "u":
            return field
        length = length & 0xFF
        negative = (length > 0) & (x >> np.minimum(start + length - 1, top) & 1 == 1)
        return np.where(negative, field | ~ones, field)

    return d.pure(compute, word, word, U32, U32)


def _bfi(d):
    dtype = d.type("u")

    def compute(field, x, start, length):
        start, ones = _field(dtype, start, length)
        return x & ~(ones << start) | (field & ones) << start

    return d.pure(compute, dtype, dtype, dtype, U32, U32)


def _lop3(d):
    d.require("b32")

    def compute(a, b, c, table):
        rows = [row for row in range(8) if int(table[0]) >> row & 1]
        terms = ((a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c) for row in rows)
        return reduce(np.bitwise_or, terms, np.zeros(1, U32))

    return d.pure(compute, U32, U32, U32, U32, U32)


def _prmt(d):
    d.require("b32")

    def compute(a, b, selectors):
        pool, result = _joined(a, b), np.zeros(1, U32)
        for i in range(4):
            selector = selectors >> 4 * i
            byte = (pool >> 8 * (selector & 7)).astype(U32) & 0xFF
            result = result | np.where(selector & 8, (byte >> 7) * 0xFF, byte) << 8 * i
        return result

    return d.pure(compute, U32, U32, U32, U32)


def _bit_length(x):
    for step in (1, 2, 4, 8, 16, 32):
        x = x | x >> step
    return np.bitwise_count(x).astype(S32)


def _count(d):
    dtype = d.type("u")
    compute = {
        "popc": lambda x: np.bitwise_count(x).astype(S32),
        "clz": lambda x: 8 * dtype.itemsize - _bit_length(x),
        "bfind": lambda x: _bit_length(x) - 1,
    }[d.opcode]
    return d.pure(compute, S32, dtype)


OPCODES = {
    "mov": _mov,
    "shf": _shf,
    "bfe": _bfe,
    "bfi": _bfi,
    "lop3": _lop3,
    "prmt": _prmt,
    **dict.fromkeys(("and", "or", "xor", "not"), _logic),
    **dict.fromkeys(("shl", "shr"), _shift),
    **dict.fromkeys(("popc", "clz", "bfind"), _count),
}
