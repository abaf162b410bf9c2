"""PTX's types, the numbering of registers, and the `Decoder` through which an opcode reads its statement.

A value is an array with one element per lane, or a single element when all lanes agree. Values are never
changed in place. A register keeps the type that last wrote it, and is reinterpreted on reading.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .faults import Unsupported
from .parser import Statement

TYPES = {
    "pred": np.dtype(bool),
    **{f"{kind}{8 * size}": np.dtype(f"u{size}") for kind in "bu" for size in (1, 2, 4, 8)},
    **{f"s{8 * size}": np.dtype(f"i{size}") for size in (1, 2, 4, 8)},
    "f32": np.dtype("f4"),
    "f64": np.dtype("f8"),
}
PRED, U8, U32, U64, S32, S64, F32, F64 = (
    TYPES[name] for name in ("pred", "u8", "u32", "u64", "s32", "s64", "f32", "f64")
)
SPECIAL = {f"%{name}.{axis}" for name in ("tid", "ntid", "ctaid", "nctaid") for axis in "xyz"}
SPECIAL |= {"%laneid", "%dynamic_smem_size"}


def unsigned(dtype):
    return TYPES[f"u{8 * dtype.itemsize}"]


@dataclass(slots=True)
class Operation:
    """A decoded statement.

    A pure operation is called as `compute(*sources)`. One with an effect is called as `compute(batch, lanes,
    *sources)`, and sees only the active lanes. Both return a single value if there is one target, and
    otherwise a sequence.
    """

    statement: Statement
    compute: Callable
    targets: tuple[int, ...]
    sources: tuple[tuple[int, np.dtype], ...]
    effect: bool = False
    collective: bool = False  # the threads of a warp must arrive together
    guard: int | None = None
    negated: bool = False
    tracked: bool = False  # it touches a register that may be unwritten


class Slots:
    """Numbers every register, literal and symbol of a kernel, so that all operands are read alike."""

    def __init__(self, registers, symbols):
        self.declared = registers
        self.symbols = symbols  # the address of each variable within its space
        self.numbers = {}
        self.names = []
        self.initial = []

    def dtype(self, name):
        """Returns the declared type of a register, or None if the name is not a register."""
        kind = self.declared.get(name)
        if kind and kind not in TYPES:
            raise Unsupported(f"unknown register type .{kind}")
        return TYPES[kind] if kind else None

    def number(self, name, dtype):
        declared = self.dtype(name)
        if name in SPECIAL:
            declared = U32
        if declared is not None and (declared.itemsize, declared == PRED) != (dtype.itemsize, dtype == PRED):
            raise Unsupported(f"{name} is used as {dtype}, but is declared as {declared}")
        key = name if declared is not None else (name, dtype)
        if key not in self.numbers:
            value = np.zeros(1, dtype) if declared is not None or name == "_" else self._literal(name, dtype)
            self.numbers[key] = len(self.names)
            self.names.append(name)
            self.initial.append(value)
        return self.numbers[key]

    def _literal(self, text, dtype):
        if re.fullmatch(r"0[fF][0-9a-fA-F]{8}|0[dD][0-9a-fA-F]{16}", text):
            bits = np.array([int(text[2:], 16)], U32 if len(text) == 10 else U64)
            if bits.itemsize == dtype.itemsize:
                return bits.view(dtype)
        elif dtype.kind == "f":
            if re.fullmatch(r"-?\d+\.\d*(e[-+]?\d+)?", text):
                return np.array([float(text)], dtype)
        elif text in self.symbols:
            return np.array([self.symbols[text]], dtype)
        elif re.fullmatch(r"-?(0[xX][0-9a-fA-F]+|0|[1-9]\d*)U?", text):
            return np.array([int(text.rstrip("U"), 0) % 2**64], U64).astype(dtype)
        elif text == "WARP_SZ":
            return np.array([32], dtype)
        raise Unsupported(f"unknown {dtype} operand {text}")


class Decoder:
    """Decodes one statement. An opcode takes the modifiers that it knows; any left over are an error."""

    def __init__(self, statement, slots):
        self.statement = statement
        self.opcode = statement.opcode
        self.operands = statement.operands
        self.modifiers = list(statement.modifiers)
        self.slots = slots

    def take(self, *choices):
        """Removes and returns the first modifier that is one of `choices`, or returns None."""
        for modifier in self.modifiers:
            if modifier in choices:
                self.modifiers.remove(modifier)
                return modifier
        return None

    def require(self, *choices):
        if not (modifier := self.take(*choices)):
            raise Unsupported(f"expected one of .{', .'.join(choices)}")
        return modifier

    def type(self, kinds="uif"):
        """Removes and returns the next type modifier that has one of these NumPy kinds."""
        return TYPES[self.require(*(name for name, dtype in TYPES.items() if dtype.kind in kinds))]

    def pure(self, compute, result, *sources):
        """Returns the operation for the usual form `op d, a, b, ...`, given the type of each operand."""
        target, *names = self.expect(1 + len(sources))
        return self.operation(compute, [(target, result)], zip(names, sources, strict=True))

    def expect(self, count):
        if len(self.operands) != count:
            raise Unsupported(f"expected {count} operands")
        return self.operands

    def operation(self, compute, targets, sources, **flags):
        """Returns the decoded operation. Each target and each source is a pair of a name and a type."""
        targets, sources = list(targets), list(sources)
        if self.modifiers:
            raise Unsupported(f"unknown modifier .{self.modifiers[0]}")
        for name, _ in targets + sources:
            if not isinstance(name, str):
                raise Unsupported(f"unexpected operand {name}")
        for name, _ in targets:
            if name != "_" and name not in self.slots.declared:
                raise Unsupported(f"{name} is not a register")
        number, guard = self.slots.number, self.statement.guard
        return Operation(
            self.statement,
            compute,
            tuple(number(name, dtype) for name, dtype in targets),
            tuple((number(name, dtype), dtype) for name, dtype in sources),
            guard=number(guard.lstrip("!"), PRED) if guard else None,
            negated=bool(guard) and guard.startswith("!"),
            **flags,
        )

    def holder(self, name, dtype):
        """Returns the type that a register holds a value in. ld, st and cvt allow integers a wider one."""
        declared = self.slots.dtype(name)
        if declared is None or dtype.kind == "f" or declared.itemsize <= dtype.itemsize:
            return dtype
        return np.dtype(f"{dtype.kind}{declared.itemsize}")


def elements(operand):
    return operand if isinstance(operand, tuple) else (operand,)
