"""The tile shapes for which the matrix product is compiled."""

from dataclasses import dataclass
from typing import Literal

# A form says how the product reads a(m, k) and b(k, n). In the first four, "t" marks an operand that is
# stored transposed. "gated" is "nt" with the code for an activation. "bits" reads a from packed flags. The
# last three are a convolution and its two gradients.
Form = Literal["nn", "nt", "tn", "tt", "gated", "bits", "conv", "convdx", "convdw"]


@dataclass(frozen=True)
class Tile:
    """A block computes m × n outputs, `depth` terms at a time. Each thread holds rows × columns of them."""

    m: int
    n: int
    depth: int
    rows: int
    columns: int
    resident: int  # how many blocks must fit on a multiprocessor at once
    efficiency: float  # a rough share of the GPU's peak, used only to rank the candidates for a trial

    @property
    def threads(self) -> int:
        return self.m * self.n // (self.rows * self.columns)

    def __str__(self) -> str:
        return f"{self.m}x{self.n}x{self.depth}"


LARGE = Tile(128, 128, 8, 16, 8, resident=2, efficiency=0.75)
TALL = Tile(128, 64, 16, 8, 8, resident=3, efficiency=0.68)
SQUARE = Tile(64, 64, 16, 8, 4, resident=4, efficiency=0.58)
SMALL = Tile(32, 32, 16, 4, 4, resident=8, efficiency=0.42)
