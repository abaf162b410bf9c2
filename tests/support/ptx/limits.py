"""The driver's limits on a launch, from the CUDA programming guide's table of technical specifications."""

from math import prod

from .faults import BadLaunch

MAX_GRID = (2**31 - 1, 65535, 65535)
MAX_BLOCK = (1024, 1024, 64)
MAX_THREADS = 1024
MAX_PARAMETER_BYTES = 4096
# A kernel that needs more must request it beforehand, as dynamic shared memory.
DEFAULT_SHARED_BYTES = 48 * 1024


def check_launch(kernel, grid, block, sizes, shared_bytes=0, shared_limit=DEFAULT_SHARED_BYTES):
    """Raises BadLaunch unless the kernel can run in this shape, with arguments of these sizes in bytes."""

    def demand(holds, complaint):
        if not holds:
            raise BadLaunch(f"kernel {kernel.name}, grid {tuple(grid)}, block {tuple(block)}: {complaint}")

    for name, shape, limits in (("grid", grid, MAX_GRID), ("block", block, MAX_BLOCK)):
        for axis, size, limit in zip("xyz", shape, limits, strict=True):
            demand(1 <= size <= limit, f"{name}.{axis} must be from 1 to {limit}")
    most = min(MAX_THREADS, prod(kernel.directives.get("maxntid", [MAX_THREADS])))
    demand(prod(block) <= most, f"a block may have at most {most} threads")
    required = (*kernel.directives.get("reqntid", block), 1, 1)[:3]
    demand(tuple(block) == required, f"the block must be {required}")
    static = kernel.static_shared
    demand(static <= DEFAULT_SHARED_BYTES, f"{static} bytes of static shared memory are too many")
    total = static + shared_bytes
    demand(shared_bytes >= 0 and total <= shared_limit, f"{total} bytes of shared memory, of {shared_limit}")
    expected = [parameter.size for parameter in kernel.parameters]
    demand(list(sizes) == expected, f"the arguments have {list(sizes)} bytes, but the parameters {expected}")
    demand(sum(sizes) <= MAX_PARAMETER_BYTES, f"the arguments exceed {MAX_PARAMETER_BYTES} bytes")
