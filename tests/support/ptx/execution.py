"""Runs a launch, by moving lanes through the kernel's stretches (basic blocks) and applying the operations.

After a branch, lanes may wait at different stretches. The earliest stretch runs first, so the lanes meet
again where their paths join. A pure operation is computed for all lanes, but its result does not overwrite a
register that the lanes waiting elsewhere will still read.
"""

from math import prod

import numpy as np

from .batch import Batch, Launch
from .faults import Divergence, Fault, Runaway, Trap, Uninitialised
from .limits import DEFAULT_SHARED_BYTES, check_launch
from .program import BARRIER, EXIT, JUMP

BATCH_LANES = 8192  # enough to hide NumPy's overhead per call, while the registers in use stay in cache
_NO, _YES = np.zeros(1, bool), np.ones(1, bool)


def launch(
    kernel,
    memory,
    grid,
    block,
    arguments,
    shared_bytes=0,
    *,
    shared_limit=DEFAULT_SHARED_BYTES,
    patience=20_000_000,
    blocks=None,
    races=True,
):
    """Runs a kernel, and returns the finished `Launch` or raises a `Fault`.

    Arguments are bytes or NumPy values. A batch of blocks that runs more than `patience` instructions raises
    `Runaway`. `blocks` is the range of blocks to run, numbered along x first, and defaults to all of them.
    `races=False` turns off the search for races.
    """
    grid, block = (tuple(int(size) for size in (*shape, 1, 1)[:3]) for shape in (grid, block))
    arguments = [each if isinstance(each, bytes) else each.tobytes() for each in arguments]
    check_launch(kernel, grid, block, [len(each) for each in arguments], shared_bytes, shared_limit)
    run = Launch(kernel, memory, grid, block, arguments, shared_bytes, races)
    blocks, at_once = blocks or range(prod(grid)), BATCH_LANES // run.block_lanes
    with np.errstate(all="ignore"):
        for first in blocks[::at_once]:
            _Scheduler(Batch(run, first, min(at_once, blocks.stop - first)), patience).run()
    run.check_races(run.log)
    return run


