"""Direct convolution with weights that do not change between runs, and so are packed only once."""

import numpy as np

from ...problems import Conv
from ..matmul import prepacked
from ..matmul.indexed import offsets
from ..matmul.indexed_blocks import Operand, Result
from ..runtime.copying import surround
from ..runtime.memory import Array, Workspace, steps
from ..runtime.plan import Stage
from ..runtime.sink import Sink
from ..simd.target import LANES


def applies(conv: Conv) -> bool:
    """Tells whether to use this algorithm. `direct` is better for few filters, or for much padding."""
    sides = zip(conv.window.pad, conv.window.pad_after, (conv.h, conv.w), strict=True)
    mostly_inside = all(2 * (before + after) <= size for before, after, size in sides)
    return conv.groups == 1 and conv.k > LANES // 2 and mostly_inside


def forward(space: Workspace, conv: Conv, x: Array, w: Array, y: Sink) -> list[Stage]:
    window, (n, k, oh, ow) = conv.window, conv.y_shape
    padding: Stage = []
    if any(window.pad + window.pad_after):
        h, wide = np.add(window.pad, window.pad_after) + x.shape[1:3]
        padded = space.temporary("padded", (n, int(h), int(wide), conv.c))
        padding, x = surround(space, x, padded, window.pad), padded
    (xn, xh, xw, _), (yn, yh, yw, _) = steps(x), steps(y.values)
    (r, s), (sh, sw), (dh, dw) = window.kernel, window.stride, window.dilation
    corners = offsets((n, xn), (oh, sh * xh), (ow, sw * xw))
    patches = Operand(x, corners, offsets((r, dh * xh), (s, dw * xw), (conv.c, 1)))
    result = Result(y, offsets((n, yn), (oh, yh), (ow, yw)))
    product = prepacked.product(
        space, patches, w.reshape(-1, k), result, floats_per_row=conv.c * sh * sw, prefetched_per_row=sw * xw
    )
    return [padding, product]
