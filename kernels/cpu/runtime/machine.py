"""What the planners know of the machine: its caches, and how slow its memory is beside its arithmetic.

The speed of memory is measured once, rounded coarsely and kept on disk. So every process on a machine plans
alike, whichever version of the kernels it runs.
"""

import os
import re
import subprocess
import sys
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from math import log2
from pathlib import Path
from typing import NamedTuple

from ... import atomic
from ...cache import cache_root
from ..simd.target import LANES, LINE, MACHINE

_VARIABLE = "BENCHBOOK_CPU_MODEL"
_FORM = re.compile(r"L1=(\d+)K,L2=(\d+)K,L3=(\d+)K,memory=(\d+)", re.IGNORECASE)
_USUAL_KIB = {1: 32, 2: 1024, 3: 4096}  # These stand in for caches that the system does not list.
_MOST_L3_KIB = 8192  # A virtual machine lists the whole of a cache that it shares with its neighbours.
_LINE_COSTS = 8, 12, 16, 24, 32, 48  # The measured cost of a cache line is rounded to one of these.


class Model(NamedTuple):
    """`l1`, `l2` and `l3` count the floats that one thread can expect to keep in each cache."""

    l1: int
    l2: int
    l3: int
    line_cost: int  # A core does this many vector FMAs while one cache line arrives from main memory.

    @property
    def block(self) -> int:
        """The floats in a packed block of a product: a quarter of L2, or up to half if that is small."""
        return max(self.l2 // 4, min(self.l2 // 2, 1 << 16))

    @property
    def memory_cost(self) -> float:
        """The time, in vector FMAs, of streaming one vector from main memory."""
        return self.line_cost * LANES / LINE

    @property
    def l3_cost(self) -> float:
        """The time, in vector FMAs, of streaming one vector from the shared cache."""
        return self.memory_cost / 5

    def __str__(self) -> str:
        return f"L1={self.l1 // 256}K,L2={self.l2 // 256}K,L3={self.l3 // 256}K,memory={self.line_cost}"


@cache
def machine() -> Model:
    """Returns the model that BENCHBOOK_CPU_MODEL describes, or else that of this machine."""
    if forced := os.environ.get(_VARIABLE):
        return parsed(forced)
    sizes = _USUAL_KIB | dict(listed_caches(Path("/sys/devices/system/cpu/cpu0/cache")))
    l1, l2, l3 = (256 * each for each in (sizes[1], sizes[2], min(sizes[3], _MOST_L3_KIB)))
    return Model(l1, l2, max(l2, l3), _line_cost(sizes))


def parsed(text: str) -> Model:
    found = _FORM.fullmatch(text.replace(" ", ""))
    l1, l2, l3, cost = map(int, found.groups()) if found else (0, 0, 0, 0)
    if not (4 <= l1 <= l2 <= l3 and cost):
        example = "L1=32K,L2=1024K,L3=8192K,memory=16"
        raise ValueError(
            f"{_VARIABLE} must look like {example}, with each cache at least as large as the last"
        )
    return Model(256 * l1, 256 * l2, 256 * l3, cost)


def listed_caches(folder: Path) -> Iterator[tuple[int, int]]:
    """Yields each level of data cache that Linux lists, with one CPU's share of it in KiB."""
    for index in sorted(folder.glob("index*")):
        with suppress(OSError, ValueError):  # Some Arm machines list a cache without its size.
            kind, level, size, cpus = (
                (index / name).read_text().strip() for name in ("type", "level", "size", "shared_cpu_map")
            )
            sharers = max(int(cpus.replace(",", ""), 16).bit_count(), 1)
            if kind != "Instruction" and (share := int(size.removesuffix("K")) // sharers):
                yield int(level), share


def _line_cost(caches: dict[int, int]) -> int:
    path = cache_root() / f"memory-speed-{zlib.crc32(repr((MACHINE, caches)).encode()):08x}"
    if not (kept := atomic.read_sealed(path)):
        # The probe has a process of its own, so that its large array counts in nobody's peak memory.
        probe = [sys.executable, "-P", str(Path(__file__).with_name("memory_probe.py")), *MACHINE, str(LANES)]
        measured = float(subprocess.run(probe, stdout=subprocess.PIPE, check=True).stdout)
        cost = b"%d" % min(_LINE_COSTS, key=lambda each: abs(log2(each / measured)))
        if not (kept := atomic.read_sealed(path)):  # Another process may have finished first.
            with suppress(OSError):
                atomic.write_sealed(path, cost)
        kept = kept or cost
    return int(kept)
