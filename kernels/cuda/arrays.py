"""Memory and arrays on the device. Nothing here needs a compiler."""

import weakref
from dataclasses import dataclass, replace
from importlib import import_module
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..problems import Shape
from .driver import Driver
from .launch import WORD, ceil_div


class Allocation:
    """Device memory that is freed when this object is garbage collected."""

    def __init__(self, driver: Driver, words: int) -> None:
        self.words = words
        self.address = driver.allocate(max(words, 1) * WORD)
        weakref.finalize(self, driver.free, self.address).atexit = False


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

    def as_bits(self) -> "DeviceArray":
        """Returns the same memory as integers, for a type that `__cuda_array_interface__` has no name for."""
        return replace(self, dtype=np.dtype(f"i{self.dtype.itemsize}"))

    def overlaps(self, other: object) -> bool:
        return (
            isinstance(other, DeviceArray) and self.span[0] < other.span[1] and other.span[0] < self.span[1]
        )

    def copy_to_host(self) -> NDArray[Any]:
        if not self.size:
            return np.empty(self.shape, self.dtype)
        return self._view_of(self._download()).copy()

    def copy_from_host(self, values: Any) -> None:
        """Does `self[...] = values`. The bytes between the elements of a strided view are preserved."""
        if not self.size:
            return
        low, high = self.span
        has_gaps = high - low != self.size * self.dtype.itemsize
        raw = self._download() if has_gaps else np.empty(high - low, np.uint8)
        self._view_of(raw)[...] = values
        self.driver.upload(low, raw)

    def _download(self) -> NDArray[np.uint8]:
        """Returns a host copy of all the bytes in `span`."""
        low, high = self.span
        raw = np.empty(high - low, np.uint8)
        self.driver.download(low, raw)
        return raw

    def _view_of(self, raw: NDArray[np.uint8]) -> NDArray[Any]:
        """Returns a NumPy view of this array's elements in `raw`, a host copy of the bytes in `span`."""
        return np.ndarray(self.shape, self.dtype, raw, self.address - self.span[0], self.strides)


def dense(driver: Driver, shape: Shape, allocation: Allocation | None = None) -> DeviceArray:
    """Returns a row-major float32 array in `allocation`, or in new memory if none is given."""
    allocation = allocation or Allocation(driver, prod(shape))
    return DeviceArray(
        driver, allocation.address, shape, _dense_strides(shape, WORD), np.dtype(np.float32), allocation
    )


def like(driver: Driver, array: NDArray[Any]) -> DeviceArray:
    """Allocates an uninitialised array with a host array's shape and dtype, column-major if that one is."""
    allocation = Allocation(driver, ceil_div(array.nbytes, WORD))
    is_transposed = array.flags.f_contiguous and not array.flags.c_contiguous
    order = -1 if is_transposed else 1
    strides = _dense_strides(array.shape[::order], array.itemsize)[::order]
    return DeviceArray(driver, allocation.address, array.shape, strides, array.dtype, allocation)


def adopt(driver: Driver, name: str, array: Any) -> DeviceArray:
    """Returns a view of any object with `__cuda_array_interface__`. `name` is used in error messages."""
    interface = array.__cuda_array_interface__
    if interface.get("mask") is not None:
        raise TypeError(f"{name} is a masked array")
    shape, dtype = tuple(map(int, interface["shape"])), np.dtype(interface["typestr"])
    if str(getattr(array, "dtype", "")).endswith("bfloat16"):  # The interface has no name for this type.
        dtype = np.dtype(import_module("ml_dtypes").bfloat16)
    strides = tuple(map(int, interface.get("strides") or _dense_strides(shape, dtype.itemsize)))
    address, read_only = interface["data"]
    if any(each % dtype.itemsize for each in (address or 0, *strides)):
        raise ValueError(f"the elements of {name} are not aligned to their size")
    return DeviceArray(driver, address or 0, shape, strides, dtype, array, not read_only)


def _dense_strides(shape: Shape, itemsize: int) -> tuple[int, ...]:
    return tuple(itemsize * prod(shape[axis + 1 :]) for axis in range(len(shape)))
