"""Plans convolutions on NHWC images with weights (r, s, c / groups, k), by one of these algorithms:

- implicit: the matrix product reads its patches straight from the image.
- pointwise: a 1 × 1 filter needs no patches.
- depthwise: each channel has one filter, so the forward pass runs along the channels without a product.
- unfolded: the patches are written out, so that an image of 3 channels still gets 128-bit loads.
- winograd: 3 × 3 and 5 × 5 filters at stride 1 become a batch of products between two transforms.

The data gradient of a strided or thin layer multiplies first and folds the patches afterwards. So it never
visits a tap that the stride skips, and never has a product with 3 columns.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import prod

from ...problems import Conv, Pass, Window
from .. import catalogue
from ..catalogue import Transform
from ..launch import INDEX_LIMIT, NULL, Launch, Pointer, ceil_div, over, round_up
from ..operands import (
    VECTOR,
    Filters,
    Matrix,
    Output,
    Patches,
    Tiling,
    aligned,
    divisor,
    placement,
    width_for,
)
from .planner import Planner, noted
from .products import Product, multiply
from .reductions import across_rows
from .windows import fold, patches

_MOST_FOLDED_WORDS = 2**28  # Patches that would take more words are folded a few images at a time.
_MOST_UNFOLDED_WORDS = 2**30
_THIN_CHANNELS = 32  # With fewer, the implicit data gradient wastes much of even the narrowest tile.
_LEAST_WINOGRAD_CHANNELS = 8
_LONGEST_WINOGRAD_SUM = (
    4096  # The transforms magnify rounding. This keeps the error of F(4, 5)'s dw near 2e-5.
)


def weight_rows(conv: Conv) -> int:
    """Returns the rows of the stored weights: r × s × c / groups, padded with zeros to a whole vector."""
    return round_up(prod(conv.w_shape[1:]), VECTOR)


@dataclass(frozen=True)
class Operands:
    """A convolution, with the places of its inputs, its result and their gradients."""

    conv: Conv
    x: Matrix
    w: Pointer
    y: Output
    dy: Matrix
    dx: Output
    dw: Output
    dbias: Output

    @property
    def positions(self) -> int:
        """Counts the pixels of the result, over all images."""
        n, _, oh, ow = self.conv.y_shape
        return n * oh * ow

    @property
    def terms(self) -> int:
        """Counts the products that add up to one element of the result."""
        return prod(self.conv.w_shape[1:])

    @property
    def per_group(self) -> tuple[int, int]:
        return self.conv.c // self.conv.groups, self.conv.k // self.conv.groups

    def grouped(self) -> tuple[Matrix, Output, Matrix, Output, Output]:
        """Returns w, y, dy, dx and dw, each as a batch that has one matrix for each group."""
        c, k = self.per_group if self.conv.groups > 1 else (0, 0)
        w = Matrix(self.w, self.conv.k, k)
        return (
            w,
            self.y._replace(stride=k),
            self.dy._replace(stride=k),
            self.dx._replace(stride=c),
            self.dw._replace(stride=k),
        )


@dataclass(frozen=True)
class Stages:
    """The launches of one algorithm. `shared` runs first, and makes what the other two both use.

    `forward` and `backward` are functions, so that each is planned only if the pass needs it.
    """

    shared: list[Launch]
    forward: Callable[[], list[Launch]]
    backward: Callable[[], list[Launch]]


Algorithm = Callable[[Planner, Operands], Stages]


def convolve(planner: Planner, operands: Operands, name: Pass) -> tuple[list[Launch], list[Launch]]:
    """Chooses an algorithm, and returns the forward and the backward launches of the pass."""

    def halves(planner: Planner, algorithm: Algorithm) -> tuple[list[Launch], list[Launch]]:
        stages = algorithm(planner, operands)
        return stages.shared + (
            stages.forward() if name != "bw" else []
        ), stages.backward() if name != "fw" else []

    def trial(algorithm: Algorithm) -> list[Launch]:
        forward, backward = halves(planner.untuned(), algorithm)
        return forward + backward

    algorithms = _algorithms(planner, operands)
    task = str((operands.conv, name, aligned(operands.y.data, operands.y.pitch), *algorithms))
    chosen = planner.pick(task, {key: partial(trial, each) for key, each in algorithms.items()})
    forward, backward = halves(planner, algorithms[chosen])
    if name != "fw":
        backward += across_rows(
            planner.untuned().within("dbias"),
            operands.dy,
            operands.dbias,
            1,
            operands.positions,
            operands.conv.k,
        )
    return (noted(chosen, forward), backward) if forward else ([], noted(chosen, backward))


def _algorithms(planner: Planner, operands: Operands) -> dict[str, Algorithm]:
    """Returns the algorithms that suit this convolution, by name. The first is taken if none is timed."""
    conv, window = operands.conv, operands.conv.window
    if conv.groups == conv.c == conv.k > 1:
        return {"depthwise": _depthwise}
    if window == Window((1, 1)):
        return {"pointwise": _pointwise}
    found: dict[str, Algorithm] = {"implicit": _implicit}
    if planner.frugal or conv.groups > 1:
        return found
    if conv.c % VECTOR and operands.positions * weight_rows(conv) <= _MOST_UNFOLDED_WORDS:
        found["unfolded"] = _unfolded
    if window.stride == window.dilation == (1, 1) and min(conv.c, conv.k) >= _LEAST_WINOGRAD_CHANNELS:
        for m, r in catalogue.WINOGRAD:
            tiles = max(_tiles(shape, m) for shape in (conv.x_shape, conv.y_shape))
            words = (m + r - 1) ** 2 * max(tiles * max(conv.c, conv.k), conv.c * conv.k)
            if window.kernel == (r, r) and words <= INDEX_LIMIT:
                found[f"winograd F({m},{r})"] = partial(_winograd, m, r)
    return found


def _pointwise(planner: Planner, o: Operands) -> Stages:
    (w, y, dy, dx, dw), (c, k), groups = o.grouped(), o.per_group, o.conv.groups
    x = o.x._replace(stride=dx.stride)

    def backward() -> list[Launch]:
        data = multiply(planner.within("dx"), Product("nt", dy, w, dx, o.positions, c, k, groups))
        return data + multiply(planner.within("dw"), Product("tn", x, dy, dw, c, k, o.positions, groups))

    return Stages([], lambda: multiply(planner, Product("nn", x, w, y, o.positions, k, c, groups)), backward)


def _implicit(planner: Planner, o: Operands) -> Stages:
    (w, y, dy, dx, dw), (c, k), conv = o.grouped(), o.per_group, o.conv
    x = patches(o.x._replace(stride=dx.stride), c, conv.window, (conv.h, conv.w))
    forward = Product("conv", x, w, y, o.positions, k, o.terms, conv.groups)
    weights = Product("convdw", x, dy, dw, o.terms, k, o.positions, conv.groups)
    return Stages(
        [],
        lambda: multiply(planner, forward),
        lambda: _data_gradient(planner.within("dx"), o) + multiply(planner.within("dw"), weights),
    )


def _depthwise(planner: Planner, o: Operands) -> Stages:
    conv = o.conv
    width = width_for(*placement(o.x), o.w, *placement(o.y), conv.c)
    x, count = patches(o.x, conv.c, conv.window, (conv.h, conv.w)), o.positions * conv.c // width
    forward = over(count, catalogue.depthwise(width), x, o.w, o.y.for_writing(), count)
    return Stages([], lambda: [forward], _implicit(planner, o).backward)


def _unfolded(planner: Planner, o: Operands) -> Stages:
    (w, y, dy, _, dw), conv, rows = o.grouped(), o.conv, weight_rows(o.conv)
    x = Matrix(planner.kept("patches", o.positions * rows), rows)
    image, count = patches(o.x, conv.c, conv.window, (conv.h, conv.w)), o.positions * rows // VECTOR
    unfold = over(count, catalogue.UNFOLD, image, x.data.for_writing(), divisor(rows), o.terms, count)
    forward = Product("nn", x, w, y, o.positions, conv.k, rows)
    weights = Product("tn", x, dy, dw, rows, conv.k, o.positions)
    return Stages(
        [unfold],
        lambda: multiply(planner, forward),
        lambda: _data_gradient(planner.within("dx"), o) + multiply(planner.within("dw"), weights),
    )


def _data_gradient(planner: Planner, o: Operands) -> list[Launch]:
    ways = {}
    thin, strided = o.per_group[0] < _THIN_CHANNELS, o.conv.window.stride != (1, 1)
    per_image = o.positions // o.conv.n * weight_rows(o.conv) * o.conv.groups
    if strided or (thin and per_image <= _MOST_FOLDED_WORDS and not planner.frugal):
        ways["folded"] = _folded_gradient
    if not strided:
        ways["mirrored"] = _mirrored_gradient
    trials = {name: partial(way, planner.untuned(), o) for name, way in ways.items()}
    chosen = planner.pick(f"dx {o.conv} {list(ways)}", trials)
    return noted(chosen, ways[chosen](planner, o))


def _mirrored_gradient(planner: Planner, o: Operands) -> list[Launch]:
    """At stride 1, dx is a convolution of dy whose taps run backwards."""
    (w, _, dy, dx, _), (c, k), conv = o.grouped(), o.per_group, o.conv
    forward = patches(dy, k, conv.window, (conv.h, conv.w))
    down, across = (
        each._replace(
            size=each.positions.value, positions=divisor(each.size), pad=-each.pad, dilation=-each.dilation
        )
        for each in (forward.down, forward.across)
    )
    a, b = Patches(*dy, divisor(k), down, across), Filters(*w, c, divisor(k))
    return multiply(
        planner,
        Product("convdx", a, b, dx, conv.n * conv.h * conv.w, c, prod(conv.window.kernel) * k, conv.groups),
    )


def _folded_gradient(planner: Planner, o: Operands) -> list[Launch]:
    """Computes the gradient of every patch with one product, and adds the overlapping patches into dx."""
    (w, _, dy, dx, _), (c, k), conv = o.grouped(), o.per_group, o.conv
    rows, per_image = weight_rows(conv), o.positions // conv.n
    most = max(1, _MOST_FOLDED_WORDS // (per_image * rows * conv.groups))
    images = ceil_div(conv.n, ceil_div(conv.n, most))
    words = images * per_image * rows
    spread = Matrix(planner.scratch("spread", words * conv.groups), rows, words)
    launches = []
    for first in range(0, conv.n, images):
        n = min(images, conv.n - first)
        part = dy._replace(data=dy.data + first * per_image * dy.pitch)
        launches += multiply(
            planner, Product("nt", part, w, Output(*spread), n * per_image, rows, k, conv.groups)
        )
        target = dx.shifted(first * conv.h * conv.w * dx.pitch)
        launches.append(
            fold("patches", spread, NULL, target, (n, conv.h, conv.w, c), conv.window, conv.groups)
        )
    return launches


def _tiles(shape: tuple[int, int, int, int], m: int) -> int:
    n, _, h, w = shape
    return n * ceil_div(h, m) * ceil_div(w, m)


def _winograd(m: int, r: int, planner: Planner, o: Operands) -> Stages:
    conv, planes = o.conv, (m + r - 1) ** 2
    c, k, (pad_h, pad_w) = conv.c, conv.k, conv.window.pad
    filters = (1, c * k, r, r)

    def tiling(
        image: tuple[int, ...], cover: tuple[int, ...], top: int = 0, left: int = 0, direction: int = 1
    ) -> Tiling:
        """Lays one tile on `image` for each m × m block of `cover`. Both are NCHW shapes."""
        n, channels, h, w = image
        down, across = ceil_div(cover[2], m), ceil_div(cover[3], m)
        return Tiling(
            h,
            w,
            divisor(channels),
            divisor(down),
            divisor(across),
            top,
            left,
            m,
            direction,
            n * down * across * channels,
        )

    def to_planes(transform: Transform, image: Matrix, target: Matrix, tiles: Tiling) -> Launch:
        return over(tiles.items, catalogue.winograd(transform, m, r), image, target.data.for_writing(), tiles)

    def from_planes(transform: Transform, source: Matrix, out: Output, tiles: Tiling) -> Launch:
        return over(tiles.items, catalogue.winograd(transform, m, r), source.data, out.for_writing(), tiles)

    def stack(allocate: Callable[[str, int], Pointer], role: str, rows: int, columns: int) -> Matrix:
        return Matrix(allocate(role, planes * rows * columns), columns, rows * columns)

    x_shape, y_shape, one_tile = conv.x_shape, conv.y_shape, tiling(filters, (1, 1, 1, 1))
    y_tiles, x_tiles = _tiles(y_shape, m), _tiles(x_shape, m)
    u, v = stack(planner.kept, "u", c, k), stack(planner.kept, "v", y_tiles, c)
    shared = [
        to_planes("w", Matrix(o.w, c * k), u, one_tile),
        to_planes("x", o.x, v, tiling(x_shape, y_shape, -pad_h, -pad_w)),
    ]

    def forward() -> list[Launch]:
        y = stack(planner.scratch, "result", y_tiles, k)
        return [
            *multiply(planner, Product("nn", v, u, Output(*y), y_tiles, k, c, planes)),
            from_planes("y", y, o.y, tiling(y_shape, y_shape)),
        ]

    def backward() -> list[Launch]:
        # dx is dy convolved with the flipped filter. Mirroring the tiles instead of the filter lets the
        # forward pass's transformed filters, u, be used again.
        dy, dx = stack(planner.scratch, "mirrored", x_tiles, k), stack(planner.scratch, "result", x_tiles, c)
        spread, du = stack(planner.scratch, "spread", y_tiles, k), stack(planner.scratch, "du", c, k)
        return [
            to_planes("x", o.dy, dy, tiling(y_shape, x_shape, m - 1 + pad_h, m - 1 + pad_w, -1)),
            *multiply(planner.within("dx"), Product("nt", dy, u, Output(*dx), x_tiles, c, k, planes)),
            from_planes("y", dx, o.dx, tiling(x_shape, x_shape, m - 1, m - 1, -1)),
            to_planes("dy", o.dy, spread, tiling(y_shape, y_shape)),
            *multiply(
                planner.within("dw"),
                Product("tn", v, spread, Output(*du), c, k, y_tiles, planes, _LONGEST_WINOGRAD_SUM),
            ),
            from_planes("dw", du, o.dw._replace(pitch=c * k), one_tile),
        ]

    return Stages(shared, forward, backward)
