"""Places the buffers of a pass in one array. Those that are never needed together share memory."""

from collections.abc import Iterable, Mapping, Sequence

from .memory import round_up
from .target import LINE


def place(sizes: Mapping[str, int], uses: Sequence[Iterable[str]]) -> tuple[dict[str, int], int]:
    """The offset of each buffer in `sizes` that some step uses, and the floats that they need in all.

    A buffer is live from the first step that uses it to the last. The lowest gap that fits is taken, so the
    memory that a layer writes is likely to be in the cache from the layer before last.
    """
    last = {name: index for index, names in enumerate(uses) for name in names if name in sizes}
    offsets: dict[str, int] = {}
    live: list[tuple[int, int, str]] = []
    total = 0
    for index, names in enumerate(uses):
        for name in names:
            if name in sizes and name not in offsets:
                size, start = round_up(sizes[name], LINE), 0
                for begin, end, _ in sorted(live):
                    if begin - start >= size:
                        break
                    start = end
                offsets[name], total = start, max(total, start + size)
                live.append((start, start + size, name))
        live = [each for each in live if last[each[2]] > index]
    return offsets, total
