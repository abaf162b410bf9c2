"""Instructions that compute numbers: integer and floating-point arithmetic, comparison and conversion."""

import numpy as np

from .faults import Unsupported
from .operands import F32, F64, PRED, S64, U64, elements, unsigned

_TINY = np.finfo(F32).tiny


def _flush(x):
    return np.where(np.abs(x) < _TINY, np.copysign(np.float32(0), x), x) if x.dtype == F32 else x


def _saturate(x):
    return np.fmin(np.fmax(x, 0), 1)  # NaN becomes 0


def _flushing(d, compute):
    """Wraps `compute` so that subnormal inputs and results become zero, if the statement has .ftz."""
    if d.take("ftz"):
        return lambda *values: _flush(compute(*map(_flush, values)))
    return compute


def _floating(d, compute, dtype, arity):
    flushed = _flushing(d, compute)
    final = (lambda *values: _saturate(flushed(*values))) if d.take("sat") else flushed
    return d.pure(final, dtype, *[dtype] * arity)


def _directed(exact, mode, error=0.0):
    """Rounds `exact + error`, both float64, to float32: down (rm), up (rp) or towards zero (rz)."""
    nearest = exact.astype(F32)
    excess = (nearest - exact) - error
    down = (mode == "rm") | ((mode == "rz") & (nearest > 0))
    up = (mode == "rp") | ((mode == "rz") & (nearest < 0))
    lower, higher = np.nextafter(nearest, F32.type(-np.inf)), np.nextafter(nearest, F32.type(np.inf))
    return np.where(down & (excess > 0), lower, np.where(up & (excess < 0), higher, nearest))


def _fused(a, b, c):
    """Computes a float32 FMA in float64, where the product is exact.

    The sum is rounded twice, which is off by an ulp about once in 2**29 cases.
    """
    return (a.astype(F64) * b.astype(F64) + c.astype(F64)).astype(F32)


def _fused_directed(a, b, c, mode):
    product, c = a.astype(F64) * b, c.astype(F64)
    total = product + c
    part = total - product
    return _directed(total, mode, (product - (total - part)) + (c - part))  # Knuth's two-sum


def _add(d):
    dtype, compute = d.type(), np.add if d.opcode == "add" else np.subtract
    if dtype.kind != "f":
        return d.pure(compute, dtype, dtype, dtype)
    d.take("rn")
    return _floating(d, compute, dtype, 2)


def _high64(a, b):
    (a1, a0), (b1, b0) = (np.divmod(x.view(U64), U64.type(2**32)) for x in (a, b))
    middle = a1 * b0 + (a0 * b0 >> 32)
    high = a1 * b1 + (middle >> 32) + ((middle & 0xFFFFFFFF) + a0 * b1 >> 32)
    return high.view(S64) - (a < 0) * b - (b < 0) * a if a.dtype == S64 else high


def _integer_product(d, dtype):
    """Returns the function that computes a .lo, .hi or .wide product, and the type of its result."""
    half = d.require("lo", "hi", "wide") if dtype.itemsize < 8 else d.require("lo", "hi")
    if half == "lo":
        return np.multiply, dtype
    if dtype.itemsize == 8:
        return _high64, dtype
    wide, bits = np.dtype(f"{dtype.kind}{2 * dtype.itemsize}"), 8 * dtype.itemsize
    if half == "wide":
        return lambda a, b: a.astype(wide) * b.astype(wide), wide
    return lambda a, b: (a.astype(wide) * b.astype(wide) >> bits).astype(dtype), dtype


def _mul(d):
    dtype = d.type()
    if dtype.kind == "f":
        d.take("rn")
        return _floating(d, np.multiply, dtype, 2)
    product, result = _integer_product(d, dtype)
    return d.pure(product, result, dtype, dtype)


def _mad(d):
    if "f32" in d.modifiers:
        return _fma(d)
    dtype = d.type("ui")
    product, result = _integer_product(d, dtype)
    return d.pure(lambda a, b, c: product(a, b) + c, result, dtype, dtype, result)


def _fma(d):
    d.require("f32")
    mode = d.require("rn", "rm", "rp", "rz")
    return _floating(d, _fused if mode == "rn" else lambda a, b, c: _fused_directed(a, b, c, mode), F32, 3)


def _also_in_pairs(decode, compute, arity):
    """Extends the decoder `decode` to Blackwell's .f32x2, which works on both halves of 64-bit registers."""

    def on_halves(*pairs):
        halves = (np.ascontiguousarray(each).view(F32).reshape(*each.shape, 2) for each in pairs)
        return compute(*halves).view(U64)[..., 0]

    def either(d):
        if not d.take("f32x2"):
            return decode(d)
        d.take("rn")
        return d.pure(on_halves, U64, *[U64] * arity)

    return either


