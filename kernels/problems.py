"""What an engine is asked to compute, as plain frozen data.

This module belongs to the harness, and no snapshot's hash depends on it: engines of every age are handed
today's objects, and import today's names from here. So tell problems apart by `op`, never by class, and only
ever add names and fields.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import prod
from typing import Any, Literal

from .layers import LAYER_TYPES, fields
from .layers.convolution import check_groups

Pair = fields.Pair
Shape = fields.Shape
Window = fields.Window
Function = fields.Function
LayerOp = fields.LayerOp
as_channels_last = fields.as_channels_last
Pass = Literal["fw", "bw", "fwbw"]
ReduceFn = Literal["sum", "mean", "max", "min"]
DType = Literal["float32", "float64", "float16", "bfloat16", "tf32"]

DATA = "data"  # the name by which layers refer to a network's input


@dataclass(frozen=True)
class Given:
    """An argument of a call that is not an array, and is passed as it is."""

    value: Any


@dataclass(frozen=True)
class Call:
    """A call of one of the kernel library's functions, for an engine that is a module of such functions."""

    function: str
    arguments: tuple[str | int | Given, ...]  # A string is the name of an input array.
    outputs: tuple[str, ...]
    options: Mapping[str, Any] = field(default_factory=dict)  # Only values other than the default are given.
    optional: str | None = None  # the name of the last argument, if a function may do without it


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
        check_groups(self.groups, self.c, self.k)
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
        """The sizes of the array when it is seen as (outer, reduced, inner)."""
        return prod(self.shape[: self.axis]), self.shape[self.axis], prod(self.shape[self.axis + 1 :])


@dataclass(frozen=True)
class Softmax:
    """y = exp(x) / Σ exp(x) along an axis that is not negative, for a row-major x."""

    shape: Shape
    axis: int
    op: Literal["softmax"] = "softmax"

    @property
    def extents(self) -> tuple[int, int, int]:
        return Reduce(self.shape, self.axis).extents


@dataclass(frozen=True)
class LayerNorm:
    """y = (x − mean) / √(variance + eps) × weight + bias, along the last axis of a row-major x."""

    shape: Shape
    eps: float = 1e-5
    op: Literal["layer_norm"] = "layer_norm"

    @property
    def extents(self) -> Pair:
        """The rows, and their length."""
        return prod(self.shape[:-1]), self.shape[-1]


@dataclass(frozen=True)
class Attention:
    """out = softmax(q kᵀ / √dim) v, for arrays (n, heads, seq, dim). A causal query i sees keys 0 to i."""

    n: int
    heads: int
    seq: int
    dim: int
    causal: bool = False
    op: Literal["attention"] = "attention"

    @property
    def shape(self) -> Shape:
        return self.n, self.heads, self.seq, self.dim


@dataclass(frozen=True)
class Layer(fields.LayerFields):
    """One node of a network. Its shapes leave out the batch."""

    @property
    def parameters(self) -> dict[str, Shape]:
        """The shape of each parameter, by a name such as `conv1.weight`."""
        shapes = LAYER_TYPES[self.op].parameters(self)
        return {f"{self.name}.{name}": shape for name, shape in shapes.items()}

    @property
    def macs(self) -> int:
        """The multiply-accumulates of the forward pass, for one image."""
        return LAYER_TYPES[self.op].macs(self)

    def as_conv(self, batch: int) -> Conv:
        c, h, w = self.in_shape
        return Conv(batch, c, h, w, self.out_shape[0], self.window, self.groups, bias=True)


@dataclass(frozen=True)
class Tensor:
    """An input or an output of a workload that benchbook did not define."""

    name: str
    shape: Shape
    dtype: str  # NumPy's name for the type


@dataclass(frozen=True)
class ModelInput:
    """An input of an ONNX model or of a network for tokens, at any batch size and sequence length."""

    name: str
    shape: tuple[int | str, ...]  # An open size is "batch", "sequence", or a sum such as "sequence+1".
    dtype: str  # NumPy's name for the type
    values: Literal["normal", "positive", "indices", "mask", "past mask", "positions", "lengths", "constant"]
    number: int | str = 0  # the end of the indices, the first position, the longest length, or the constant

    def sizes(self, batch: int, sequence: int | None) -> Shape:
        return tuple(self.size(each, batch, sequence) for each in self.shape)

    @staticmethod
    def size(size: int | str, batch: int, sequence: int | None) -> int:
        if isinstance(size, int):
            return size
        return batch if size == "batch" else (sequence or 0) + int(size.partition("+")[2] or 0)