class _Scheduler:
    def __init__(self, batch, patience):
        self.batch, self.kernel, self.patience = batch, batch.launch.kernel, patience
        self.ready = {self.kernel.start: batch.lanes(np.flatnonzero(batch.alive))}
        self.parked = {}  # the lanes that wait at each stretch that ends in a barrier
        # For each register, the lanes that hold garbage in it.
        self.unwritten = dict.fromkeys(self.kernel.unwritten, _YES)

    def run(self):
        try:
            while self.ready:
                stretch = min(self.ready, key=lambda each: each.priority)
                lanes = self.ready.pop(stretch)
                self._execute(stretch, lanes)
                self._leave(stretch, lanes)
                if not self.ready:
                    self._release()
        except Fault as fault:
            if fault.thread is None:
                raise
            self.batch.launch.check_races(self.batch.shared_log)  # a race is the likelier cause
            culprit = self.batch.launch.describe(fault.thread)
            place = f"kernel {self.kernel.name}, {self.batch.statement}, {culprit}"
            raise type(fault)(f"{place}: {fault}") from None

    def _execute(self, stretch, lanes):
        needed_elsewhere = 0
        for other in (*self.ready, *(each.next for each in self.parked)):
            needed_elsewhere |= other.live
        registers = self.batch.registers
        for operation in stretch.operations:
            if (
                operation.effect
                or operation.tracked
                or operation.guard is not None
                or len(operation.targets) > 1
            ):
                self._apply(operation, lanes, needed_elsewhere)
                continue
            result = operation.compute(
                *[
                    x if (x := registers[slot]).dtype is dtype else x.view(dtype)
                    for slot, dtype in operation.sources
                ]
            )
            (slot,) = operation.targets
            if needed_elsewhere and needed_elsewhere >> slot & 1:
                result = np.where(lanes.mask, result, registers[slot].view(result.dtype))
            registers[slot] = result
        length = len(stretch.operations) + 1
        self.batch.launch.instructions += length * -(-lanes.count // 32)
        self.patience -= length

    def _apply(self, operation, lanes, needed_elsewhere):
        """Applies any operation. `_execute` has a faster path for the simplest ones."""
        batch, registers = self.batch, self.batch.registers
        batch.statement = operation.statement
        if operation.guard is not None:
            lanes, needed_elsewhere = self._divide(operation, lanes)[0], -1
            if lanes is None:
                return
        values = [registers[slot].view(dtype) for slot, dtype in operation.sources]
        scattered = operation.effect and lanes.count < batch.width
        unwritten = self._follow_unwritten(operation, lanes, values) if operation.tracked else None
        if scattered:
            values = [value if value.size == 1 else value[lanes.index] for value in values]
        results = operation.compute(batch, lanes, *values) if operation.effect else operation.compute(*values)
        for slot, result in zip(
            operation.targets, [results] if len(operation.targets) == 1 else results, strict=True
        ):
            merge = needed_elsewhere >> slot & 1 and lanes.count < batch.width
            if scattered and (merge or result.size > 1):
                compact, result = result, np.empty(batch.width, result.dtype)
                result[:] = registers[slot].view(result.dtype)
                result[lanes.index] = compact
            elif merge:
                result = np.where(lanes.mask, result, registers[slot].view(result.dtype))
            registers[slot] = result
            if slot in self.unwritten:
                self.unwritten[slot] = np.where(lanes.mask, unwritten, self.unwritten[slot])

    def _follow_unwritten(self, operation, lanes, values):
        """Returns the lanes whose result comes from an unwritten register.

        Compilers copy such garbage around harmlessly, so it is a fault only when an operation with an effect
        uses it.
        """
        if operation.effect:
            for slot, _ in operation.sources:
                self._demand_written(slot, lanes)
            return _NO
        flags = [self.unwritten.get(slot, _NO) for slot, _ in operation.sources]
        opcode = operation.statement.opcode
        if opcode == "selp":
            return flags[2] | np.where(values[2], flags[0], flags[1])
        garbage = _NO
        for flag in flags:
            garbage = garbage | flag
        if opcode in ("and", "or"):
            for flag, value in zip(flags, values, strict=True):
                decides = (value if opcode == "and" else ~value) == 0
                garbage = garbage & (flag | ~decides)
        return garbage

    def _demand_written(self, slot, lanes):
        if slot in self.unwritten and (garbage := self.unwritten[slot] & lanes.mask).any():
            message = f"uses {self.kernel.slots.names[slot]}, whose value comes from an unwritten register"
            raise Uninitialised(message, self.batch.first_thread + garbage.argmax())

    def _divide(self, operation, lanes):
        """Splits the lanes into those that the operation's guard selects and the rest. Either may be None."""
        if operation.guard is None:
            return lanes, None
        self._demand_written(operation.guard, lanes)
        flags = self.batch.registers[operation.guard]
        if flags.size > lanes.count:
            flags = flags[lanes.index]
        count = np.count_nonzero(flags)
        if count == flags.size:
            pair = lanes, None
        elif count == 0:
            pair = None, lanes
        else:
            pair = lanes.subset(flags), lanes.subset(~flags)
        return pair[::-1] if operation.negated else pair

    def _leave(self, stretch, lanes):
        last = stretch.last
        if last is not None:
            self.batch.statement = last.statement
            if self.patience < 0:
                raise Runaway("the kernel is still running", lanes.threads[0])
            taken, lanes = self._divide(last, lanes)
            if taken is None:
                pass
            elif last.compute == JUMP:
                self._join(self.ready, stretch.target, taken)
            elif last.compute == BARRIER:
                self._join(self.parked, stretch, taken)
            elif last.compute == EXIT:
                self.batch.alive[taken.index] = False
            else:
                raise Trap("the kernel traps", taken.threads[0])
        if lanes is not None and stretch.next is not None:
            self._join(self.ready, stretch.next, lanes)
        elif lanes is not None:
            self.batch.alive[lanes.index] = False

    def _join(self, waiting, stretch, lanes):
        if stretch in waiting:
            lanes = self.batch.lanes(np.flatnonzero(lanes.mask | waiting[stretch].mask))
        waiting[stretch] = lanes

    def _release(self):
        """Releases the waiting lanes. A block's threads must all have ended, or all be at one barrier."""
        batch, threads = self.batch, prod(self.batch.launch.block)
        batch.pass_barrier()
        for stretch, lanes in self.parked.items():
            arrived = np.bincount(lanes.blocks)
            if (short := np.flatnonzero(arrived % threads)).size:
                batch.statement = stretch.last.statement
                message = f"only {arrived[short[0]]} of the block's {threads} threads reach this barrier"
                raise Divergence(message, lanes.threads[lanes.blocks == short[0]][0])
            self._join(self.ready, stretch.next, lanes)
        self.parked.clear()