def _quotient(a, b):
    """Divides, rounding towards zero. PTX leaves division by zero unspecified, and GPUs give all ones."""
    return np.where(b == 0, ~np.zeros(1, a.dtype), (a - np.fmod(a, b)) // b)


def _div(d):
    dtype = d.type()
    if dtype.kind != "f":
        return d.pure(_quotient, dtype, dtype, dtype)
    d.require("rn", "full", "approx")
    return _floating(d, np.divide, dtype, 2)


def _rem(d):
    dtype = d.type("ui")
    return d.pure(lambda a, b: np.where(b == 0, ~np.zeros(1, dtype), np.fmod(a, b)), dtype, dtype, dtype)


def _sign(d):
    dtype, compute = d.type("if"), np.abs if d.opcode == "abs" else np.negative
    return d.pure(_flushing(d, compute), dtype, dtype)


def _copysign(d):
    dtype = d.type("f")
    return d.pure(lambda sign, size: np.copysign(size, sign), dtype, dtype, dtype)


def _extreme(d):
    dtype = d.type()
    keeping_nan, dropping_nan = (np.minimum, np.fmin) if d.opcode == "min" else (np.maximum, np.fmax)
    if dtype.kind != "f":
        return d.pure(keeping_nan, dtype, dtype, dtype)
    return d.pure(_flushing(d, keeping_nan if d.take("NaN") else dropping_nan), dtype, dtype, dtype)


_FUNCTIONS = {
    "ex2": np.exp2,
    "lg2": np.log2,
    "rcp": np.reciprocal,
    "sqrt": np.sqrt,
    "rsqrt": lambda x: 1 / np.sqrt(x),
}


def _function(d):
    """Decodes one of `_FUNCTIONS`. Its .approx form is rounded correctly, unlike on a GPU (an ulp or two)."""
    dtype, function = d.type("f"), _FUNCTIONS[d.opcode]
    d.require("approx", "rn")
    return d.pure(_flushing(d, lambda x: function(x.astype(F64)).astype(dtype)), dtype, dtype)


_ORDERED = {
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}
_COMPARISONS = {
    "i": _ORDERED,
    "u": {**_ORDERED, "lo": np.less, "ls": np.less_equal, "hi": np.greater, "hs": np.greater_equal},
    "f": {
        **_ORDERED,
        "ne": lambda a, b: (a < b) | (a > b),
        "equ": lambda a, b: ~((a < b) | (a > b)),
        "neu": np.not_equal,
        "ltu": lambda a, b: ~(a >= b),
        "leu": lambda a, b: ~(a > b),
        "gtu": lambda a, b: ~(a <= b),
        "geu": lambda a, b: ~(a < b),
        "num": lambda a, b: ~(np.isnan(a) | np.isnan(b)),
        "nan": lambda a, b: np.isnan(a) | np.isnan(b),
    },
}


def _comparison(d, dtype):
    choices = _COMPARISONS[dtype.kind]
    return _flushing(d, choices[d.require(*choices)])


def _setp(d):
    dtype = d.type()
    compare = _comparison(d, dtype)
    join = {"and": np.logical_and, "or": np.logical_or, "xor": np.logical_xor}.get(d.take("and", "or", "xor"))
    target, a, b, *extra = d.expect(4 if join else 3)
    targets = [(name, PRED) for name in elements(target)]
    sources = [(a, dtype), (b, dtype), *((name.lstrip("!"), PRED) for name in extra)]
    if not join and len(targets) == 1:
        return d.operation(compare, targets, sources)
    negated = bool(extra) and extra[0].startswith("!")

    def compute(a, b, c=None):
        holds = compare(a, b)
        pair = [join(each, c ^ negated) if join else each for each in (holds, ~holds)]
        return pair if len(targets) == 2 else pair[0]

    return d.operation(compute, targets, sources)


def _set(d):
    result, dtype = d.type(), d.type()
    compare = _comparison(d, dtype)
    true = np.array([1 if result.kind == "f" else -1]).astype(result)
    return d.pure(lambda a, b: compare(a, b) * true, result, dtype, dtype)


def _selp(d):
    dtype = d.type()
    return d.pure(lambda a, b, chosen: np.where(chosen, a, b), dtype, dtype, dtype, PRED)


_TO_WHOLE = {"rni": np.rint, "rzi": np.trunc, "rmi": np.floor, "rpi": np.ceil}


def _clamp(whole, dtype):
    """Converts whole floats to integers, saturating. NaN gives 0, or the top bit if a type has 64 bits."""
    limits, x = np.iinfo(dtype), whole.astype(F64)
    inside = np.where(x >= limits.max, dtype.type(limits.max), np.fmax(x, limits.min).astype(dtype))
    wide = 8 in (dtype.itemsize, whole.itemsize)
    return np.where(np.isnan(x), np.array([wide << limits.bits - 1], unsigned(dtype)).view(dtype), inside)


def _conversion(d, result, source):
    if source.kind != "f" and result.kind != "f":
        return lambda x: x.astype(result)
    if result.kind != "f":
        whole = _TO_WHOLE[d.require(*_TO_WHOLE)]
        return lambda x: _clamp(whole(x), result)
    if source == result and (mode := d.take(*_TO_WHOLE)):
        return _TO_WHOLE[mode]
    if source.kind == "f" and source.itemsize <= result.itemsize:
        return lambda x: x.astype(result)
    mode = d.require("rn", "rm", "rp", "rz")
    if mode == "rn":
        return lambda x: x.astype(result)
    if result != F32 or source in (U64, S64):
        raise Unsupported(f"unknown modifier .{mode}")
    return lambda x: _directed(x.astype(F64), mode)


def _cvt(d):
    result, source = d.type(), d.type()
    convert = _flushing(d, _conversion(d, result, source))
    finish = _saturate if result.kind == "f" and d.take("sat") else np.asarray
    target, name = d.expect(2)
    held = d.holder(target, result)
    return d.pure(
        lambda x: finish(convert(x.astype(source, copy=False))).astype(held, copy=False),
        held,
        d.holder(name, source),
    )


OPCODES = {
    "add": _also_in_pairs(_add, np.add, 2),
    "sub": _also_in_pairs(_add, np.subtract, 2),
    "mul": _also_in_pairs(_mul, np.multiply, 2),
    "mad": _mad,
    "fma": _also_in_pairs(_fma, _fused, 3),
    "div": _div,
    "rem": _rem,
    "abs": _sign,
    "neg": _sign,
    "copysign": _copysign,
    "min": _extreme,
    "max": _extreme,
    "setp": _setp,
    "set": _set,
    "selp": _selp,
    "cvt": _cvt,
    **dict.fromkeys(_FUNCTIONS, _function),
}
