"""What the layers that slide a window over a map share."""

from .. import lazy_numpy as np
from ..lazy_numpy import Array, Exact
from .fields import LayerFields, Pair, Window

WINDOW_KEYS = frozenset({"stride", "pad", "dilation", "extra_pad"})


def output_size(layer: LayerFields) -> Pair:
    """Returns the height and width of the output. Raises ValueError unless the input is a map."""
    if len(layer.in_shape) != 3:
        shape = list(layer.in_shape)
        raise ValueError(f"{layer.op} needs [channels, height, width], but its input is {shape}")
    return layer.window.output_size(*layer.in_shape[1:])


def padded(x: Array, window: Window, fill: float = 0.0) -> Exact:
    widths = [(0, 0)] * (x.ndim - 2) + list(zip(window.pad, window.pad_after, strict=True))
    return np.pad(np.asarray(x, np.float64), widths, constant_values=fill)


def unpadded(x: Exact, window: Window) -> Exact:
    (top, left), (bottom, right) = window.pad, window.pad_after
    return x[..., top : x.shape[-2] - bottom, left : x.shape[-1] - right]


def taps(x: Exact, window: Window) -> Exact:
    """Returns what each tap reads of a padded x(..., h, w), as a writable view (..., r, s, oh, ow)."""
    (r, s), (sh, sw), (dh, dw) = window.kernel, window.stride, window.dilation
    spans = ((r - 1) * dh + 1, (s - 1) * dw + 1)
    view = np.lib.stride_tricks.sliding_window_view(x, spans, axis=(-2, -1), writeable=True)
    return np.moveaxis(view[..., ::sh, ::sw, ::dh, ::dw], (-2, -1), (-4, -3))
