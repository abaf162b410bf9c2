"""Makes the arrays that kernels work on. All are made while planning, so running a plan allocates nothing."""

import mmap
from collections.abc import Callable, Hashable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import accumulate, pairwise
from math import prod
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from ...problems import Shape
from ..simd.target import LINE

Array = NDArray[np.float32]
Table = NDArray[np.int64]

Kept = TypeVar("Kept")

_SLAB_FLOATS = 1 << 22
ROLES = 16  # There are fewer roles of private arrays than this.
_THREADED_COPY_FLOATS = 1 << 20
_NO_FLOATS = np.empty(0, np.float32)


def empty(shape: Shape) -> Array:
    """Returns an array that starts on a cache line, so that no whole vector straddles two lines."""
    size = prod(shape)
    spare = np.empty(size + LINE, np.float32)
    start = -spare.ctypes.data // spare.itemsize % LINE
    return spare[start : start + size].reshape(shape)


def zeros(shape: Shape) -> Array:
    array = empty(shape)
    array.fill(0)
    return array


def assign(target: Array, values: Array, threads: int) -> None:
    """Sets target[...] = values. A large copy is split among the threads."""
    values = np.broadcast_to(values, target.shape)
    if threads < 2 or target.size < _THREADED_COPY_FLOATS:
        target[...] = values
        return
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(np.copyto, np.array_split(target, threads), np.array_split(values, threads)))


def releasable(shape: Shape) -> Array:
    """Returns an array on pages of its own, which `release` can hand back whatever the allocator's policy."""
    pages = mmap.mmap(-1, prod(shape) * _NO_FLOATS.itemsize, mmap.MAP_PRIVATE)
    with suppress(AttributeError, OSError):  # Not every system has huge pages.
        pages.madvise(mmap.MADV_HUGEPAGE)
    return np.ndarray(shape, np.float32, pages)


def release(array: Array) -> None:
    """Frees the pages of a `releasable` array. It loses its values, but can be written again in place."""
    assert isinstance(array.base, mmap.mmap)
    array.base.madvise(mmap.MADV_DONTNEED)


