"""Decodes a kernel into basic blocks of operations, and finds the registers that may be read unwritten."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import pairwise

from . import arithmetic, bits, transfers, warps
from .faults import Unsupported
from .memory import VARIABLE_RANGE_BITS, middle_of_range
from .operands import SPECIAL, Decoder, Operation, Slots
from .parser import parse, readable

OPCODES = arithmetic.OPCODES | bits.OPCODES | transfers.OPCODES | warps.OPCODES
JUMP, BARRIER, EXIT, TRAP = "jump", "barrier", "exit", "trap"


@dataclass(eq=False)
class Stretch:
    """A basic block, under another name because "block" means a block of threads here.

    Lanes for which the guard of `last` is false go on to `next`.
    """

    operations: list[Operation] = field(default_factory=list)
    last: Operation | None = None  # its `compute` is JUMP, BARRIER, EXIT or TRAP
    next: "Stretch | None" = None
    target: "Stretch | None" = None
    live: int = 0  # a bit for each register whose value on entry may be read
    priority: tuple[bool, int] = (False, 0)

    @property
    def successors(self):
        falls = self.last is None or self.last.guard is not None or self.last.compute == BARRIER
        return [each for each in (self.next if falls else None, self.target) if each]

    @property
    def everything(self):
        return [*self.operations, self.last] if self.last else self.operations


def load(text, name=None):
    """Returns the named kernel of a PTX module, or the only kernel if no name is given."""
    entries = parse(text)
    if name is None and len(entries) == 1:
        (name,) = entries
    if name not in entries:
        raise Unsupported(f"no kernel {name} among {list(entries)}")
    return Kernel(entries[name])


class Kernel:
    def __init__(self, entry):
        self.name = readable(entry.name)
        self.parameters = entry.parameters
        self.directives = entry.directives
        self.addresses = _lay_out(entry.parameters + entry.variables)
        self.slots = Slots(entry.registers, self.addresses)
        operations = [self._decode(statement) for statement in entry.statements]
        used = set(self.slots.names)
        self.variables = [each for each in entry.variables if each.name in used]
        self.special = {name: self.slots.numbers[name] for name in SPECIAL & used}
        stretches = _in_flow_order(self._split(operations, entry.labels))
        self.start = stretches[0]
        _find_live_registers(stretches)
        registers = (slot for slot, name in enumerate(self.slots.names) if name in entry.registers)
        self.unwritten = _track({slot for slot in registers if self.start.live >> slot & 1}, operations)

    @property
    def static_shared(self):
        return sum(each.size or 0 for each in self.variables if each.space == "shared")

    def _decode(self, statement):
        d = Decoder(statement, self.slots)
        try:
            if kind := _control(d):
                return d.operation(kind, [], [])
            if d.opcode not in OPCODES:
                raise Unsupported(f"unknown opcode {d.opcode}")
            return OPCODES[d.opcode](d)
        except Unsupported as fault:
            raise Unsupported(f"kernel {self.name}, {statement}: {fault}") from None

    def _split(self, operations, labels):
        cuts = {0, len(operations), *labels.values()}
        cuts |= {i + 1 for i, operation in enumerate(operations) if isinstance(operation.compute, str)}
        cuts |= {i for i, operation in enumerate(operations) if operation.collective}
        stretches = {cut: Stretch() for cut in sorted(cuts)}
        for start, stop in pairwise(stretches):
            stretch = stretches[start]
            stretch.operations, stretch.next = operations[start:stop], stretches[stop]
            if isinstance(stretch.operations[-1].compute, str):
                stretch.last = stretch.operations.pop()
            if stretch.last and stretch.last.compute == JUMP:
                statement = stretch.last.statement
                if statement.operands[0] not in labels:
                    raise Unsupported(f"kernel {self.name}, {statement}: unknown label")
                stretch.target = stretches[labels[statement.operands[0]]]
        return list(stretches.values())


def _control(d):
    """Returns JUMP, BARRIER, EXIT or TRAP for a statement that ends a stretch, and None for any other."""
    if d.opcode == "bra":
        d.take("uni")
        d.expect(1)
        return JUMP
    if d.opcode in ("ret", "exit", "trap"):
        d.expect(0)
        return TRAP if d.opcode == "trap" else EXIT
    if d.opcode in ("bar", "barrier") and "warp" not in d.modifiers:
        d.take("cta")
        d.require("sync")
        d.take("aligned")
        if d.operands != ("0",):
            raise Unsupported("only barrier 0, for the whole block, is known")
        return BARRIER
    return None


def _lay_out(variables):
    """Returns an address for each variable. All dynamic shared arrays start at the same address."""
    numbers = {each.name: 1 if each.size is None else i for i, each in enumerate(variables, 2)}
    return {name: middle_of_range(number, VARIABLE_RANGE_BITS) for name, number in numbers.items()}


def _in_flow_order(stretches):
    """Returns the reachable stretches in reverse postorder, with priorities that reunite diverged lanes."""
    position = {stretch: i for i, stretch in enumerate(stretches)}
    finished, seen, path = [], {stretches[0]}, [stretches[0]]
    while path:
        if unseen := [each for each in path[-1].successors if each not in seen]:
            path.append(max(unseen, key=position.get))
            seen.add(path[-1])
        else:
            finished.append(path.pop())
    finished.reverse()
    for rank, stretch in enumerate(finished):
        waits_for_its_warp = bool(stretch.operations) and stretch.operations[0].collective
        stretch.priority = (waits_for_its_warp, rank)
    return finished


def _reads(operation):
    slots = [slot for slot, _ in operation.sources]
    return slots if operation.guard is None else [*slots, operation.guard]


def _find_live_registers(stretches):
    overwritten = {}
    for stretch in stretches:
        written = 0
        for operation in stretch.everything:
            for slot in _reads(operation):
                stretch.live |= 1 << slot & ~written
            if operation.guard is None:
                for slot in operation.targets:
                    written |= 1 << slot
        overwritten[stretch] = written
    changed = True
    while changed:
        changed = False
        for stretch in reversed(stretches):
            before = stretch.live
            for successor in stretch.successors:
                stretch.live |= successor.live & ~overwritten[stretch]
            changed |= stretch.live != before


def _track(unwritten, operations):
    """Extends `unwritten` by the registers computed from it, and marks the operations that touch any."""
    readers = defaultdict(list)
    for operation in operations:
        for slot in _reads(operation):
            readers[slot].append(operation)
    pending = list(unwritten)
    while pending:
        for operation in readers[pending.pop()]:
            if not operation.effect:
                pending += set(operation.targets) - unwritten
                unwritten.update(operation.targets)
    for operation in operations:
        operation.tracked = not unwritten.isdisjoint([*_reads(operation), *operation.targets])
    return unwritten
