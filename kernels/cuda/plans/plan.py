"""A planned problem: its launches, and how its named arrays are laid out on the device."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...problems import Pass, Shape
from ..launch import WORD, Launch, Pointer, buffer_sizes

NHWC = (0, 2, 3, 1)
RSCK = (2, 3, 1, 0)


@dataclass(frozen=True)
class Stored:
    """The layout of an array on the device: `array.reshape(view).transpose(axes)`, padded with zeros."""

    pointer: Pointer
    shape: Shape
    view: Shape
    axes: tuple[int, ...]
    dtype: type = np.float32

    @property
    def words(self) -> int:
        """The number of words that hold the array, not counting the padding."""
        return min(prod(self.shape), self.pointer.size)

    def pack(self, array: NDArray[Any]) -> NDArray[Any]:
        """Returns the words to upload for a host array, padding included."""
        if array.shape != self.shape or array.dtype != self.dtype:
            expected = f"{np.dtype(self.dtype)} of shape {self.shape}"
            raise ValueError(
                f"{self.pointer.buffer} must be {expected}, not {array.dtype} of shape {array.shape}"
            )
        words = array.reshape(self.view).transpose(self.axes).ravel()
        return np.pad(words, (0, self.pointer.size - words.size)) if words.size < self.pointer.size else words

    def unpack(self, words: NDArray[np.float32]) -> NDArray[Any]:
        """Returns the host array that these downloaded words hold."""
        laid: NDArray[Any] = words.view(self.dtype).reshape([self.view[axis] for axis in self.axes])
        return laid.transpose(np.argsort(self.axes)).reshape(self.shape)


class Flags(Stored):
    """The layout of flags(m, k) with one bit per flag: each of the k terms gets a row of packed words."""

    def pack(self, array: NDArray[Any]) -> NDArray[Any]:
        if array.shape != self.shape:
            raise ValueError(f"flags must have shape {self.shape}, not {array.shape}")
        padded = np.pad(array.T != 0, ((0, 0), (0, -self.shape[0] % 32)))
        return np.packbits(padded, axis=1, bitorder="little").ravel().view(np.uint32)

    def unpack(self, words: NDArray[np.float32]) -> NDArray[Any]:
        m, k = self.shape
        return np.unpackbits(words.view(np.uint8).reshape(k, -1), axis=1, count=m, bitorder="little").T


class Tokens(Stored):
    """The layout of tokens or a mask, whose integers or booleans are kept as floats."""

    def pack(self, array: NDArray[Any]) -> NDArray[Any]:
        return super().pack(array.astype(np.float32))


def stored(name: str, shape: Shape, axes: tuple[int, ...] = (), words: int = 0, view: Shape = ()) -> Stored:
    view = view or shape
    return Stored(Pointer(name, words or prod(shape)), shape, view, axes or tuple(range(len(view))))


@dataclass(frozen=True)
class Plan:
    inputs: Mapping[str, Stored]
    outputs: Mapping[str, Stored]
    passes: Mapping[Pass, list[Launch]]
    tables: Mapping[Pointer, NDArray[Any]] = field(default_factory=dict)  # constants to upload once

    @property
    def launches(self) -> list[Launch]:
        return [launch for launches in self.passes.values() for launch in launches]

    @property
    def buffers(self) -> dict[str, int]:
        """The number of words to allocate for each buffer."""
        named = [each.pointer for each in (*self.inputs.values(), *self.outputs.values())]
        return buffer_sizes([*named, *(pointer for launch in self.launches for pointer in launch.pointers)])

    @property
    def nbytes(self) -> int:
        return sum(self.buffers.values()) * WORD

    @property
    def choices(self) -> dict[str, str]:
        """The algorithms and tiles that were chosen, for each pass and layer."""
        found: dict[str, list[str]] = {}
        for name, launches in self.passes.items():
            for launch in launches:
                if launch.choice:
                    found.setdefault(f"{name} {launch.layer}".strip(), []).append(launch.choice)
        return {key: "; ".join(choices) for key, choices in found.items()}
