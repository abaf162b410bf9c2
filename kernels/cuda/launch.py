"""Kernel launches as plain frozen data, which can be planned and checked with no device and no memory.

A launch's arguments are ints (32 bits on the device), floats (float32), `Pointer`s, and named tuples of
these, which are passed field by field. A pointer names a buffer; addresses come in when a plan is run.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from .errors import TooLarge

WORD = 4  # bytes in an element of any buffer
INDEX_LIMIT = 2**31 - 2**20  # leaves room for the indices that the last, partly empty block computes


@dataclass(frozen=True)
class Device:
    """A GPU's properties and limits. The default limits hold for every GPU since compute capability 3.0."""

    name: str
    capability: tuple[int, int]
    multiprocessors: int
    memory_bytes: int
    max_grid: tuple[int, int, int] = (2**31 - 1, 65535, 65535)
    max_threads: int = 1024
    l2_bytes: int = 0
    pci_bus_id: str = ""
    driver_cuda: int = 13  # the newest major version of CUDA that the driver runs


@dataclass(frozen=True)
class Kernel:
    """Names one variant of a kernel: the function that `device.<module>.<factory>(*options)` returns."""

    module: str
    factory: str
    options: tuple[Any, ...] = ()
    threads: int = 256
    resident: int = 1  # how many blocks must fit on a multiprocessor at once, which caps the registers

    @property
    def name(self) -> str:
        return "_".join(map(str, (self.factory, *self.options)))


@dataclass(frozen=True)
class Pointer:
    """Points at word `offset` of a named buffer that holds at least `size` words.

    `written` and `channels` declare how a launch uses the buffer, which decides which launches may overlap.
    """

    buffer: str
    size: int
    offset: int = 0
    written: bool = False
    channels: tuple[int, int] = (0, INDEX_LIMIT)  # the half-open range of NHWC channels that is touched

    def __add__(self, words: int) -> "Pointer":
        return replace(self, offset=self.offset + words)

    def for_writing(self) -> "Pointer":
        return replace(self, written=True)

    if TYPE_CHECKING:  # only code inside a kernel can index a pointer

        def __getitem__(self, index: int) -> float: ...
        def __setitem__(self, index: int, value: float) -> None: ...


NULL = Pointer("", 0)


@dataclass(frozen=True)
class Launch:
    """One launch of a kernel, with its grid and its arguments."""

    kernel: Kernel
    grid: tuple[int, int, int]
    arguments: tuple[Any, ...]
    shared_bytes: int = 0  # dynamic shared memory, in addition to what the kernel declares
    layer: str = ""  # the layer that this launch counts towards in per-layer times
    choice: str = ""  # the algorithm or tile that was chosen here, for the record's `algorithms`

    @property
    def block(self) -> tuple[int, int, int]:
        return self.kernel.threads, 1, 1

    @property
    def values(self) -> list[Pointer | int | float]:
        """The arguments as the kernel receives them, with tuples flattened."""
        return list(_flattened(self.arguments))

    @property
    def pointers(self) -> list[Pointer]:
        return [value for value in self.values if isinstance(value, Pointer) and value.buffer]

    def check(self, device: Device) -> None:
        """Raises TooLarge if this launch exceeds the device's limits or 32-bit indexing."""
        name = self.kernel.name
        for value in self.values:
            if isinstance(value, Pointer) and value.size > INDEX_LIMIT:
                raise TooLarge(
                    f"{value.buffer} has {value.size:,} elements, but the GPU kernels use 32-bit indices "
                    f"and take at most {INDEX_LIMIT:,}: use a smaller batch or shape"
                )
            if isinstance(value, int) and not -(2**31) <= value < 2**31:
                raise TooLarge(f"{name} was given the size {value:,}, which exceeds its 32-bit indices")
        if not all(1 <= size <= most for size, most in zip(self.grid, device.max_grid, strict=True)):
            raise TooLarge(f"{name} needs a grid of {self.grid}, but the GPU's limit is {device.max_grid}")
        if self.kernel.threads > device.max_threads:
            raise TooLarge(f"{name} has {self.kernel.threads} threads, but the limit is {device.max_threads}")


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def round_up(a: int, b: int) -> int:
    return ceil_div(a, b) * b


def over(count: int, kernel: Kernel, *arguments: Any) -> Launch:
    """Returns a launch with one thread for each of `count` items."""
    return Launch(kernel, (ceil_div(count, kernel.threads), 1, 1), arguments)


def buffer_sizes(pointers: Iterable[Pointer]) -> dict[str, int]:
    """Returns how many words to allocate for each buffer that these pointers name."""
    sizes: dict[str, int] = {}
    for pointer in pointers:
        sizes[pointer.buffer] = max(pointer.size, sizes.get(pointer.buffer, 0))
    return sizes


def _flattened(values: tuple[Any, ...]) -> Iterator[Pointer | int | float]:
    for value in values:
        if isinstance(value, tuple):
            yield from _flattened(value)
        else:
            yield value
