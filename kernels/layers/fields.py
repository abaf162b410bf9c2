"""The frozen data of a layer. It is part of `problems`, so fields may be added but never changed."""

from dataclasses import dataclass
from math import inf
from typing import Literal

Pair = tuple[int, int]
Shape = tuple[int, ...]
Function = Literal["sigmoid", "silu", "hardswish", "gelu", "gelu_tanh", "tanh"]
LayerOp = Literal[
    "conv", "fc", "maxpool", "avgpool", "concat", "sum",
    Function, "mul", "scale", "constant", "reshape", "softmax",
    "slice", "embedding", "linear", "layer_norm", "attention", "matmul",
]  # fmt: skip


def as_channels_last(shape: Shape) -> Shape:
    """Returns a layer's shape as (h, w, c). A sequence's tokens are rows, and its features channels."""
    if len(shape) == 3:
        return shape[1], shape[2], shape[0]
    return (shape[0], 1, shape[1]) if len(shape) == 2 else (1, 1, *shape)


@dataclass(frozen=True)
class Window:
    """A sliding window. Each pair is (height, width).

    `pad` goes before the map, and `pad + extra_pad` after it. So `extra_pad`, which may be negative, changes
    only how many positions there are. It stands for both uneven padding and sizes that round up.
    """

    kernel: Pair
    stride: Pair = (1, 1)
    pad: Pair = (0, 0)
    dilation: Pair = (1, 1)
    extra_pad: Pair = (0, 0)

    def __post_init__(self) -> None:
        for name, least in (("kernel", 1), ("stride", 1), ("pad", 0), ("dilation", 1)):
            if min(getattr(self, name)) < least:
                raise ValueError(f"{name} must be at least {least}, not {getattr(self, name)}")
        if min(self.pad_after) < 0:
            raise ValueError(f"extra_pad {self.extra_pad} takes away more than the pad {self.pad}")

    @property
    def pad_after(self) -> Pair:
        return self.pad[0] + self.extra_pad[0], self.pad[1] + self.extra_pad[1]

    def output_size(self, h: int, w: int) -> Pair:
        """Counts the window's positions on an h × w map. Raises ValueError if it has none."""
        return self._positions(0, h), self._positions(1, w)

    def _positions(self, axis: int, size: int) -> int:
        span = (self.kernel[axis] - 1) * self.dilation[axis] + 1
        padded = self.pad[axis] + size + self.pad_after[axis]
        if span > padded:
            raise ValueError(
                f"the output would be empty: the window's {('height', 'width')[axis]} is {span} "
                f"(kernel {self.kernel[axis]}, dilation {self.dilation[axis]}), "
                f"but the padded input's is only {padded} (size {size}, pad {self.pad[axis]})"
            )
        return (padded - span) // self.stride[axis] + 1


@dataclass(frozen=True)
class LayerFields:
    """The fields of a `problems.Layer`.

    Shapes leave out the batch. They are (c, h, w) for a map, (tokens, features) for a sequence, or
    (features,).
    """

    name: str
    op: LayerOp
    inputs: tuple[str, ...]
    in_shape: Shape  # the shape of the first input
    out_shape: Shape
    window: Window = Window((1, 1))
    groups: int = 1
    relu: bool = False
    clip: tuple[float | None, float | None] = (None, None)  # A layer has either this or `relu`.
    batchnorm: bool = False  # It is folded into the weights and bias, so it only adds to the parameter count.
    # An average divides by its taps on the map and on this much of the padding (top, left, bottom, right).
    counted_pad: tuple[int, int, int, int] | None = None  # None counts all of the padding.
    view: Shape = ()
    axes: tuple[int, ...] = ()
    start: tuple[int, ...] = ()  # where a slice begins on each axis
    rows: int = 0  # the rows of an embedding's table, or the keys of an attention
    padding_token: int | None = None
    eps: float = 1e-5
    heads: int = 1
    causal: bool = False
    transposed: bool = False  # whether a matmul transposes its second matrices

    @property
    def part(self) -> tuple[slice, ...]:
        """The index that a `slice` layer applies to one image."""
        return tuple(slice(at, at + size) for at, size in zip(self.start, self.out_shape, strict=True))

    @property
    def channel_axis(self) -> int:
        """The axis of the channels or features in a batch of the layer's first input."""
        return 2 if len(self.in_shape) == 2 else 1

    @property
    def bounds(self) -> tuple[float, float]:
        """The output is min(max(y, low), high). This covers both `relu` and `clip`."""
        low, high = (0.0, None) if self.relu else self.clip
        return -inf if low is None else low, inf if high is None else high
