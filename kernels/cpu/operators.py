"""Plans single operators with memory of their own, so that they can be run many times."""

from dataclasses import dataclass, field

from ..problems import Attention, Conv, Gemm, GemmBin, LayerNorm, Pass, Reduce, Softmax
from .conv.convolution import LAYOUT, Convolution, as_kcrs, as_nchw, describe, empty_filters, empty_maps
from .layers.attention import attention
from .layers.layer_norm import layer_norm
from .layers.reduction import reduce
from .layers.softmax import softmax
from .matmul import binary, strided
from .runtime.memory import Array, Table, Workspace, empty
from .runtime.plan import Stage
from .runtime.sink import Sink


@dataclass(frozen=True)
class Operator:
    """A planned operator. Its inputs and outputs are views in the layout that `problems` describes."""

    inputs: dict[str, Array]
    outputs: dict[str, Array]
    stages: dict[Pass, list[Stage]]
    algorithms: dict[str, str] = field(default_factory=dict)


def gemm_operator(gemm: Gemm, threads: int) -> Operator:
    a = empty((gemm.k, gemm.m)).T if gemm.trans_a else empty((gemm.m, gemm.k))
    b = empty((gemm.n, gemm.k)).T if gemm.trans_b else empty((gemm.k, gemm.n))
    c = empty((gemm.m, gemm.n))
    return Operator({"a": a, "b": b}, {"c": c}, {"fw": strided.gemm(Workspace(threads), a, b, Sink(c))})


def gemm_bin_operator(problem: GemmBin, threads: int, bits: Table) -> Operator:
    """Plans the product with the flags in `bits`, which the caller fills from `binary.pack_flags`."""
    b, c = empty((problem.k, problem.n)), empty((problem.m, problem.n))
    stages = binary.signed_product(Workspace(threads), bits, b, Sink(c))
    algorithms = {"flags": "packed to bits", "product": binary.algorithm(bits, b)}
    return Operator({"b": b}, {"c": c}, {"fw": stages}, algorithms)


def reduce_operator(problem: Reduce, threads: int) -> Operator:
    a, out = empty(problem.shape), empty(problem.out_shape)
    stages = reduce(Workspace(threads), a.reshape(problem.extents), out, problem.fn)
    return Operator({"a": a}, {"out": out}, {"fw": stages})


def softmax_operator(problem: Softmax, threads: int) -> Operator:
    x, y = empty(problem.shape), empty(problem.shape)
    stages = softmax(Workspace(threads), x.reshape(problem.extents), y.reshape(problem.extents))
    return Operator({"x": x}, {"y": y}, {"fw": stages})


def layer_norm_operator(problem: LayerNorm, threads: int) -> Operator:
    x, y = empty(problem.shape), empty(problem.shape)
    weight, bias = empty(problem.shape[-1:]), empty(problem.shape[-1:])
    rows = x.reshape(problem.extents), y.reshape(problem.extents)
    stages = layer_norm(Workspace(threads), *rows, weight, bias, problem.eps)
    return Operator({"x": x, "weight": weight, "bias": bias}, {"y": y}, {"fw": stages})


def attention_operator(problem: Attention, threads: int) -> Operator:
    q, k, v, out = (empty(problem.shape) for _ in range(4))
    stages = attention(Workspace(threads), q, k, v, out, causal=problem.causal)
    return Operator({"q": q, "k": k, "v": v}, {"out": out}, {"fw": stages})


def conv_operator(conv: Conv, threads: int, passes: tuple[Pass, ...], *, plain: bool = False) -> Operator:
    space = Workspace(threads)
    convolution = Convolution(space, conv, plain=plain)
    x, w = empty_maps(conv.x_shape), empty_filters(conv.w_shape)
    inputs = {"x": as_nchw(x), "w": as_kcrs(w)}
    outputs: dict[str, Array] = {}
    if conv.bias:
        inputs["bias"] = empty((conv.k,))
    forward, backward = [], []
    if "bw" in passes or "fwbw" in passes:  # Plan this first, so that the forward pass fits in its memory.
        dy, dx, dw, dbias = empty_maps(conv.y_shape), empty(x.shape), empty(w.shape), empty((conv.k,))
        inputs["dy"] = as_nchw(dy)
        outputs |= {"dx": as_nchw(dx), "dw": as_kcrs(dw), "dbias": dbias}
        backward = convolution.backward(x, w, dy, Sink(dx), Sink(dw), Sink(dbias))
    if "fw" in passes or "fwbw" in passes:
        space.begin_pass()
        y = empty_maps(conv.y_shape)
        outputs = {"y": as_nchw(y)} | outputs
        forward = convolution.forward(x, w, Sink(y, bias=inputs.get("bias")))
    stages: dict[Pass, list[Stage]] = {"fw": forward, "bw": backward, "fwbw": forward + backward}
    chosen = {name: convolution.chosen[name] for name in outputs if name in convolution.chosen}
    algorithms = {"layout": LAYOUT, "convolution": describe(chosen)}
    return Operator(inputs, outputs, {name: stages[name] for name in passes}, algorithms)
