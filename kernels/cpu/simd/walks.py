"""A walk says where the successive steps of a loop find their data. It is a tuple in one of three forms:

| Walk                    | Address at step k                                  |
|-------------------------|----------------------------------------------------|
| (start, table)          | start + table[k]                                   |
| (start, stride)         | start + k × stride                                 |
| (start, stride, offset) | start + offset, which `onward` moves by one stride |

`start` is a pointer or a `Rows`. The last form is for a walk that goes on from one loop into the next. If
that multiplies instead, LLVM gives each pointer of an unrolled loop a counter, and runs out of registers.
"""

from typing import Any

from numba import types
from numba.core import cgutils

from .pointers import I64, INTEGERS, Ir, RowsType, emit_prefetch, instruction, moved
from .target import LINE

Walk = Any


def _address(builder: Ir, kind: Ir, walk: Ir, k: Ir) -> Ir:
    start, steps, *offset = cgutils.unpack_tuple(builder, walk)
    if kind[1] == INTEGERS:
        return moved(builder, start, builder.load(builder.gep(steps, [k])))
    return moved(builder, start, offset[0] if offset else builder.mul(k, steps))


@instruction
def address(typing: Ir, walk: Ir, k: Ir) -> Ir:
    """Returns the address at step k. A walk with an offset must have gone `onward` at each earlier step."""
    return walk[0](walk, types.int64), lambda context, builder, _, args: _address(builder, walk, *args)


@instruction
def prefetch_lines(typing: Ir, walk: Ir, k: Ir, lines: Ir) -> Ir:
    """Prefetches a constant number of lines from the address at step k into L2, unless the walk is None."""

    def emit(context: Ir, builder: Ir, signature: Ir, args: Ir) -> None:
        if walk != types.none:
            start = _address(builder, walk, args[0], args[1])
            for line in range(lines.literal_value):
                emit_prefetch(builder, moved(builder, start, I64(line * LINE)), level=2)

    return types.void(walk, types.int64, lines), emit


@instruction
def onward(typing: Ir, walk: Ir) -> Ir:
    """Returns the walk as it stands one step later. None stays None."""

    def emit(context: Ir, builder: Ir, signature: Ir, args: Ir) -> Ir:
        if walk == types.none or len(walk) == 2:
            return args[0]
        start, stride, offset = cgutils.unpack_tuple(builder, args[0])
        # Moving a lone pointer takes the fewest registers, while the pointers of a `Rows` share one offset.
        if isinstance(walk[0], RowsType):
            return builder.insert_value(args[0], builder.add(offset, stride), 2)
        return builder.insert_value(args[0], moved(builder, start, stride), 0)

    return walk(walk), emit
