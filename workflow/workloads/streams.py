"""Seeded inputs. Each array has a stream of its own, so none depends on which others were made."""

import os
import zlib
from concurrent.futures import ThreadPoolExecutor
from math import prod, sqrt

from ...kernels import lazy_numpy as np
from ...kernels.lazy_numpy import Array
from ...kernels.problems import Shape

_PIECE, _MOST_THREADS = 1 << 19, 8  # A piece of this many floats fills a huge page, and stays in the cache.


class Streams:
    """Another `draw` of the same seed gives other values."""

    def __init__(self, seed: int, draw: int = 0) -> None:
        self.seed, self.draw = seed, draw

    def __call__(self, name: str) -> "np.random.Generator":
        return np.random.default_rng(self._entropy(name))

    def normal(self, name: str, shape: Shape) -> Array:
        return self(name).standard_normal(shape, np.float32)

    def uniform(self, name: str, shape: Shape, std: float) -> Array:
        """A large array is filled in pieces on several threads, with the values that one stream gives."""
        values = np.empty(prod(shape), np.float32)

        def fill(start: int) -> None:
            piece, stream = values[start : start + _PIECE], np.random.PCG64(self._entropy(name))
            stream.advance(start // 2)  # Each of its steps gives two floats.
            np.random.Generator(stream).random(dtype=np.float32, out=piece)
            piece -= 0.5
            piece *= sqrt(12) * std

        if values.size <= _PIECE:
            fill(0)
        else:
            with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as pool:
                list(pool.map(fill, range(0, values.size, _PIECE)))
        return values.reshape(shape)

    def _entropy(self, name: str) -> list[int]:
        return [self.seed, self.draw, zlib.crc32(name.encode())]
