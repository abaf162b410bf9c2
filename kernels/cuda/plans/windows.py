"""Plans pooling and its gradient, and describes sliding windows to the kernels."""

from math import prod

from ...problems import Pair, Window
from .. import catalogue
from ..launch import Launch, Pointer, ceil_div, over
from ..operands import Matrix, Output, Patches, Sides, axis, divisor, placement, width_for

Image = tuple[int, int, int, int]  # n, h, w, c
# At width 4, a max-pool notes each winning tap in one byte. A larger window needs width 1 and a whole word.
_MAX_TAPS_IN_A_BYTE = 255


def patches(image: Matrix, channels: int, window: Window, size: Pair) -> Patches:
    """Returns the view of an image as a matrix with one row for each position of the window."""
    positions = window.output_size(*size)
    down, across = (axis(window, i, size[i], positions[i]) for i in (0, 1))
    return Patches(*image, divisor(channels), down, across)


def pool_width(kind: str, source: Matrix | Output, channels: int, window: Window) -> int:
    """Returns the floats in one access of a pool, given its y or its dy.

    Both passes get the same width, since y and dy have the same layout, and x and dx are whole buffers.
    """
    if kind == "maxpool" and prod(window.kernel) > _MAX_TAPS_IN_A_BYTE:
        return 1
    return width_for(*placement(source), channels)


def pool(
    kind: str, x: Matrix, y: Output, winners: Pointer, image: Image, window: Window, floor: float
) -> Launch:
    n, h, w, c = image
    width = pool_width(kind, y, c, window)
    count = n * prod(window.output_size(h, w)) * c // width
    return over(
        count,
        catalogue.pool(kind, width),
        patches(x, c, window, (h, w)),
        y.for_writing(),
        winners.for_writing(),
        floor,
        count,
    )


def fold(
    kind: str, source: Matrix, winners: Pointer, dx: Output, image: Image, window: Window, groups: int = 1
) -> Launch:
    """Plans dx as the sum of the gradients of all windows over a pixel. `image` has one group's channels."""
    n, h, w, c = image
    width = pool_width(kind, source, c, window)
    kernel, count = catalogue.fold(kind, width), n * h * w * c // width
    x = patches(source, c, window, (h, w))
    geometry = (
        x.down,
        x.across,
        Sides(*map(divisor, window.dilation)),
        Sides(divisor(h), divisor(w)),
        x.channels,
    )
    return Launch(
        kernel,
        (ceil_div(count, kernel.threads), groups, 1),
        (source, winners, dx.for_writing(), *geometry, count),
    )
