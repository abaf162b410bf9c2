"""What an engine is asked to compute, as plain frozen data.

Snapshots of older engines are handed today's objects. So tell problems apart by `op`, never by class,
and only ever add fields.
"""

from dataclasses import dataclass, field
from math import inf, prod
from typing import Literal

Pair = tuple[int, int]
Shape = tuple[int, ...]
Pass = Literal["fw", "bw", "fwbw"]
ReduceFn = Literal["sum", "mean", "max", "min"]
TrainableOp = Literal["conv", "fc", "maxpool", "avgpool", "concat", "sum"]
Function = Literal["sigmoid", "silu", "hardswish"]
LayerOp = Literal[TrainableOp, Function, "mul", "scale", "constant", "reshape", "softmax"]

DATA = "data"  # the name by which layers refer to a network's input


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
        """Positions of the window on an h × w map, rounded down. Raises ValueError if there are none."""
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
class Gemm:
    """c(m, n) = a(m, k) b(k, n). A transposed operand is a view of its row-major transpose."""

    m: int
    n: int
    k: int
    trans_a: bool = False
    trans_b: bool = False
    op: Literal["gemm"] = "gemm"


@dataclass(frozen=True)
class GemmBin:
    """c(m, n) = s(m, k) b(k, n), where s is +1 for a nonzero entry of `flags` (uint8) and −1 for zero."""

    m: int
    n: int
    k: int
    op: Literal["gemm_bin"] = "gemm_bin"


@dataclass(frozen=True)
class Conv:
    """Cross-correlation of x(n, c, h, w) with w(k, c / groups, r, s), plus bias(k), giving y.

    Backward takes dy, and gives dx, dw and dbias (the last whether or not there is a bias).
    """

    n: int
    c: int
    h: int
    w: int
    k: int
    window: Window
    groups: int = 1
    bias: bool = False
    op: Literal["conv"] = "conv"

    def __post_init__(self) -> None:
        if self.groups < 1 or self.c % self.groups or self.k % self.groups:
            raise ValueError(
                f"groups ({self.groups}) must divide the input channels ({self.c}) and the filters ({self.k})"
            )
        self.window.output_size(self.h, self.w)

    @property
    def x_shape(self) -> tuple[int, int, int, int]:
        return self.n, self.c, self.h, self.w

    @property
    def w_shape(self) -> tuple[int, int, int, int]:
        return self.k, self.c // self.groups, *self.window.kernel

    @property
    def y_shape(self) -> tuple[int, int, int, int]:
        return self.n, self.k, *self.window.output_size(self.h, self.w)


@dataclass(frozen=True)
class Reduce:
    """out = fn(a, axis), for a row-major a and an axis that is not negative."""

    shape: Shape
    axis: int
    fn: ReduceFn = "sum"
    op: Literal["reduce"] = "reduce"

    @property
    def out_shape(self) -> Shape:
        return self.shape[: self.axis] + self.shape[self.axis + 1 :]

    @property
    def extents(self) -> tuple[int, int, int]:
        """The array seen as (outer, reduced, inner)."""
        return prod(self.shape[: self.axis]), self.shape[self.axis], prod(self.shape[self.axis + 1 :])


@dataclass(frozen=True)
class Layer:
    """One node of a network. Shapes leave out the batch, and are (c, h, w) or (features,).

    `conv` and `fc` have a bias. `fc` flattens its input in CHW order. `concat` joins channels. Padding
    never wins a `maxpool`, whose gradient goes to the first maximum, and counts as zeros in an `avgpool`.

    Only a network for inference may have the following:

    - `clip`, `counted_pad`, a window's `extra_pad`, and a pool's dilation.
    - `sum` and `mul` (of two) broadcast any extent of 1. A `constant` is the same for every image.
    - `scale` is x × weight + bias for each channel. `softmax` runs over the channels of each pixel.
    - `silu` is x × sigmoid(x), and `hardswish` is x × clip(x / 6 + 1 / 2, 0, 1).
    - `reshape` is x.reshape(view).transpose(axes).reshape(out_shape) for each image, in CHW order.
    """

    name: str
    op: LayerOp
    inputs: tuple[str, ...]
    in_shape: Shape  # of the first input
    out_shape: Shape
    window: Window = Window((1, 1))
    groups: int = 1
    relu: bool = False  # conv, fc, sum, mul and scale
    clip: tuple[float | None, float | None] = (None, None)  # the same layers, in place of `relu`
    batchnorm: bool = False  # one is folded into the weights and bias, so it only counts as parameters
    # An average divides by its taps on the map and on this much of the padding (top, left, bottom, right).
    counted_pad: tuple[int, int, int, int] | None = None  # None is all of it
    view: Shape = ()
    axes: tuple[int, ...] = ()

    @property
    def bounds(self) -> tuple[float, float]:
        """The output is min(max(y, low), high). This covers both `relu` and `clip`."""
        low, high = (0.0, None) if self.relu else self.clip
        return -inf if low is None else low, inf if high is None else high

    @property
    def parameters(self) -> dict[str, Shape]:
        k = self.out_shape[0]
        if self.op == "conv":
            weight: Shape = (k, self.in_shape[0] // self.groups, *self.window.kernel)
        elif self.op == "fc":
            weight = (k, prod(self.in_shape))
        elif self.op == "scale":
            weight = (k,)
        elif self.op == "constant":
            return {f"{self.name}.weight": self.out_shape}
        else:
            return {}
        return {f"{self.name}.weight": weight, f"{self.name}.bias": (k,)}

    @property
    def macs(self) -> int:
        """Multiply-accumulates of the forward pass, per image."""
        if self.op not in ("conv", "fc"):
            return 0
        return prod(self.parameters[f"{self.name}.weight"]) * prod(self.out_shape[1:])

    def as_conv(self, batch: int) -> Conv:
        c, h, w = self.in_shape
        return Conv(batch, c, h, w, self.out_shape[0], self.window, self.groups, bias=True)


@dataclass(frozen=True)
class ModelFile:
    """The ONNX file that a network was read from, and that has its weights."""

    sha256: str  # of the file, followed by any external weights
    operators: tuple[tuple[str, int], ...]  # how many nodes it has of each
    lacking: tuple[str, ...] = ()  # what no layer stands for. With any, the network has no layers.
    name: str = field(default="", compare=False)  # the file's, as a label: it is no part of the identity


@dataclass(frozen=True)
class Network:
    """Layers in running order. Each feeds a later one, but for the last, which gives one logit per class.

    The loss is softmax cross-entropy, averaged over the batch. A network for `inference` has no loss and no
    backward pass, and its `logits` are its last layer's output of any shape, flattened in CHW order.
    """

    batch: int
    input_shape: Shape
    layers: tuple[Layer, ...]
    op: Literal["network"] = "network"
    inference: bool = False
    model: ModelFile | None = None

    @property
    def classes(self) -> int:
        return prod(self.layers[-1].out_shape)

    @property
    def parameters(self) -> dict[str, Shape]:
        return {name: shape for layer in self.layers for name, shape in layer.parameters.items()}


Problem = Gemm | GemmBin | Conv | Reduce | Network
