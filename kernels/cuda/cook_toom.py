"""The matrices of Winograd's F(m × m, r × r): y = Aᵀ [(G w Gᵀ) ⊙ (Bᵀ x B)] A, on tiles of m + r − 1."""

from typing import Literal

import numpy as np
from numpy.polynomial.polynomial import polyfromroots

Transform = Literal["x", "w", "dy", "y", "dw"]  # named for what goes in (the first three) or comes out

# Interpolation points by tile size, besides infinity. Reciprocal pairs keep the rounding error low.
_POINTS = {4: (0, 1, -1), 6: (0, 1, -1, 0.5, -2), 8: (0, 1, -1, 0.5, -0.5, 2, -2)}


def matrix(transform: Transform, m: int, r: int) -> list[list[float]]:
    """T, for a tile t that becomes T t Tᵀ."""
    points = np.array(_POINTS[m + r - 1], np.float64)
    others = [np.delete(points, i) for i in range(len(points))]
    weights = np.array([np.prod(point - rest) for point, rest in zip(points, others, strict=True)])
    a = np.vstack([np.vander(points, m, increasing=True), np.eye(m)[-1]])
    g = np.vstack([np.vander(points, r, increasing=True) / weights[:, None], np.eye(r)[-1]])
    bt = np.vstack([*(np.append(polyfromroots(rest), 0) for rest in others), polyfromroots(points)])
    chosen = {"x": bt, "w": g, "dy": a, "y": a.T, "dw": g.T}[transform]
    return [[float(value) for value in row] for row in chosen]
