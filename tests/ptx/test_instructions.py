"""Each instruction against the PTX manual's definition, written out with Python's own numbers.

Where there is a GPU these run on it, which checks the same definitions against the hardware.
"""

import math
import operator
from fractions import Fraction
from itertools import product

import numpy as np
import pytest
from interpreted_driver import interpreting, real_or_interpreted
from ptx.testing import evaluate

WORDS = [0, 1, 5, 31, 32, 0x1234_8A67, 0x7FFF_FFFF, 0x8000_0000, 0xDEAD_BEEF, 0xFFFF_FFFF]
FLOATS = [0.0, 1.0, -2.5, 3.5, 1 + 2**-12, -1 - 2**-11, 2.0**-140, 3 * 2.0**30, -math.inf, math.nan]
LANE = np.arange(64, dtype=np.uint32)


@pytest.fixture(scope="module")
def driver():
    return real_or_interpreted()


def signed(x, bits=32):
    x %= 2**bits
    return x - (x >> bits - 1 << bits)


def join(low, high):
    return high << 32 | low


def truncated(a, b):
    return int(Fraction(a, b))


def bfe(a, start, length, extend):
    sign = a >> min(start + length - 1, 31) & 1 if extend and length else 0
    return sum((a >> start + i & 1 if i < length and start + i < 32 else sign) << i for i in range(32))


def bfi(field, word, start, length):
    return sum((field >> i - start if start <= i < start + length else word >> i) % 2 << i for i in range(32))


def prmt(a, b, c):
    pool = join(a, b).to_bytes(8, "little")
    nibbles = [c >> 4 * i & 15 for i in range(4)]
    return int.from_bytes([255 * (pool[n & 7] >> 7) if n & 8 else pool[n] for n in nibbles], "little")


LOW, HIGH = "mov.b64 {%r, %u0}, %w0;", "mov.b64 {%u0, %r}, %w0;"
PAIRS = "mov.b64 %w1, {%a, %b}; mov.b64 %w2, {%b, %c};"
FLAG = "selp.u32 %r, 1, 0, %p;"
FIELD = "and.b32 %b, %b, 255; and.b32 %c, %c, 255;"
NONZERO = "or.b32 %b, %b, 2; and.b32 %b, %b, -2;"

