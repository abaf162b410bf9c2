"""The state of a batch of blocks that the interpreter runs together, with one array lane for each thread.

A block takes a whole number of warps, so some lanes may have no thread. A thread's number within the launch
is block × lanes per block + its position in the block.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from math import prod

import numpy as np

from .faults import Race, Unsupported
from .memory import AddressSpaces, Allocation, GlobalMemory, Hollow
from .operands import U32
from .program import Kernel
from .races import READ, VERBS, Access, find_conflict


@dataclass
class Launch:
    kernel: Kernel
    memory: GlobalMemory
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    arguments: list[bytes]
    shared_bytes: int
    races: bool = True  # whether to look for races
    log: dict = field(default_factory=lambda: defaultdict(list))  # the accesses to each global allocation
    instructions: int = 0  # executed so far, counted once for each warp

    @cached_property
    def block_lanes(self):
        return -(-prod(self.block) // 32) * 32

    def describe(self, thread):
        block, within = divmod(int(thread), self.block_lanes)
        return f"block {_coordinates(block, self.grid)}, thread {_coordinates(within, self.block)}"

    def check_races(self, log):
        for allocation, accesses in log.items() if self.races else ():
            if found := find_conflict(allocation, accesses, self.block_lanes):
                raise Race(
                    f"kernel {self.kernel.name}, {found.second.statement}, "
                    f"{self.describe(found.second_thread)}: {VERBS[found.second.kind]} byte {found.byte} of "
                    f"{allocation}, which {self.describe(found.first_thread)} {VERBS[found.first.kind]} at "
                    f"{found.first.statement}, and nothing orders the two"
                )


def _coordinates(number, shape):
    return number % shape[0], number // shape[0] % shape[1], number // (shape[0] * shape[1])


class Lanes:
    """A subset of a batch's lanes, in ascending order."""

    def __init__(self, batch, index):
        self.batch, self.index, self.count = batch, index, index.size

    @cached_property
    def threads(self):
        return self.index + self.batch.first_thread

    @cached_property
    def blocks(self):
        return self.index // self.batch.launch.block_lanes

    @cached_property
    def mask(self):
        mask = np.zeros(self.batch.width, bool)
        mask[self.index] = True
        return mask

    def subset(self, which):
        return Lanes(self.batch, self.index[which])


class Batch:
    def __init__(self, launch, first_block, blocks):
        self.launch, self.blocks = launch, blocks
        self.width = blocks * launch.block_lanes
        self.first_thread = first_block * launch.block_lanes
        block, within = np.divmod(np.arange(self.width), launch.block_lanes)
        self.alive = within < prod(launch.block)
        self.registers = list(launch.kernel.slots.initial)
        self._set_special_registers(first_block + block[: self.width if blocks > 1 else 1], within)
        self.spaces = AddressSpaces(launch.memory, self._variables())
        self.statement = None  # the statement to name if a fault occurs
        self.barriers = 0
        self.warp_barriers = None
        self.shared_log = defaultdict(list)  # the accesses to shared memory since the last barrier
        self.copies = []
        self.commits = np.zeros(self.width, np.int64)

    def _set_special_registers(self, block, within):
        launch = self.launch
        values = {
            "%tid": _coordinates(within, launch.block),
            "%ctaid": _coordinates(block, launch.grid),
            "%ntid": launch.block,
            "%nctaid": launch.grid,
            "%laneid": within % 32,
            "%dynamic_smem_size": launch.shared_bytes,
        }
        for name, slot in launch.kernel.special.items():
            stem, _, axis = name.partition(".")
            value = values[stem]["xyz".index(axis)] if axis else values[stem]
            self.registers[slot] = np.atleast_1d(value).astype(U32)

    def _variables(self):
        launch, kernel = self.launch, self.launch.kernel
        for each, value in zip(kernel.parameters, launch.arguments, strict=True):
            allocation = Allocation(each.name, "param", kernel.addresses[each.name], each.size, 16)
            allocation.data[: each.size] = np.frombuffer(value, np.uint8)
            allocation.complete = True
            yield allocation
        for each in kernel.variables:
            size = launch.shared_bytes if each.size is None else each.size
            copies = self.blocks if each.space == "shared" else self.width
            yield Allocation(each.name, each.space, kernel.addresses[each.name], size, each.alignment, copies)

    def lanes(self, index):
        return Lanes(self, index)

    def access(self, lanes, space, addresses, size, kind):
        """Checks and logs a memory access, and splits it by the allocations that it reaches.

        Each part is (allocation, a selector into `lanes`, the selected lanes, their indices in the
        allocation).
        """
        if addresses.size != lanes.count:
            addresses = np.broadcast_to(addresses, lanes.count)
        parts = []
        for allocation, which, offsets in self.spaces.resolve(space, addresses, size, lanes.threads):
            part = lanes if offsets.size == lanes.count else lanes.subset(which)
            if allocation.space == "shared" and self.blocks > 1:
                offsets = offsets + part.blocks * allocation.stride
            elif allocation.space == "local":
                offsets = offsets + part.index * allocation.stride
            elif allocation.space == "param" and kind != READ:
                raise Unsupported(f"writes to {allocation}", part.threads[0])
            index = offsets >> size.bit_length() - 1
            self.note(allocation, part, index, size, kind)
            parts.append((allocation, which, part, index))
        return parts

    def note(self, allocation, lanes, index, size, kind):
        if allocation.space in ("global", "shared") and not isinstance(allocation, Hollow):
            log = self.launch.log if allocation.space == "global" else self.shared_log
            in_warp = 0 if self.warp_barriers is None else self.warp_barriers[lanes.index]
            log[allocation].append(
                Access(kind, size, index, lanes.threads, self.barriers, in_warp, self.statement)
            )

    def pass_warp_barrier(self, lanes):
        self.warp_barriers = lanes.mask + (0 if self.warp_barriers is None else self.warp_barriers)

    def pass_barrier(self):
        """Checks shared memory for races, and lets all running blocks pass their barrier together."""
        self.launch.check_races(self.shared_log)
        self.shared_log.clear()
        self.barriers += 1
