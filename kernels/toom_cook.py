"""Generates the matrices of Winograd's convolution F(m × m, r × r) by the Toom–Cook method, for both devices.

An m × m tile y of the result comes from an r × r filter w and a window x whose side is n = m + r − 1:

    y = Aᵀ [(G w Gᵀ) ⊙ (Bᵀ x B)] A

A and G evaluate polynomials at n points, of which the last is infinity, and B interpolates from those points.
Any distinct points give the right answer, but they round differently, so each device chooses its own.
"""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import numpy as np

Matrix = tuple[tuple[float, ...], ...]


class Transforms(NamedTuple):
    """Each matrix T takes a square t to the n × n values T t Tᵀ. Its transpose takes such values back."""

    window: Matrix  # Bᵀ, of shape (n, n)
    filter: Matrix  # G, of shape (n, r)
    tile: Matrix  # A, of shape (n, m)


def transforms(m: int, r: int, points: Sequence[float]) -> Transforms:
    """Returns the matrices of F(m × m, r × r) for the given m + r − 2 finite points."""
    assert len(set(points)) == len(points) == m + r - 2
    others = [[q for q in points if q != p] for p in points]
    # The denominators of Lagrange's interpolation go into G, since filters are transformed least often.
    scales = [1 / prod(p - q for q in rest) for p, rest in zip(points, others, strict=True)]
    window = (*((*_with_roots(rest), 0.0) for rest in others), _with_roots(points))
    return Transforms(window, _evaluation(points, r, scales), _evaluation(points, m, [1.0] * len(points)))


def transposed(matrix: Matrix) -> Matrix:
    return tuple(zip(*matrix, strict=True))


def _with_roots(roots: Sequence[float]) -> tuple[float, ...]:
    """Returns the coefficients of the monic polynomial that has these roots, from the constant term up."""
    return tuple(np.poly(roots)[::-1].tolist())


def _evaluation(points: Sequence[float], terms: int, scales: Sequence[float]) -> Matrix:
    """Returns the matrix that evaluates a polynomial at each point, times its scale, and then at infinity."""
    rows = [tuple(scale * p**i for i in range(terms)) for p, scale in zip(points, scales, strict=True)]
    return (*rows, (0.0,) * (terms - 1) + (1.0,))
