"""Plans each operator that runs alone, outside a network. No dimension of a problem may be zero."""

from collections.abc import Sequence

from ...problems import Attention, Conv, Gemm, GemmBin, LayerNorm, Pass, Reduce, Softmax
from ..launch import NULL, Pointer, ceil_div
from ..operands import Heads, Matrix, Output
from ..tiles import Form
from . import sequences
from .convolution import Operands, convolve, weight_rows
from .plan import NHWC, RSCK, Flags, Plan, stored
from .planner import Planner
from .products import Product, multiply
from .reductions import across_rows, along_rows

_FORMS: tuple[tuple[Form, Form], ...] = (("nn", "nt"), ("tn", "tt"))


def gemm(planner: Planner, problem: Gemm, alpha: float = 1.0, beta: float = 0.0) -> Plan:
    m, n, k = problem.m, problem.n, problem.k
    a = stored("a", (m, k), (1, 0) if problem.trans_a else ())
    b = stored("b", (k, n), (1, 0) if problem.trans_b else ())
    c = stored("c", (m, n))
    left, right = (
        Matrix(a.pointer, m if problem.trans_a else k),
        Matrix(b.pointer, k if problem.trans_b else n),
    )
    out = Output(c.pointer, n, alpha=alpha, beta=beta)
    product = Product(_FORMS[problem.trans_a][problem.trans_b], left, right, out, m, n, k)
    return Plan({"a": a, "b": b}, {"c": c}, {"fw": multiply(planner, product)})


def gemm_bin(planner: Planner, problem: GemmBin, beta: float = 0.0) -> Plan:
    m, n, k, pitch = problem.m, problem.n, problem.k, ceil_div(problem.m, 32)
    flags = Flags(Pointer("flags", k * pitch), (m, k), (m, k), (1, 0))
    b, c = stored("b", (k, n)), stored("c", (m, n))
    product = Product(
        "bits", Matrix(flags.pointer, pitch), Matrix(b.pointer, n), Output(c.pointer, n, beta=beta), m, n, k
    )
    return Plan({"flags": flags, "b": b}, {"c": c}, {"fw": multiply(planner, product)})


def reduce(planner: Planner, problem: Reduce) -> Plan:
    a, out = stored("a", problem.shape), stored("out", problem.out_shape)
    outer, length, inner = problem.extents
    if inner == 1:
        launches = along_rows(planner, a.pointer, out.pointer, outer, length, problem.fn)
    else:
        source, target = Matrix(a.pointer, inner, length * inner), Output(out.pointer, inner, inner)
        launches = across_rows(planner, source, target, outer, length, inner, problem.fn)
    return Plan({"a": a}, {"out": out}, {"fw": launches})


def softmax(problem: Softmax) -> Plan:
    x, y = stored("x", problem.shape), stored("y", problem.shape)
    return Plan({"x": x}, {"y": y}, {"fw": [sequences.softmax(x.pointer, y.pointer, *problem.extents)]})


def layer_norm(problem: LayerNorm) -> Plan:
    x, y = stored("x", problem.shape), stored("y", problem.shape)
    weight, bias = stored("weight", problem.shape[-1:]), stored("bias", problem.shape[-1:])
    launch = sequences.layer_norm(
        x.pointer, y.pointer, weight.pointer, bias.pointer, *problem.extents, problem.eps
    )
    return Plan({"x": x, "weight": weight, "bias": bias}, {"y": y}, {"fw": [launch]})


def attention(problem: Attention, keys: int) -> Plan:
    n, heads, queries, dim = problem.shape
    lengths = {"q": queries, "k": keys, "v": keys, "out": queries}
    arrays = {name: stored(name, (n, heads, length, dim)) for name, length in lengths.items()}
    q, k, v, out = (
        Heads(arrays[name].pointer, heads * each * dim, each * dim, dim) for name, each in lengths.items()
    )
    launch = sequences.attention(q, k, v, out, problem.shape, keys, problem.causal)
    return Plan({name: arrays[name] for name in "qkv"}, {"out": arrays["out"]}, {"fw": [launch]})


def conv(planner: Planner, problem: Conv, passes: Sequence[Pass]) -> Plan:
    c, k, weight_words = problem.c, problem.k, weight_rows(problem) * problem.k
    x, dx = (stored(name, problem.x_shape, NHWC) for name in ("x", "dx"))
    y, dy = (stored(name, problem.y_shape, NHWC) for name in ("y", "dy"))
    w, dw = (stored(name, problem.w_shape, RSCK, weight_words) for name in ("w", "dw"))
    bias, dbias = (stored(name, (k,)) for name in ("bias", "dbias"))
    operands = Operands(
        problem,
        x=Matrix(x.pointer, c),
        w=w.pointer,
        y=Output(y.pointer, k, bias=bias.pointer if problem.bias else NULL),
        dy=Matrix(dy.pointer, k),
        dx=Output(dx.pointer, c),
        dw=Output(dw.pointer, k),
        dbias=Output(dbias.pointer, k),
    )
    forward, backward = set(passes) != {"bw"}, set(passes) != {"fw"}
    return Plan(
        {"x": x, "w": w} | ({"bias": bias} if problem.bias else {}) | ({"dy": dy} if backward else {}),
        ({"y": y} if forward else {}) | ({"dx": dx, "dw": dw, "dbias": dbias} if backward else {}),
        {name: [each for half in convolve(planner, operands, name) for each in half] for name in passes},
    )
