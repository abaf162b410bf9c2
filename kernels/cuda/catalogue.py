"""Lists every kernel variant. Sizes are run-time arguments, so these are all that is ever compiled.

A width of 4 means 128-bit accesses, which need aligned operands. A width of 1 takes any operands.
"""

from typing import Literal, get_args

from .launch import Kernel
from .operands import ATTENTION_THREADS, FEW_ROWS_THREADS, REDUCTION_THREADS, VECTOR
from .tiles import LARGE, SMALL, SQUARE, TALL, Form, Tile

# A Winograd transform is named for the array that it reads (x, w, dy) or for the one that it writes (y, dw).
Transform = Literal["x", "w", "dy", "y", "dw"]

WIDTHS = (VECTOR, 1)
WINOGRAD = ((4, 3), (2, 3), (4, 5))  # Each pair counts the outputs and the taps along one side of a tile.

FEW_ROWS_FORWARD = Kernel("few_rows", "few_rows_forward", (), FEW_ROWS_THREADS, 3)
FEW_ROWS_BACKWARD = Kernel("few_rows", "few_rows_backward", (), FEW_ROWS_THREADS, 3)
SOFTMAX_LOSS = Kernel("reductions", "softmax_loss", (), REDUCTION_THREADS)
EMBEDDING = Kernel("rows", "embedding", (), REDUCTION_THREADS)
GATHER = Kernel("copies", "gather")
UNFOLD = Kernel("windows", "unfold")
REARRANGE = Kernel("copies", "rearrange")


def tiles(form: Form, width: int) -> tuple[Tile, ...]:
    """Returns the tile sizes for which a matrix product is compiled."""
    return (LARGE, TALL, SQUARE, SMALL) if width == VECTOR else (SQUARE, SMALL)


def product(form: Form, tile: Tile, width: int) -> Kernel:
    resident = tile.resident if width == VECTOR else tile.resident // 2  # scalar reads need more registers
    return Kernel("product", "product", (form, tile, width), tile.threads, resident)


def reduction(direction: str, kind: str, width: int) -> Kernel:
    return Kernel("reductions", direction, (kind, width), REDUCTION_THREADS, 4)


def pool(kind: str, width: int) -> Kernel:
    return Kernel("windows", "pool", (kind, width), resident=4)


def fold(kind: str, width: int) -> Kernel:
    return Kernel("windows", "fold", (kind, width), resident=4)


def depthwise(width: int) -> Kernel:
    return Kernel("windows", "depthwise", (width,), resident=4)


def elementwise(width: int) -> Kernel:
    return Kernel("elementwise", "elementwise", (width,))


def softmax(width: int) -> Kernel:
    return Kernel("rows", "softmax", (width,), REDUCTION_THREADS)


def layer_norm(width: int) -> Kernel:
    return Kernel("rows", "layer_norm", (width,), REDUCTION_THREADS)


def attention(width: int) -> Kernel:
    return Kernel("attention", "attention", (width,), ATTENTION_THREADS, 3)


def copy(width: int) -> Kernel:
    return Kernel("copies", "copy", (width,))


def winograd(transform: Transform, m: int, r: int) -> Kernel:
    factory = "from_planes" if transform in ("y", "dw") else "to_planes"
    return Kernel("winograd", factory, (transform, m, r), 128, 3)


def catalogue() -> list[Kernel]:
    kernels = [FEW_ROWS_FORWARD, FEW_ROWS_BACKWARD, SOFTMAX_LOSS, EMBEDDING, GATHER, UNFOLD, REARRANGE]
    for width in WIDTHS:
        kernels += [product(form, tile, width) for form in get_args(Form) for tile in tiles(form, width)]
        kernels += [
            reduction(way, kind, width)
            for way in ("along_rows", "across_rows")
            for kind in ("sum", "extreme")
        ]
        kernels += [pool(kind, width) for kind in ("maxpool", "avgpool")]
        kernels += [fold(kind, width) for kind in ("maxpool", "avgpool", "patches")]
        kernels += [copy(width), depthwise(width), elementwise(width)]
        kernels += [softmax(width), layer_norm(width), attention(width)]
    return kernels + [winograd(transform, m, r) for m, r in WINOGRAD for transform in get_args(Transform)]