INTEGER = {
    "add.s32 %r, %a, %b;": lambda a, b, c: a + b,
    "sub.s32 %r, %a, -7;": lambda a, b, c: a + 7,
    "mad.lo.s32 %r, %a, %b, %c;": lambda a, b, c: a * b + c,
    "mul.hi.u32 %r, %a, %b;": lambda a, b, c: a * b >> 32,
    "mad.hi.s32 %r, %a, %b, %c;": lambda a, b, c: (signed(a) * signed(b) >> 32) + c,
    f"mul.wide.s32 %w0, %a, %b; {HIGH}": lambda a, b, c: signed(a) * signed(b) >> 32,
    f"{PAIRS} mad.wide.u32 %w0, %a, %b, %w2; {HIGH}": lambda a, b, c: a * b + join(b, c) >> 32,
    f"{PAIRS} mul.hi.u64 %w0, %w1, %w2; {LOW}": lambda a, b, c: join(a, b) * join(b, c) >> 64,
    f"{PAIRS} mul.hi.s64 %w0, %w1, %w2; {LOW}": lambda a, b, c: (
        signed(join(a, b), 64) * signed(join(b, c), 64) >> 64
    ),
    f"{NONZERO} div.s32 %r, %a, %b;": lambda a, b, c: truncated(signed(a), signed(b & ~1 | 2)),
    f"{NONZERO} div.u32 %r, %a, %b;": lambda a, b, c: a // (b & ~1 | 2),
    f"{NONZERO} rem.u32 %r, %a, %b;": lambda a, b, c: a % (b & ~1 | 2),
    "rem.s32 %r, %a, 7;": lambda a, b, c: signed(a) - 7 * truncated(signed(a), 7),
    "abs.s32 %r, %a;": lambda a, b, c: abs(signed(a)),
    "neg.s32 %r, %a;": lambda a, b, c: -a,
    "min.s32 %r, %a, %b;": lambda a, b, c: min(signed(a), signed(b)),
    "max.u32 %r, %a, %b;": lambda a, b, c: max(a, b),
    "and.b32 %r, %a, %b; not.b32 %r, %r; xor.b32 %r, %r, %c;": lambda a, b, c: ~(a & b) ^ c,
    "shl.b32 %r, %a, %b;": lambda a, b, c: a << min(b, 32),
    "shr.u32 %r, %a, %b;": lambda a, b, c: a >> b,
    "shr.s32 %r, %a, %b;": lambda a, b, c: signed(a) >> b,
    f"{PAIRS} shr.s64 %w0, %w1, %c; {LOW}": lambda a, b, c: signed(join(a, b), 64) >> c,
    "shf.l.wrap.b32 %r, %a, %b, %c;": lambda a, b, c: join(a, b) << c % 32 >> 32,
    "shf.r.clamp.b32 %r, %a, %b, %c;": lambda a, b, c: join(a, b) >> min(c, 32),
    f"{FIELD} bfe.u32 %r, %a, %b, %c;": lambda a, b, c: bfe(a, b & 255, c & 255, extend=False),
    f"{FIELD} bfe.s32 %r, %a, %b, %c;": lambda a, b, c: bfe(a, b & 255, c & 255, extend=True),
    f"{FIELD} bfi.b32 %r, %a, 0x5A5A5A5A, %b, %c;": lambda a, b, c: bfi(a, 0x5A5A5A5A, b & 255, c & 255),
    "lop3.b32 %r, %a, %b, %c, 0x1A;": lambda a, b, c: (a & b | c) ^ a,
    "prmt.b32 %r, %a, %b, %c;": prmt,
    "popc.b32 %r, %a;": lambda a, b, c: a.bit_count(),
    "clz.b32 %r, %a;": lambda a, b, c: 32 - a.bit_length(),
    "bfind.u32 %r, %a;": lambda a, b, c: a.bit_length() - 1,
    "cvt.s32.s8 %r, %a;": lambda a, b, c: signed(a, 8),
    "cvt.u16.u32 %h0, %a; cvt.u32.u16 %r, %h0;": lambda a, b, c: a & 0xFFFF,
    f"cvt.s64.s32 %w0, %a; {HIGH}": lambda a, b, c: signed(a) >> 32,
    "mov.b32 {%h0, %h1}, %a; mov.b32 %r, {%h1, %h0};": lambda a, b, c: a << 16 | a >> 16,
    f"setp.lt.s32 %p, %a, %b; {FLAG}": lambda a, b, c: signed(a) < signed(b),
    f"setp.hs.u32 %p, %a, %b; {FLAG}": lambda a, b, c: a >= b,
    f"setp.eq.b32 %q, %c, 0; setp.gt.and.u32 %q|%p, %a, %b, !%q; {FLAG}": lambda a, b, c: a <= b and c != 0,
    "set.le.u32.s32 %r, %a, %b;": lambda a, b, c: -(signed(a) <= signed(b)),
    "mov.b32 %r, %c; setp.lo.u32 %p, %a, %b; @!%p add.u32 %r, %a, 1;": lambda a, b, c: c if a < b else a + 1,
    "{ .reg .b32 %a; mov.b32 %a, 9; add.u32 %r, %a, %b; } add.u32 %r, %r, %a;": lambda a, b, c: 9 + b + a,
    "ld.global.s8 %r, [%row+3];": lambda a, b, c: signed(a >> 24, 8),
    f"ld.global.nc.u32 %w0, [%row+4]; {HIGH} add.u32 %r, %r, %b;": lambda a, b, c: b,
    f"ld.global.nc.v2.b64 {{%w0, %w1}}, [%row]; {HIGH}": lambda a, b, c: b,
    "mov.b32 %r, 7; setp.ne.u32 %p, %a, 0; @%p ld.global.u32 %r, [%row+8];": lambda a, b, c: c if a else 7,
    "st.global.u8 [%row+1], %b; ld.u32 %r, [%row];": lambda a, b, c: a & ~0xFF00 | (b & 255) << 8,
}


@pytest.mark.parametrize("body", INTEGER)
def test_integer_instructions(driver, body):
    cases = list(product(WORDS, repeat=3))
    result = evaluate(driver, body, *np.array(cases, np.uint32).T)
    assert result.tolist() == [INTEGER[body](*case) % 2**32 for case in cases]


def fused(a, b, c, down=False):
    if not math.isfinite(a * b + c):
        return a * b + c
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    nearest = np.float32(exact)
    return (
        np.nextafter(nearest, np.float32(-np.inf)) if down and Fraction(float(nearest)) > exact else nearest
    )


def without_nan(*values):
    return [x for x in values if not math.isnan(x)] or [math.nan]


def whole(x, rounding):
    return 0 if math.isnan(x) else rounding(min(max(x, -(2**31)), 2**31 - 1))


