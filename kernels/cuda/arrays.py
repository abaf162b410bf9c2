"""Arrays on the device, and the moves between a caller's layout and a plan's."""

from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..problems import Shape
from . import catalogue
from .driver import Driver
from .launch import WORD, Launch, Pointer, over
from .operands import Dimension, divisor
from .runtime import Allocation, Memory


@dataclass(frozen=True, eq=False)
class DeviceArray:
    """A view of device memory, which other libraries can take through `__cuda_array_interface__`."""

    driver: Driver
    address: int
    shape: Shape
    strides: tuple[int, ...]  # in bytes
    dtype: np.dtype[Any]
    owner: object  # keeps the memory alive
    writeable: bool = True

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return {
            "version": 3,
            "shape": self.shape,
            "typestr": self.dtype.str,
            "data": (self.address if self.size else 0, not self.writeable),
            "strides": None if self.contiguous else self.strides,
        }

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def contiguous(self) -> bool:
        dense = _dense_strides(self.shape, self.dtype.itemsize)
        return all(n == 1 or a == b for n, a, b in zip(self.shape, self.strides, dense, strict=True))

    @property
    def span(self) -> tuple[int, int]:
        """The half-open range of addresses that holds all the elements."""
        reaches = [(n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True)]
        low, high = sum(min(0, each) for each in reaches), sum(max(0, each) for each in reaches)
        return self.address + low, self.address + high + self.dtype.itemsize

    def transpose(self, axes: tuple[int, ...]) -> "DeviceArray":
        shape, strides = (tuple(values[axis] for axis in axes) for values in (self.shape, self.strides))
        return DeviceArray(self.driver, self.address, shape, strides, self.dtype, self.owner, self.writeable)

    def overlaps(self, other: object) -> bool:
        return (
            isinstance(other, DeviceArray) and self.span[0] < other.span[1] and other.span[0] < self.span[1]
        )

    def copy_to_host(self) -> NDArray[Any]:
        if not self.size:
            return np.empty(self.shape, self.dtype)
        low, high = self.span
        raw = np.empty(high - low, np.uint8)
        self.driver.download(low, raw)
        return np.ndarray(self.shape, self.dtype, raw, self.address - low, self.strides).copy()


def dense(driver: Driver, shape: Shape, allocation: Allocation | None = None) -> DeviceArray:
    """A row-major float32 array, in new memory unless some is given."""
    allocation = allocation or Allocation(driver, prod(shape))
    return DeviceArray(
        driver, allocation.address, shape, _dense_strides(shape, WORD), np.dtype(np.float32), allocation
    )


def adopt(driver: Driver, name: str, array: Any) -> DeviceArray:
    """A view of anything that has `__cuda_array_interface__`."""
    interface = array.__cuda_array_interface__
    if interface.get("mask") is not None:
        raise TypeError(f"{name} is a masked array")
    shape, dtype = tuple(map(int, interface["shape"])), np.dtype(interface["typestr"])
    strides = tuple(map(int, interface.get("strides") or _dense_strides(shape, dtype.itemsize)))
    address, read_only = interface["data"]
    if any(each % dtype.itemsize for each in (address or 0, *strides)):
        raise ValueError(f"the elements of {name} are not aligned to their size")
    return DeviceArray(driver, address or 0, shape, strides, dtype, array, not read_only)


def assign(target: DeviceArray, source: DeviceArray) -> None:
    """target[...] = source, for float32 arrays of one shape that do not overlap."""
    if not source.size:
        return
    arrays = {"source": source, "target": target}
    read, written = (
        Pointer(name, (a.span[1] - a.span[0]) // WORD, (a.address - a.span[0]) // WORD)
        for name, a in arrays.items()
    )
    axes = [
        (n, a // WORD, b // WORD)
        for n, a, b in zip(source.shape, source.strides, target.strides, strict=True)
        if n > 1
    ]
    axes = [(1, 0, 0)] * (4 - len(axes)) + axes
    outer, inner = axes[:-4], axes[-4:]
    count, dimensions = prod(n for n, _, _ in inner), [Dimension(divisor(n), a, b) for n, a, b in inner]

    def launch(index: tuple[int, ...]) -> Launch:
        a, b = (sum(i * axis[side] for i, axis in zip(index, outer, strict=True)) for side in (1, 2))
        return over(count, catalogue.REARRANGE, read + a, written.for_writing() + b, *dimensions, count)

    memory = Memory(source.driver, {}, {name: array.span[0] for name, array in arrays.items()})
    memory.run([launch(index) for index in np.ndindex(*(n for n, _, _ in outer))])


def _dense_strides(shape: Shape, itemsize: int) -> tuple[int, ...]:
    return tuple(itemsize * prod(shape[axis + 1 :]) for axis in range(len(shape)))
