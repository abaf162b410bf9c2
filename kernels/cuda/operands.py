"""The named tuples that kernels take. Planning fills them in; on the device a `Pointer` is an address."""

from math import inf
from typing import NamedTuple

from ..problems import Window
from .launch import NULL, Pointer

VECTOR = 4  # floats in a 128-bit access
FEW_ROWS = 8  # the largest batch that the streaming fully connected kernels take
FEW_ROWS_THREADS = 128
FEW_ROWS_OUTPUTS = 8  # how many outputs a block of the forward kernel computes
FEW_ROWS_INPUTS = 32  # how many inputs' gradients a block of the backward kernel computes
REDUCTION_THREADS = 256
IN_FLIGHT = 4  # how many loads a thread of a streaming kernel issues before it uses the first
ATTENTION_THREADS = 128
ATTENTION_SIDE = 64  # how many queries, keys and features a block of attention works on at a time
SIGMOID, TANH, HARDSWISH = 1, 2, 3  # codes of the functions that the elementwise kernel applies; 0 is none


class Divisor(NamedTuple):
    """A divisor, with the constants that replace a division by a multiplication and a shift.

    For n < 2³¹, n // value equals (the high word of n × multiplier, plus n) >> shift.
    """

    value: int
    multiplier: int
    shift: int


def divisor(value: int) -> Divisor:
    shift = (value - 1).bit_length()
    multiplier = (2**32 * (2**shift - value)) // value + 1
    return Divisor(value, multiplier - 2**32 * (multiplier >= 2**31), shift)


class Matrix(NamedTuple):
    """A row-major matrix, with `pitch` words between rows and `stride` between the matrices of a batch."""

    data: Pointer
    pitch: int
    stride: int = 0


class Gate(NamedTuple):
    """The coefficients of one of the activations in `gates.GATES`. All zeros stand for none."""

    c0: float = 0.0
    c1: float = 0.0
    c2: float = 0.0
    c3: float = 0.0
    c4: float = 0.0
    c5: float = 0.0
    c6: float = 0.0


class Output(NamedTuple):
    """A `Matrix` to write, and what is done to each value v before it is stored, in this order:

    v is multiplied by alpha × scale[0], bias[column] is added, v is set to zero unless mask > 0, beta × the
    old value is added, v is clipped to [low, high], and the gate is applied. The mask is laid out like the
    data. A null pointer or a zero beta skips its step, and that step's memory is not read. Only the kernels
    behind linear layers and elementwise functions have the code for a gate.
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
    gate: Gate = Gate()

    def for_writing(self) -> "Output":
        return self._replace(data=self.data.for_writing())

    def shifted(self, words: int) -> "Output":
        """Returns this output with its data and its mask moved on by `words`, to start at a later row."""
        return self._replace(data=self.data + words, mask=self.mask + words if self.mask.buffer else NULL)


class Broadcast(NamedTuple):
    """An NHWC operand, with its step in words along each axis: 0 where it is broadcast."""

    data: Pointer
    image: int = 0
    down: int = 0
    across: int = 0
    channel: int = 0


class Axis(NamedTuple):
    """A sliding window along one axis of an image that has `size` pixels on that axis.

    At position p, tap t reads pixel p × stride − pad + t × dilation, unless that lies outside the image.
    """

    size: int
    positions: Divisor
    taps: Divisor
    stride: Divisor
    pad: int
    dilation: int


class Sides(NamedTuple):
    """A pair of divisors, one for the vertical axis and one for the horizontal."""

    down: Divisor
    across: Divisor


class Dimension(NamedTuple):
    """One axis of a copy, with its step in words in the source and in the target."""

    size: Divisor
    source: int
    target: int


class Patches(NamedTuple):
    """An NHWC image seen as a matrix: row (n, y, x) is a position, column (r, s, c) a tap and a channel."""

    data: Pointer
    pitch: int
    stride: int  # words from one group of a convolution to the next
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
    """The sizes of a product of an m × k and a k × n matrix, whose sum may be split into parts.

    The block at (tile, part, batch) adds up `chunk` terms. The parts' results lie `part_stride` words apart.
    """

    m: int
    n: int
    k: int
    tiles_across: Divisor
    chunk: int
    part_stride: int


class Heads(NamedTuple):
    """An array (n, heads, tokens, dim), with its step in words along each axis but the last."""

    data: Pointer
    image: int
    head: int
    pitch: int


class Scores(NamedTuple):
    """The sizes of an attention. Its blocks count through the `parts` of dim, heads, images and queries."""

    blocks_per_step: Divisor  # n × heads × parts
    heads: Divisor
    parts: Divisor
    queries: int
    keys: int
    dim: int
    causal: int
    scale: float  # A key's weight is 2 to the power of this times its product with the query.


class Tiling(NamedTuple):
    """The placement of Winograd's tiles on an NHWC image.

    Row i of a tile in tile row y is image row top + y × step + direction × i, and columns work the same way.
    A direction of −1 mirrors each tile, which has the effect of flipping the filter.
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
    """Returns whether these offsets, pitches and extents all allow 128-bit accesses."""
    return all((each.offset if isinstance(each, Pointer) else each) % VECTOR == 0 for each in values)


def width_for(*values: Pointer | int) -> int:
    """Returns how many floats one access may move: 4 if all the values are aligned, and otherwise 1."""
    return VECTOR if aligned(*values) else 1


def placement(matrix: Matrix | Output | Patches | Filters) -> list[Pointer | int]:
    """Returns the pointers and steps that must be aligned for every row of the matrix to be aligned."""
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
