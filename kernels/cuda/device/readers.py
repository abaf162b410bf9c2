"""How the matrix product reads its operands. A convolution is the same product with different readers.

read(operand, batch, outer, term, wanted) returns the vector at row or column `outer` and at term `term` of
the sum, or zeros if `wanted` is false. LLVM hoists whatever depends on `outer` alone out of the product's
loop.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..operands import Filters, Matrix, Patches
from ..tiles import Form
from .common import MINUS_ONE, ONE, split, split_pixel
from .intrinsics import Vector, access, as_int, device, registers, unrolled, within

load_word_if = access(1).load_if


@dataclass(frozen=True)
class Reader:
    operand: Any  # the class of the operand that `read` takes
    along_terms: bool  # true if a vector holds consecutive terms, false if consecutive rows or columns
    read: Callable[[Any, int, int, int, bool], Vector]


@device
def window_corner(x: Patches, position: int) -> tuple[int, int, int]:
    """Returns the image, top and left of the window at position (n, oy, ox). It may start in the padding."""
    n, oy, ox = split_pixel(position, x.down.positions, x.across.positions)
    return n, oy * x.down.stride.value - x.down.pad, ox * x.across.stride.value - x.across.pad


@device
def locate(x: Patches, group: int, position: int, tap: int) -> tuple[bool, int]:
    """Returns whether row (n, oy, ox), column (r, s, c) of the patches is in the image, and its index."""
    n, top, left = window_corner(x, position)
    rest, c = split(tap, x.channels)
    r, s = split(rest, x.across.taps)
    down, right = r * x.down.dilation, s * x.across.dilation
    corner = ((n * x.down.size + top) * x.across.size + left) * x.pitch + group * x.stride
    inside = within(top + down, x.down.size) & within(left + right, x.across.size)
    return inside, corner + ((down * x.across.size + right) * x.pitch + c)


def readers(form: Form, width: int) -> tuple[Reader, Reader]:
    """Returns the readers of a and b for this form."""
    load, load_if, _ = access(width)

    @device
    def along_rows(a: Matrix, batch: int, row: int, term: int, wanted: bool) -> Vector:
        return load_if(wanted, a.data, batch * a.stride + row * a.pitch + term)

    @device
    def down_columns(a: Matrix, batch: int, column: int, term: int, wanted: bool) -> Vector:
        return load_if(wanted, a.data, batch * a.stride + column + term * a.pitch)

    @device
    def signs(a: Matrix, batch: int, row: int, term: int, wanted: bool) -> Vector:
        """Reads packed flags as ±1. Past the last term it gives −1, which is harmless as b is zero there."""
        bits = as_int(load_word_if(wanted, a.data, (row >> 5) + term * a.pitch)[0]) >> (row & 31)
        values = registers(width)
        for lane in unrolled(width):
            values[lane] = ONE if (bits >> lane) & 1 != 0 else MINUS_ONE
        return load(values, 0)

    @device
    def patch_rows(x: Patches, group: int, position: int, tap: int, wanted: bool) -> Vector:
        inside, index = locate(x, group, position, tap)
        return load_if(wanted & inside, x.data, index)

    @device
    def patch_columns(x: Patches, group: int, tap: int, position: int, wanted: bool) -> Vector:
        inside, index = locate(x, group, position, tap)
        return load_if(wanted & inside, x.data, index)

    @device
    def filters(w: Filters, group: int, c: int, term: int, wanted: bool) -> Vector:
        tap, k = split(term, w.filters)
        return load_if(wanted, w.data, group * w.stride + c * w.pitch + (tap * (w.channels * w.pitch) + k))

    rows, columns = Reader(Matrix, True, along_rows), Reader(Matrix, False, down_columns)
    return {
        "nn": (rows, columns),
        "nt": (rows, rows),
        "gated": (rows, rows),
        "tn": (columns, columns),
        "tt": (columns, rows),
        "bits": (Reader(Matrix, False, signs), columns),
        "conv": (Reader(Patches, True, patch_rows), columns),
        "convdx": (Reader(Patches, True, patch_rows), Reader(Filters, True, filters)),
        "convdw": (Reader(Patches, False, patch_columns), columns),
    }[form]