FLOATING = {
    "add.f32 %r, %a, %b;": lambda a, b, c: a + b,
    "sub.rn.f32 %r, %a, %b;": lambda a, b, c: a - b,
    "mul.f32 %r, %a, 0f40400000;": lambda a, b, c: a * 3,
    "mul.ftz.f32 %r, %a, 0f71800000;": lambda a, b, c: 0 if abs(a) < 2**-126 else a * 2**100,
    "fma.rn.f32 %r, %a, %b, %c;": fused,
    "fma.rm.f32 %r, %a, %b, %c;": lambda a, b, c: fused(a, b, c, down=True),
    "div.rn.f32 %r, %a, %b;": lambda a, b, c: np.float64(a) / b,
    "rcp.rn.f32 %r, %a;": lambda a, b, c: 1 / np.float64(a),
    "sqrt.rn.f32 %r, %a;": lambda a, b, c: math.sqrt(a) if a >= 0 else math.nan,
    "abs.f32 %r, %a; neg.f32 %r, %r;": lambda a, b, c: -abs(a),
    "copysign.f32 %r, %a, %b;": lambda a, b, c: math.copysign(b, a),
    "min.f32 %r, %a, %b;": lambda a, b, c: min(without_nan(a, b)),
    "max.f32 %r, %a, %b;": lambda a, b, c: max(without_nan(a, b)),
    "max.NaN.f32 %r, %a, %b;": lambda a, b, c: math.nan if math.isnan(a) or math.isnan(b) else max(a, b),
    "cvt.sat.f32.f32 %r, %a;": lambda a, b, c: min(a, 1) if a > 0 else 0,
    "cvt.rni.f32.f32 %r, %a;": lambda a, b, c: round(a) if math.isfinite(a) else a,
    "cvt.rzi.s32.f32 %r, %a; cvt.rn.f32.s32 %r, %r;": lambda a, b, c: whole(a, math.trunc),
    "cvt.rmi.s32.f32 %r, %a; cvt.rn.f32.s32 %r, %r;": lambda a, b, c: whole(a, math.floor),
    "cvt.f64.f32 %w0, %a; mul.f64 %w0, %w0, 0d3FB999999999999A; cvt.rn.f32.f64 %r, %w0;": lambda a, b, c: (
        a * 0.1
    ),
    "set.gt.f32.f32 %r, %a, %b;": lambda a, b, c: a > b,
}


@pytest.mark.parametrize("body", FLOATING)
def test_floating_point_instructions(driver, body):
    cases = list(product(FLOATS, repeat=3))
    result = evaluate(driver, body, *np.array(cases, np.float32).T, target=80 if "NaN" in body else 75)
    with np.errstate(all="ignore"):
        expected = np.array([FLOATING[body](*case) for case in cases], np.float32)
    np.testing.assert_array_equal(result.view(np.float32), expected)


PACKED = {
    "add.f32x2 %w0, %w1, %w2;": lambda x, y: x + y,
    "sub.rn.f32x2 %w0, %w1, %w2;": lambda x, y: x - y,
    "mul.f32x2 %w0, %w1, %w2;": lambda x, y: x * y,
    "fma.rn.f32x2 %w0, %w1, %w2, %w2;": lambda x, y: fused(x, y, y),
}


@pytest.mark.parametrize("body", PACKED)
def test_packed_instructions_work_on_each_half(driver, body):
    blackwell, cases = driver if driver.real else interpreting((12, 0)), list(product(FLOATS, repeat=3))
    for half, (x, y) in {LOW: (0, 1), HIGH: (1, 2)}.items():
        result = evaluate(blackwell, f"{PAIRS} {body} {half}", *np.array(cases, np.float32).T, target=100)
        expected = np.array([PACKED[body](case[x], case[y]) for case in cases], np.float32)
        np.testing.assert_array_equal(result.view(np.float32), expected)


@pytest.mark.parametrize("name", ["eq", "ne", "lt", "le", "gt", "ge"])
@pytest.mark.parametrize("suffix", ["", "u"])
def test_only_unordered_comparisons_hold_for_nan(driver, name, suffix):
    cases = list(product(FLOATS, repeat=2))
    result = evaluate(driver, f"setp.{name}{suffix}.f32 %p, %a, %b; {FLAG}", *np.array(cases, np.float32).T)
    compare = getattr(operator, name)
    assert result.tolist() == [suffix == "u" if np.isnan(case).any() else compare(*case) for case in cases]


@pytest.mark.parametrize(
    ("opcode", "function"), [("ex2", lambda x: 2**x), ("lg2", math.log2), ("rsqrt", lambda x: x**-0.5)]
)
def test_approximate_functions(driver, opcode, function):
    x = np.linspace(2, 20, 50, dtype=np.float32)
    result = evaluate(driver, f"{opcode}.approx.ftz.f32 %r, %a;", x).view(np.float32)
    np.testing.assert_allclose(result, [function(float(each)) for each in x], rtol=1e-6)