def steps(array: NDArray[Any]) -> tuple[int, ...]:
    """Returns an array's strides, counted in elements."""
    return tuple(stride // array.itemsize for stride in array.strides)


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def round_up(a: int, multiple: int) -> int:
    return ceil_div(a, multiple) * multiple


def carve(memory: Array, sizes: Iterable[int]) -> list[Array]:
    """Cuts a flat array into consecutive parts of the given sizes."""
    return [memory[start:end] for start, end in pairwise(accumulate(sizes, initial=0))]


class Privates:
    """The arrays of which each thread has its own copy, by role. They start as zeros.

    Plans are made with stand-ins, whose pages are never touched. A running thread looks up its own copy in
    `addresses`, so that a role can grow without leaving a smaller array in use.
    """

    def __init__(self, threads: int) -> None:
        self.addresses = np.zeros((threads, ROLES), np.int64)  # Role 0 is for all that is not private.
        self._roles: dict[str, int] = {}
        self.copies: dict[int, Array] = {}
        self._stand_ins: list[tuple[int, Array]] = []

    def stand_in(self, name: str, size: int, allocate: Callable[[int], Array]) -> Array:
        role = self._roles.setdefault(name, len(self._roles) + 1)
        if role not in self.copies or self.copies[role].shape[1] < size:
            shape = len(self.addresses), round_up(size + 1, 2 * LINE)
            self.copies[role] = allocate(prod(shape))[: prod(shape)].reshape(shape)
            self.copies[role].fill(0)  # A register tile may read spare rows, and subnormal floats are slow.
            self._stand_ins.append((role, releasable(shape[1:])))
            self.addresses[:, role] = [each.ctypes.data for each in self.copies[role]]
        return next(array for each, array in reversed(self._stand_ins) if each == role)[:size]

    def relative(self, words: Table) -> tuple[Table, Table]:
        """Returns the role that each word points into, and the words with such addresses made offsets."""
        roles, offsets = np.zeros_like(words), words.copy()
        for role, array in self._stand_ins:
            inside = (words >= array.ctypes.data) & (words < array.ctypes.data + array.nbytes)
            roles[inside] = role
            offsets[inside] -= array.ctypes.data
        return roles, offsets


class Workspace:
    """Holds what the steps of one plan share: the number of threads, and their temporary arrays.

    `fixed` says that the weights stay the same from run to run. A step may then add stages to `preparation`,
    which is run only after the weights change. Such a step must read its weights nowhere else.
    """

    def __init__(self, threads: int, *, fixed: bool = False) -> None:
        self.threads, self.fixed = threads, fixed
        self.preparation: list[list[Any]] = []
        self._arrays: dict[str, Array] = {}
        self._idle: set[str] = set()  # Only earlier passes have asked for these roles.
        self._spare = _NO_FLOATS
        self.privates = Privates(threads)
        self._prepared: dict[Hashable, Any] = {}

    def lasting(self, shape: Shape) -> Array:
        """Returns an array that no other step uses. Small ones lie side by side, so they need few pages."""
        size = prod(shape)
        if size > _SLAB_FLOATS // 2:
            return empty(shape)
        if size > self._spare.size:
            self._spare = empty((_SLAB_FLOATS,))
        array, self._spare = self._spare[:size], self._spare[round_up(size, LINE) :]
        return array.reshape(shape)

    def temporary(self, role: str, shape: Shape) -> Array:
        """Returns an array that is shared with every other step that asks for the same role."""
        size = prod(shape)
        self._idle.discard(role)
        if role not in self._arrays or self._arrays[role].size < size:
            self._arrays[role] = self._room_for(size)
        return self._arrays[role][:size].reshape(shape)

    def private(self, role: str, shape: Shape) -> Array:
        """Returns a temporary array of which each thread has its own copy. Only a series may use it."""
        return self.privates.stand_in(role, prod(shape), self._room_for).reshape(shape)

    def prepared(self, w: Array, form: Hashable, make: Callable[["Workspace"], Kept]) -> Kept:
        """Returns make(workspace), which plans the preparation of weights. Each form is made once."""
        key = w.ctypes.data, w.shape, form
        if key not in self._prepared:
            self._prepared[key] = make(self)
        kept: Kept = self._prepared[key]
        return kept

    def begin_pass(self) -> None:
        """Declares that later steps never run together with earlier ones, so may reuse their temporaries."""
        self._arrays |= {f"private {id(each)}": each.ravel() for each in self.privates.copies.values()}
        self._idle, self.privates = set(self._arrays), Privates(self.threads)

    def _room_for(self, size: int) -> Array:
        """Returns memory from the end of the largest idle temporary if it fits there, or else new memory."""
        donor = max(sorted(self._idle), key=lambda role: self._arrays[role].size, default=None)
        if donor is None or self._arrays[donor].size < size:
            # Allocate a little extra: an outgrown array stays alive in the steps that already use it, while
            # pages that are never touched cost nothing.
            return empty((size + size // 32,))
        whole = self._arrays[donor]
        start = (whole.size - size) // LINE * LINE
        self._arrays[donor] = whole[:start]
        return whole[start:]

    def share(self, items: int, cost: float) -> int:
        """Returns how many items to give each task, when one item takes about `cost` cycles."""
        worthwhile = int(TASK_CYCLES / max(cost, 1)) + 1
        tasks = min(TASKS_PER_THREAD * self.threads, max(items // worthwhile, 1))
        if tasks > self.threads:
            tasks -= tasks % self.threads
        return max(ceil_div(items, tasks), 1)


class SeriesWorkspace(Workspace):
    """The workspace of steps that one thread will run as a series. All its temporary arrays are private."""

    def __init__(self, whole: Workspace) -> None:
        super().__init__(1, fixed=whole.fixed)
        self._whole = whole

    def lasting(self, shape: Shape) -> Array:
        return self._whole.lasting(shape)

    def temporary(self, role: str, shape: Shape) -> Array:
        return self._whole.private(role, shape)

    def private(self, role: str, shape: Shape) -> Array:
        return self._whole.private(role, shape)

    def prepared(self, w: Array, form: Hashable, make: Callable[[Workspace], Kept]) -> Kept:
        return self._whole.prepared(w, form, make)

    def share(self, items: int, cost: float) -> int:
        return max(items, 1)


TASK_CYCLES = 10_000  # Less work than this is not worth moving to another core.
TASKS_PER_THREAD = 8  # With this many, a thread that is held up does not keep the others waiting long.
