"""Allocations, and the addresses that lead to them.

Allocations lie far apart, each in the middle of a range of its own. So an index that runs off one array
lands in no other, and the address still tells which array was meant.
"""

from itertools import count

import numpy as np

from .faults import Misaligned, OutOfBounds, Uninitialised
from .parser import readable

GLOBAL_RANGE_BITS = 38  # wider than any 32-bit index of 16-byte elements can reach, in either direction
VARIABLE_RANGE_BITS = 24  # the addresses of shared, local and parameter variables must fit in 32 bits
# Where each space starts among the generic addresses.
WINDOWS = {"global": 0, "shared": 1 << 62, "local": 2 << 62, "param": 3 << 62}

_UNITS = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)} | {16: np.dtype("V16")}
_ALL_WRITTEN = {size: np.ones(size, np.uint8).view(unit) for size, unit in _UNITS.items()}


def middle_of_range(number, bits):
    return (2 * number + 1) << (bits - 1)


class Allocation:
    """A block of memory that tracks which of its bytes have been written.

    Shared memory has one copy for each block that is running, and local memory one for each thread. The
    accessors take indices in units of the access size, from the start of the first copy.
    """

    def __init__(self, name, space, base, size, alignment, copies=1):
        self.name, self.space, self.base, self.size, self.alignment = name, space, base, size, alignment
        self.stride = -(-size // 16) * 16
        self.data = np.zeros(self.stride * copies, np.uint8)
        self.written = np.zeros(self.stride * copies, np.uint8)
        self.complete = False  # every byte is known to be written

    def __str__(self):
        return f"{self.space} {readable(self.name)} ({self.size} bytes)"

    def load(self, index, size, threads):
        unit = _UNITS[size]
        if not self.complete:
            written = self.written.view(unit).take(index).view(np.uint8)
            if np.count_nonzero(written) < written.size:
                lane, byte = divmod(int(written.argmin()), size)
                offset = (int(index[lane]) * size + byte) % self.stride
                raise Uninitialised(f"reads byte {offset} of {self}, which is not written yet", threads[lane])
        return self.data.view(unit).take(index)

    def store(self, index, size, values):
        unit = _UNITS[size]
        self.data.view(unit)[index] = values.view(unit)
        if not self.complete:
            self.written.view(unit)[index] = _ALL_WRITTEN[size]

    def forget(self, index, size):
        self.written.view(_UNITS[size])[index] = np.zeros(1, _UNITS[size])

    def check_alignment(self, offsets, size, threads):
        if size > self.alignment:
            raise Misaligned(
                f"{size}-byte access to {self}, declared with .align {self.alignment}", threads[0]
            )
        if int(np.bitwise_or.reduce(offsets)) % size:
            lane = np.flatnonzero(offsets % size)[0]
            raise Misaligned(f"{size}-byte access at byte {offsets[lane]} of {self}", threads[lane])


class Hollow(Allocation):
    """An allocation with bounds but no contents, for huge arrays. Reads give zeros; writes are dropped."""

    def __init__(self, name, space, base, size, alignment):
        super().__init__(name, space, base, size, alignment, copies=0)

    def load(self, index, size, threads):
        return np.zeros(index.size, _UNITS[size])

    def store(self, index, size, values):
        pass


class GlobalMemory:
    """A device's memory, as the host sees it."""

    def __init__(self):
        self.allocations = {}
        self._numbers = count(1)  # never reused, so that a stale pointer stays invalid

    def allocate(self, size, name=None, kind=Allocation):
        number = next(self._numbers)
        base = middle_of_range(number, GLOBAL_RANGE_BITS)
        self.allocations[number] = kind(name or f"allocation {number}", "global", base, size, 256)
        return base

    def free(self, address):
        allocation, span = self.span(address, 0)
        if span.start:
            raise OutOfBounds(f"frees the middle of {allocation}")
        del self.allocations[address >> GLOBAL_RANGE_BITS]

    def span(self, address, size):
        """Returns the allocation that holds these bytes, and their slice of it."""
        allocation = self.allocations.get(address >> GLOBAL_RANGE_BITS)
        if allocation is None:
            raise OutOfBounds(f"address {address:#x} is in no allocation")
        start = address - allocation.base
        if start < 0 or start + size > allocation.size:
            raise OutOfBounds(f"bytes {start} to {start + size} are outside {allocation}")
        return allocation, slice(start, start + size)

    def write(self, address, array):
        data = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        allocation, span = self.span(address, data.size)
        allocation.data[span] = data
        allocation.written[span] = 1
        allocation.complete |= data.size == allocation.size

    def read(self, address, count, dtype=np.uint8):
        allocation, span = self.span(address, count * np.dtype(dtype).itemsize)
        if not allocation.written[span].all():
            byte = span.start + allocation.written[span].argmin()
            raise Uninitialised(f"the host reads byte {byte} of {allocation}, which nothing has written")
        return allocation.data[span].view(dtype).copy()


class AddressSpaces:
    """Everything that a running batch of blocks can address."""

    def __init__(self, memory, variables):
        self._global = memory.allocations
        self._variables = {(each.space, each.base >> VARIABLE_RANGE_BITS): each for each in variables}

    def find(self, space, address):
        """Returns the allocation whose range holds the address, and its base. `space` is None if generic."""
        window = 0
        if space is None:
            space, window = next(item for item in WINDOWS.items() if item[1] >> 62 == address >> 62)
        if space == "global":
            allocation = self._global.get(address >> GLOBAL_RANGE_BITS)
        else:
            allocation = self._variables.get((space, (address - window) >> VARIABLE_RANGE_BITS))
        return allocation, allocation and allocation.base + window

    def resolve(self, space, addresses, size, threads):
        """Checks an access, and returns (allocation, which lanes, byte offsets) for each allocation hit."""
        allocation, base = self.find(space, int(addresses[0]))
        if allocation is not None:
            offsets = addresses - np.uint64(base)
            if int(offsets.max()) + size <= allocation.size:
                allocation.check_alignment(offsets, size, threads)
                return [(allocation, slice(None), offsets.view(np.int64))]
        return list(self._resolve_apart(space, addresses, size, threads))

    def _resolve_apart(self, space, addresses, size, threads):
        ranges = addresses >> VARIABLE_RANGE_BITS
        for each in np.unique(ranges):
            lanes = np.flatnonzero(ranges == each)
            address = int(addresses[lanes[0]])
            allocation, base = self.find(space, address)
            if allocation is None:
                raise OutOfBounds(f"address {address:#x} is in no allocation", threads[lanes[0]])
            offsets = (addresses[lanes] - np.uint64(base)).view(np.int64)
            if (outside := np.flatnonzero((offsets < 0) | (offsets + size > allocation.size))).size:
                message = f"{size}-byte access at byte {offsets[outside[0]]} of {allocation}"
                raise OutOfBounds(message, threads[lanes[outside[0]]])
            allocation.check_alignment(offsets, size, threads[lanes])
            yield allocation, lanes, offsets
