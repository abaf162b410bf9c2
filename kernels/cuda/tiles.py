"""The shapes in which the matrix product is compiled."""

from dataclasses import dataclass
from typing import Literal

# How a(m, k) and b(k, n) are read. In the first four, "t" marks an operand that is stored transposed.
Form = Literal["nn", "nt", "tn", "tt", "bits", "conv", "convdx", "convdw"]


@dataclass(frozen=True)
class Tile:
    """A block computes m × n outputs, `depth` terms at a time. Each thread holds rows × columns of them."""

    m: int
    n: int
    depth: int
    rows: int
    columns: int
    resident: int  # blocks on a multiprocessor
    efficiency: float  # a rough share of the peak, which only ranks the candidates for a trial

    @property
    def threads(self) -> int:
        return self.m * self.n // (self.rows * self.columns)

    def __str__(self) -> str:
        return f"{self.m}x{self.n}x{self.depth}"


LARGE = Tile(128, 128, 8, 16, 8, resident=2, efficiency=0.75)
TALL = Tile(128, 64, 16, 8, 8, resident=3, efficiency=0.68)
SQUARE = Tile(64, 64, 16, 8, 4, resident=4, efficiency=0.58)
SMALL = Tile(32, 32, 16, 4, 4, resident=8, efficiency=0.42)
