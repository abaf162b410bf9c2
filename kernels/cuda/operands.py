"""The named tuples that kernels take. Planning fills them in; on the device a `Pointer` is an address."""

from math import inf
from typing import NamedTuple

from ..problems import Window
from .launch import NULL, Pointer

VECTOR = 4  # floats in a 128-bit access
FEW_ROWS = 8  # the largest batch that the streaming fully connected kernels take
FEW_ROWS_THREADS = 128
FEW_ROWS_OUTPUTS = 8  # that a block of the forward kernel computes
FEW_ROWS_INPUTS = 32  # whose gradient a block of the backward kernel computes
REDUCTION_THREADS = 256
IN_FLIGHT = 4  # loads that a thread of a streaming kernel issues before it uses any
SIGMOID, SILU, HARDSWISH = 1, 2, 3  # what an elementwise kernel applies; 0 is nothing


class Divisor(NamedTuple):
    """Division by multiplying: n // value is (high word of n × multiplier, plus n) >> shift, for n < 2³¹."""

    value: int
    multiplier: int
    shift: int


def divisor(value: int) -> Divisor:
    shift = (value - 1).bit_length()
    multiplier = (2**32 * (2**shift - value)) // value + 1
    return Divisor(value, multiplier - 2**32 * (multiplier >= 2**31), shift)


class Matrix(NamedTuple):
    """Row-major, with `pitch` words between rows, and `stride` between the matrices of a batch."""

    data: Pointer
    pitch: int
    stride: int = 0


class Output(NamedTuple):
    """A `Matrix` to write, and what happens to a value v on its way there, in this order:

    v × alpha × scale[0], plus bias[column], zero unless mask > 0, plus beta × the old value,
    clipped to [low, high].
    The mask is laid out like the data. A null pointer or a zero beta leaves its part out, unread.
    """

    data: Pointer
    pitch: int
    stride: int = 0
    alpha: float = 1.0
    scale: Pointer = NULL
    bias: Pointer = NULL
    mask: Pointer = NULL
    beta: float = 0.0
    low: float = -inf
    high: float = inf

    def for_writing(self) -> "Output":
        return self._replace(data=self.data.for_writing())

    def shifted(self, words: int) -> "Output":
        """The same, from a later row on."""
        return self._replace(data=self.data + words, mask=self.mask + words if self.mask.buffer else NULL)


class Broadcast(NamedTuple):
    """An NHWC operand, with its step in words along each axis: 0 where it is broadcast."""

    data: Pointer
    image: int = 0
    down: int = 0
    across: int = 0
    channel: int = 0


class Axis(NamedTuple):
    """A window along one axis: at position p, tap t reads p × stride − pad + t × dilation, if within size."""

    size: int
    positions: Divisor
    taps: Divisor
    stride: Divisor
    pad: int
    dilation: int


class Sides(NamedTuple):
    down: Divisor
    across: Divisor


class Dimension(NamedTuple):
    """One axis of a copy, with its step in words on each side."""

    size: Divisor
    source: int
    target: int


class Patches(NamedTuple):
    """An NHWC image seen as a matrix: row (n, y, x) is a position, column (r, s, c) a tap and a channel."""

    data: Pointer
    pitch: int
    stride: int  # between the groups of a convolution
    channels: Divisor
    down: Axis
    across: Axis


class Filters(NamedTuple):
    """Weights (tap, c, k) seen as a matrix with rows c and columns (tap, k)."""

    data: Pointer
    pitch: int
    stride: int
    channels: int
    filters: Divisor


class Sizes(NamedTuple):
    """An m × k by k × n product. Block (tile, part, batch) sums `chunk` terms into its part of the output."""

    m: int
    n: int
    k: int
    tiles_across: Divisor
    chunk: int
    part_stride: int


class Tiling(NamedTuple):
    """Winograd tiles over an NHWC image. Row i of tile row y is image row top + y × step + direction × i.

    Columns go likewise. Direction −1 mirrors each tile, which has the effect of flipping the filter.
    """

    height: int
    width: int
    channels: Divisor
    down: Divisor
    across: Divisor
    top: int
    left: int
    step: int
    direction: int
    items: int  # tiles × channels: the size of one plane


def aligned(*values: Pointer | int) -> bool:
    """Whether these offsets, pitches and extents all allow 128-bit accesses."""
    return all((each.offset if isinstance(each, Pointer) else each) % VECTOR == 0 for each in values)


def width_for(*values: Pointer | int) -> int:
    return VECTOR if aligned(*values) else 1


def placement(matrix: Matrix | Output | Patches | Filters) -> list[Pointer | int]:
    """All that decides whether the starts of its rows are aligned."""
    extras = [matrix.bias, matrix.mask] if isinstance(matrix, Output) else []
    return [matrix.data, matrix.pitch, matrix.stride, *extras]


def axis(window: Window, which: int, size: int, positions: int) -> Axis:
    return Axis(
        size,
        divisor(positions),
        divisor(window.kernel[which]),
        divisor(window.stride[which]),
        window.pad[which],
        window.dilation[which],
    )