TO_SHARED = "st.shared.v4.u32 [%s], {%d, %a, %c, %b}; bar.sync 0; xor.b32 %u0, %t, 33;"
NEIGHBOUR = "mov.u32 %s, tile; mad.lo.u32 %s, %u0, 16, %s;"
COOPERATIVE = {
    "shfl.sync.bfly.b32 %r, %a, 5, 31, -1;": LANE ^ 5,
    "shfl.sync.down.b32 %r, %a, 3, 31, -1;": np.where(LANE % 32 < 29, LANE + 3, LANE),
    "shfl.sync.down.b32 %r, %a, 3, 0x181F, -1;": np.where(LANE % 8 < 5, LANE + 3, LANE),
    "shfl.sync.up.b32 %r, %a, 2, 0, -1;": np.where(LANE % 32 >= 2, LANE - 2, LANE),
    "shfl.sync.idx.b32 %r, %a, 7, 0x101F, -1;": LANE // 16 * 16 + 7,
    f"shfl.sync.up.b32 %r|%p, %a, 2, 0, -1; {FLAG}": LANE % 32 >= 2,
    "setp.lt.u32 %p, %a, 35; vote.sync.ballot.b32 %r, %p, -1;": np.where(LANE < 32, 2**32 - 1, 7),
    f"setp.lt.u32 %p, %a, 35; vote.sync.all.pred %p, %p, -1; {FLAG}": LANE < 32,
    f"setp.lt.u32 %p, %a, 35; vote.sync.any.pred %p, !%p, -1; {FLAG}": LANE >= 32,
    f"setp.gt.u32 %p, %a, 35; vote.sync.uni.pred %p, %p, -1; {FLAG}": LANE < 32,
    f"{TO_SHARED} {NEIGHBOUR} ld.shared.u32 %r, [%s+4];": LANE ^ 33,
    f"{TO_SHARED} cvta.shared.u64 %w0, tile; mad.wide.u32 %w0, %u0, 16, %w0; ld.u32 %r, [%w0+4];": LANE ^ 33,
    # Odd threads read global memory and even ones shared, through one generic address.
    f"""{TO_SHARED} cvta.shared.u64 %w0, tile; add.u64 %w0, %w0, 36; and.b32 %u1, %t, 1;
    setp.eq.u32 %p, %u1, 0; selp.b64 %w0, %w0, %row, %p; ld.u32 %r, [%w0];""": np.where(LANE % 2, LANE, 2),
    "bar.sync 0; red.global.add.u32 [%x+4], %a; bar.sync 0; ld.global.u32 %r, [%x+4];": LANE * 0 + LANE.sum(),
    "bar.sync 0; red.global.max.s32 [%x+4], %a; bar.sync 0; ld.global.u32 %r, [%x+4];": LANE * 0 + 63,
    "atom.global.cas.b32 %u0, [%row], 5, 99; ld.global.u32 %r, [%row]; add.u32 %r, %r, %u0;": (
        np.where(LANE == 5, 104, 2 * LANE)
    ),
    # Each thread leaves the loop in its own round, with the sum that it had then.
    """mov.u32 %r, 0; AGAIN: add.u32 %r, %r, %a; sub.u32 %a, %a, 1; setp.gt.s32 %p, %a, 0;
    @%p bra AGAIN;""": LANE * (LANE + 1) // 2,
    # One side of the branch lies after the join, and the shuffle must still find the warp together.
    """bra START; JOIN: shfl.sync.bfly.b32 %r, %a, 1, 31, -1; bra END; START: and.b32 %u0, %t, 1;
    setp.eq.u32 %p, %u0, 0; @%p bra JOIN; mul.lo.u32 %a, %a, 3; bra JOIN; END:""": (
        np.where(LANE % 2, 1, 3) * (LANE ^ 1)
    ),
}


@pytest.mark.parametrize("body", COOPERATIVE)
def test_instructions_between_threads(driver, body):
    np.testing.assert_array_equal(evaluate(driver, body, LANE), COOPERATIVE[body])


def test_an_atomic_gives_each_thread_its_own_old_value(driver):
    assert sorted(evaluate(driver, "bar.sync 0; atom.global.add.u32 %r, [%x], 1;", LANE)) == LANE.tolist()


def test_a_vector_reduction_adds_element_by_element(driver):
    body = "bar.sync 0; red.global.add.v2.f32 [%x+8], {%a, %b}; bar.sync 0; ld.global.f32 %r, [%x+12];"
    x = LANE.astype(np.float32)
    assert set(evaluate(driver, body, x, 3 * x, target=90).view(np.float32)) == {3 * x.sum()}


def test_an_asynchronous_copy_fills_up_with_zeros(driver):
    body = """rem.u32 %u0, %t, 17; cp.async.cg.shared.global [%s], [%row], 16, %u0; cp.async.commit_group;
    cp.async.wait_group 0; ld.shared.u32 %r, [%s+4];"""
    result = evaluate(driver, body, LANE, np.full(64, 0xA1B2C3D4, np.uint32), target=80)
    assert result.tolist() == [0xA1B2C3D4 % 256 ** min(max(t % 17 - 4, 0), 4) for t in range(64)]
