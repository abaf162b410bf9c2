"""Exponentials of whole blocks, and the activations that are made of one."""

import math

import numpy as np

from ...gates import GATES, LARGEST_SQUARE, TERMS
from ...problems import Function
from ..simd.blocks import ROUNDER, Block, two_to, where_greater
from ..simd.load_store import broadcast
from ..simd.pointers import Floats
from .compiler import inline
from .memory import Array

LARGEST_EXPONENT = 87.0  # Both eˣ and e⁻ˣ are normal float32 numbers up to this x.
# 2⁻¹⁰⁰ is negligible, and its product with an ordinary number is still a normal float32.
LARGEST_POWER = 100.0
_LN2_HIGH = 355 / 512  # This part of ln 2 has so few bits that its multiples are exact.
_LN2_LOW = math.log(2) - _LN2_HIGH


@inline
def exp_in_range(x: Block) -> Block:
    """Returns eˣ where |x| ≤ LARGEST_EXPONENT, NaN for NaN, and any value elsewhere.

    It computes 2ⁿ eʳ with |r| ≤ ln 2 / 2, where Taylor's series to r⁶ is about as exact as float32.
    """
    shifted = x * (1 / math.log(2)) + ROUNDER
    n = shifted - ROUNDER
    r = x - n * _LN2_HIGH - n * _LN2_LOW
    return two_to(shifted) * (
        1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720))))))
    )


@inline
def power_of_two(x: Block) -> Block:
    """Returns 2ˣ for x ≤ 127, NaN for NaN, and 0 below −100.

    It computes 2ⁿ 2ʳ with |r| ≤ 1/2, where the polynomial is a minimax fit with a relative error under 1e-7.
    """
    shifted = x + ROUNDER
    r = x - (shifted - ROUNDER)
    fraction = 1 + r * (
        0.693146978 + r * (0.24022242 + r * (0.0555073376 + r * (0.00967151798 + r * 0.00132647423)))
    )
    return where_greater(-LARGEST_POWER, x, 0, two_to(shifted) * fraction)


@inline
def gated(x: Block, gate: Floats) -> Block:
    """Applies the activation whose coefficients `gate_of` gave."""
    square = x * x
    square = where_greater(square, LARGEST_SQUARE, LARGEST_SQUARE, square)
    slope = broadcast(gate + (TERMS - 1)) * square + broadcast(gate + (TERMS - 2))
    for term in range(TERMS - 3, -1, -1):
        slope = slope * square + broadcast(gate + term)
    exponent = x * slope
    return where_greater(exponent, LARGEST_POWER, 0, x / (1 + power_of_two(exponent)))


def gate_of(function: Function | None) -> Array | None:
    """Returns the coefficients of an activation that `gated` computes, or None for any other."""
    return np.array(GATES[function], np.float32) if function in GATES else None
