"""What the planners know of the machine: its caches, and how slow its memory is beside its arithmetic.

The speed of memory is measured once, rounded coarsely and kept on disk. So every process on a machine plans
alike, whichever version of the kernels it runs. L1 is left out: what is meant for it fits in 32 KiB.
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
_FORM = re.compile(r"L2=(\d+)K,L3=(\d+)K,memory=(\d+)", re.IGNORECASE)
_USUAL_L2_KIB, _USUAL_L3_KIB = 1024, 4096  # These stand in for caches that the system does not list.
# A cache's size is held to this range. A virtual machine lists all of a cache that its neighbours share.
_FEWEST_KIB, _MOST_KIB = 64, 8192
_LINE_COSTS = 8, 12, 16, 24, 32, 48  # The measured cost of a cache line is rounded to one of these.


class Model(NamedTuple):
    """`l2` and `l3` count the floats that one thread can expect to keep in each cache."""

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
        return f"L2={self.l2 // 256}K,L3={self.l3 // 256}K,memory={self.line_cost}"


@cache
def machine() -> Model:
    """Returns the model that BENCHBOOK_CPU_MODEL describes, or else that of this machine."""
    if forced := os.environ.get(_VARIABLE):
        return parsed(forced)
    listed = dict(listed_caches(Path("/sys/devices/system/cpu/cpu0/cache")))
    l2 = min(max(listed.get(2, _USUAL_L2_KIB), _FEWEST_KIB), _MOST_KIB)
    l3 = min(max(listed.get(3, _USUAL_L3_KIB), l2), _MOST_KIB)
    return Model(256 * l2, 256 * l3, _line_cost(listed))


def parsed(text: str) -> Model:
    found = _FORM.fullmatch(text.replace(" ", ""))
    l2, l3, cost = map(int, found.groups()) if found else (0, 0, 0)
    if not (_FEWEST_KIB <= l2 <= l3 and cost):
        form = f"L2=1024K,L3=8192K,memory=16, with an L2 of at least {_FEWEST_KIB}K and an L3 no smaller"
        raise ValueError(f"{_VARIABLE} must look like {form}, not {text!r}")
    return Model(256 * l2, 256 * l3, cost)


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
