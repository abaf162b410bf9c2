"""Arrays for kernels to work on. All of them are made while planning; running a plan allocates none."""

import mmap
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import accumulate, pairwise
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...problems import Shape
from ..simd.target import LINE

Array = NDArray[np.float32]
Table = NDArray[np.int64]

_SLAB = 1 << 22  # floats
_WORTH_THREADS = 1 << 20  # floats
_NOTHING = np.empty(0, np.float32)


def empty(shape: Shape) -> Array:
    """Starts on a cache line, so that whole vectors do not straddle two."""
    size = prod(shape)
    spare = np.empty(size + LINE, np.float32)
    start = -spare.ctypes.data // spare.itemsize % LINE
    return spare[start : start + size].reshape(shape)


def zeros(shape: Shape) -> Array:
    array = empty(shape)
    array.fill(0)
    return array


def assign(target: Array, values: Array, threads: int) -> None:
    """target[...] = values. A large copy is split among the threads."""
    values = np.broadcast_to(values, target.shape)
    if threads < 2 or target.size < _WORTH_THREADS:
        target[...] = values
        return
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(np.copyto, np.array_split(target, threads), np.array_split(values, threads)))


def releasable(shape: Shape) -> Array:
    """An array on pages of its own, which `release` can hand back whatever the allocator's policy."""
    pages = mmap.mmap(-1, prod(shape) * _NOTHING.itemsize, mmap.MAP_PRIVATE)
    with suppress(AttributeError, OSError):  # not every system has huge pages
        pages.madvise(mmap.MADV_HUGEPAGE)
    return np.ndarray(shape, np.float32, pages)


def release(array: Array) -> None:
    """A `releasable` array loses its values and keeps its address. It takes no memory until it is written."""
    assert isinstance(array.base, mmap.mmap)
    array.base.madvise(mmap.MADV_DONTNEED)


def steps(array: NDArray[Any]) -> tuple[int, ...]:
    """Strides, in elements."""
    return tuple(stride // array.itemsize for stride in array.strides)


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def round_up(a: int, multiple: int) -> int:
    return ceil_div(a, multiple) * multiple


def carve(memory: Array, sizes: Iterable[int]) -> list[Array]:
    """Consecutive parts of a flat array."""
    return [memory[start:end] for start, end in pairwise(accumulate(sizes, initial=0))]


class Workspace:
    """What the steps of one plan share: the threads, and arrays that no step needs once it is over.

    If the weights are `fixed`, steps may add stages to `preparation`, to be run after weights change.
    A step that does so reads its weights nowhere else.
    """

    def __init__(self, threads: int, *, fixed: bool = False) -> None:
        self.threads, self.fixed = threads, fixed
        self.preparation: list[list[Any]] = []
        self._arrays: dict[str, Array] = {}
        self._idle: set[str] = set()  # roles that only earlier passes have asked for
        self._spare = _NOTHING

    def lasting(self, shape: Shape) -> Array:
        """An array of the caller's own. Small ones lie side by side, so that they need few pages."""
        size = prod(shape)
        if size > _SLAB // 2:
            return empty(shape)
        if size > self._spare.size:
            self._spare = empty((_SLAB,))
        array, self._spare = self._spare[:size], self._spare[round_up(size, LINE) :]
        return array.reshape(shape)

    def temporary(self, role: str, shape: Shape) -> Array:
        """An array that other steps overwrite if they ask for the same role."""
        size = prod(shape)
        self._idle.discard(role)
        if role not in self._arrays or self._arrays[role].size < size:
            self._arrays[role] = self._room_for(size)
        return self._arrays[role][:size].reshape(shape)

    def begin_pass(self) -> None:
        """No step so far runs together with a later one, so its temporaries may serve other roles."""
        self._idle = set(self._arrays)

    def _room_for(self, size: int) -> Array:
        donor = max(sorted(self._idle), key=lambda role: self._arrays[role].size, default=None)
        if donor is None or self._arrays[donor].size < size:
            # An outgrown array lives on in earlier steps, while pages that are never touched cost nothing.
            return empty((size + size // 32,))
        whole = self._arrays[donor]
        start = (whole.size - size) // LINE * LINE
        self._arrays[donor] = whole[:start]
        return whole[start:]

    def share(self, items: int, cost: float) -> int:
        """How many items to give each task, when one takes about `cost` cycles."""
        worthwhile = int(TASK_CYCLES / max(cost, 1)) + 1
        tasks = min(TASKS_PER_THREAD * self.threads, max(items // worthwhile, 1))
        if tasks > self.threads:
            tasks -= tasks % self.threads
        return max(ceil_div(items, tasks), 1)


TASK_CYCLES = 10_000  # less work than this is not worth moving to another core
TASKS_PER_THREAD = 8  # enough that a thread which is held up does not keep the others waiting long