@dataclass(frozen=True)
class ModelFile:
    """The ONNX file that a network was read from, and that has its weights."""

    sha256: str  # the hash of the file, followed by any external weights
    operators: tuple[tuple[str, int], ...]  # the number of nodes of each ONNX operator
    lacking: tuple[str, ...] = ()  # operators that have no layer here; with any, the network has no layers
    name: str = field(default="", compare=False)  # The file's name is no part of the identity.
    inputs: tuple[ModelInput, ...] = ()  # With none, the only input is the network's `input_shape`.
    nodes: tuple[str, ...] = field(default=(), compare=False)  # the first node for each of `lacking`, or ""

    def all_inputs(self, image: Shape) -> tuple[ModelInput, ...]:
        return self.inputs or (ModelInput(DATA, ("batch", *image), "float32", "normal"),)


@dataclass(frozen=True)
class Result:
    """An output of a network: a layer's output, with its elements in order, in this shape for each image."""

    name: str
    layer: str
    shape: Shape


@dataclass(frozen=True)
class Network:
    """Layers in running order. Each feeds a later one, but for the last, which gives one logit per class.

    The loss is softmax cross-entropy, averaged over the batch. A network for `inference` has no loss and no
    backward pass, and its `logits` are its last layer's output of any shape, flattened in CHW order.
    It may have other inputs than `data`, and other outputs than `logits`: `feeds` and `results` list them.
    """

    batch: int
    input_shape: Shape
    layers: tuple[Layer, ...]
    op: Literal["network"] = "network"
    inference: bool = False
    model: ModelFile | None = None
    sequence: int | None = None  # the length of its sequences, if the grid's `sequence_lengths` sets it
    tokens: tuple[ModelInput, ...] = ()  # the inputs in place of `data`, if there is no model to list them
    outputs: tuple[Result, ...] = ()  # the outputs in place of `logits`

    @property
    def inputs(self) -> tuple[ModelInput, ...]:
        return self.tokens or (self.model or ModelFile("", ())).all_inputs(self.input_shape)

    @property
    def feeds(self) -> dict[str, Shape]:
        """The shape of each input of a network that has layers, without the batch."""
        return {each.name: each.sizes(1, self.sequence)[1:] for each in self.inputs}

    @property
    def results(self) -> tuple[Result, ...]:
        return self.outputs or (Result("logits", self.layers[-1].name, (self.classes,)),)

    @property
    def classes(self) -> int:
        return prod(self.layers[-1].out_shape)

    @property
    def parameters(self) -> dict[str, Shape]:
        return {name: shape for layer in self.layers for name, shape in layer.parameters.items()}


@dataclass(frozen=True)
class Outline:
    """What running a workload file has shown about it, in one number type."""

    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    flops: int = 0  # Zero means that there is no count.
    least_bytes: int = 0
    memory_bytes: int = 0  # an estimate of what the arrays of an engine's worker take


@dataclass(frozen=True)
class UserProblem:
    """A user's workload: a `file` of NumPy functions, or a PyTorch `module`. Code and keys identify it."""

    op: Literal["file", "module"]
    code: str  # the hash that names its snapshot
    keys: tuple[tuple[str, str], ...] = ()  # Each value is JSON text, which keeps 2.0 apart from 2.
    file: str = field(default="", compare=False)  # the file's name, for messages
    function: str = field(default="", compare=False)  # the name that a user's engine defines
    libraries: tuple[str, ...] = field(default=(), compare=False)  # the distributions that it imports
    outline: Outline | None = field(default=None, compare=False)  # Planning runs no code, so it has none.


Problem = Gemm | GemmBin | Conv | Reduce | Softmax | LayerNorm | Attention | Network | UserProblem
