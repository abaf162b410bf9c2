"""A PTX interpreter that reports errors which a GPU would let pass. `docs/cuda-testing.md` lists them.

memory = GlobalMemory()
x = memory.allocate(4 * 100)
memory.write(x, np.ones(100, np.float32))
launch(load(text), memory, grid=(1, 1, 1), block=(128, 1, 1), arguments=[np.uint64(x), np.int32(100)])
"""

from .execution import launch
from .faults import (
    BadLaunch,
    Divergence,
    Fault,
    Misaligned,
    OutOfBounds,
    Race,
    Runaway,
    Trap,
    Uninitialised,
    Unsupported,
)
from .graphs import Graph, MissingEdge
from .limits import check_launch
from .memory import GlobalMemory, Hollow
from .program import Kernel, load
from .races import Footprint

__all__ = [
    "BadLaunch",
    "Divergence",
    "Fault",
    "Footprint",
    "GlobalMemory",
    "Graph",
    "Hollow",
    "Kernel",
    "Misaligned",
    "MissingEdge",
    "OutOfBounds",
    "Race",
    "Runaway",
    "Trap",
    "Uninitialised",
    "Unsupported",
    "check_launch",
    "launch",
    "load",
]
