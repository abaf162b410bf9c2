"""A walk says where the successive steps of a loop find their data. It is a tuple in one of three forms:

| Walk                    | Address at step k | `onward` adds the stride to |
|-------------------------|-------------------|-----------------------------|
| (start, table)          | start + table[k]  | nothing                     |
| (start, stride)         | start             | start                       |
| (start, stride, offset) | start + offset    | offset                      |

`start` is a pointer or a `Rows`. The last form suits a `Rows`, whose pointers then share one moving offset.
A strided walk moves by addition, and not by k × stride. With the product, LLVM gives each pointer of an
unrolled loop a counter of its own, and runs out of registers.
"""

from typing import Any

from numba import types
from numba.core import cgutils

from .pointers import I64, INTEGERS, Ir, emit_prefetch, instruction, moved
from .target import LINE

Walk = Any


def _address(builder: Ir, kind: Ir, walk: Ir, k: Ir) -> Ir:
    start, steps, *offset = cgutils.unpack_tuple(builder, walk)
    if kind[1] == INTEGERS:
        return moved(builder, start, builder.load(builder.gep(steps, [k])))
    return moved(builder, start, offset[0]) if offset else start


@instruction
def address(typing: Ir, walk: Ir, k: Ir) -> Ir:
    """Returns the address at step k. A strided walk must have been moved `onward` at each earlier step."""
    return walk[0](walk, types.int64), lambda context, builder, _, args: _address(builder, walk, *args)


@instruction
def prefetch_lines(typing: Ir, walk: Ir, k: Ir, lines: Ir) -> Ir:
    """Prefetches a constant number of cache lines from the address at step k, unless the walk is None."""

    def emit(context: Ir, builder: Ir, signature: Ir, args: Ir) -> None:
        if walk != types.none:
            start = _address(builder, walk, args[0], args[1])
            for line in range(lines.literal_value):
                emit_prefetch(builder, moved(builder, start, I64(line * LINE)))

    return types.void(walk, types.int64, lines), emit


@instruction
def onward(typing: Ir, walk: Ir) -> Ir:
    """Returns the walk as it stands one step later. None stays None."""

    def emit(context: Ir, builder: Ir, signature: Ir, args: Ir) -> Ir:
        if walk == types.none or walk[1] == INTEGERS:
            return args[0]
        start, stride, *offset = cgutils.unpack_tuple(builder, args[0])
        if offset:
            return builder.insert_value(args[0], builder.add(offset[0], stride), 2)
        return builder.insert_value(args[0], moved(builder, start, stride), 0)

    return walk(walk), emit
