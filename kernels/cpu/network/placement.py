"""Places the buffers of a pass in one array. Those that are never needed together share memory."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from ..runtime.memory import round_up
from ..simd.target import LINE


@dataclass
class _Slot:
    size: int
    busy_until: int  # This is the last step that uses the slot's current buffer.
    buffers: list[str]


def place(sizes: Mapping[str, int], uses: Sequence[Iterable[str]]) -> tuple[dict[str, int], int]:
    """Returns the offset of each buffer in `sizes` that some step uses, and the floats that they need in all.

    `uses` names the buffers of each step. A buffer is live from the first step that uses it to the last. It
    takes the free slot nearest its size, and lies in the middle of that slot. Threads share a buffer out from
    front to back, so each then writes mostly where it wrote before, and need not take those cache lines from
    another core.
    """
    last = {name: index for index, names in enumerate(uses) for name in names if name in sizes}
    lines = {name: round_up(sizes[name], 2 * LINE) for name in last}
    slots: list[_Slot] = []
    for index, names in enumerate(uses):
        for name in names:
            if name in last:
                free = [slot for slot in slots if slot.busy_until < index]
                if not free:
                    slots.append(_Slot(0, 0, []))
                size = lines[name]
                slot = min(free or slots[-1:], key=lambda each: (each.size < size, abs(each.size - size)))
                slot.size, slot.busy_until = max(slot.size, size), last.pop(name)
                slot.buffers.append(name)
    offsets: dict[str, int] = {}
    total = 0
    for slot in slots:
        offsets |= {name: total + (slot.size - lines[name]) // 2 for name in slot.buffers}
        total += slot.size
    return offsets, total
