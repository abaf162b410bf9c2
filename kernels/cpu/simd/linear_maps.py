"""Applies small constant matrices to vectors, as straight-line code without loops."""

from collections.abc import Callable
from itertools import product
from math import copysign

from ...toom_cook import Matrix, transposed
from .blocks import VECTOR, Block, BlockType, Grid, add, multiply, pack, rearrangement, subtract, unpack
from .pointers import Ir, instruction
from .target import LANES


def linear_map(*factors: Matrix) -> Callable[[Block], Block]:
    """Returns an instruction that multiplies a block of one vector per row by each matrix in turn."""

    @instruction
    def apply(typing: Ir, block: Ir) -> Ir:
        def rearrange(builder: Ir, grid: Grid) -> Grid:
            vectors = [vector for (vector,) in grid]
            for matrix in factors:
                twins = _twin_columns(matrix)
                vectors = [_dot(builder, row, vectors, twins) for row in matrix]
            return [[vector] for vector in vectors]

        return rearrangement(block, BlockType(len(factors[-1]), 1), rearrange)

    return apply


def sliding_products(stride: int) -> Callable[[Block, Block, Block], Block]:
    """Returns an instruction that gives sums[i] + Σ_t values[i × stride + t] × weights[t] for each row i."""
    return _sliding(lambda row, weight: row * stride + weight)


def sliding_sums(stride: int) -> Callable[[Block, Block, Block], Block]:
    """Returns an instruction that gives sums[t] + Σ_i values[i × stride + t] × weights[i] for each row t."""
    return _sliding(lambda row, weight: weight * stride + row)


def _sliding(place: Callable[[int, int], int]) -> Callable[[Block, Block, Block], Block]:
    """Returns an instruction that gives sums[i] + Σ_j values[place(i, j)] × weights[j] for each row i.

    Each of its three arguments is a block of one vector per row.
    """

    @instruction
    def apply(typing: Ir, sums: Ir, values: Ir, weights: Ir) -> Ir:
        def emit(context: Ir, builder: Ir, signature: Ir, args: Ir) -> Ir:
            totals, row, factors = (unpack(builder, *each) for each in zip(args, signature.args, strict=True))
            # In the order of the values, each of them needs a register only briefly.
            for i, j in sorted(product(range(len(totals)), range(len(factors))), key=lambda at: place(*at)):
                totals[i][0] = add(
                    builder, totals[i][0], multiply(builder, row[place(i, j)][0], factors[j][0])
                )
            return pack(builder, totals)

        return sums(sums, values, weights), emit

    return apply


def _twin_columns(matrix: Matrix) -> list[int]:
    """Finds the pairs of adjacent columns that differ only in signs, and returns the first index of each."""
    magnitudes = [[abs(entry) for entry in column] for column in transposed(matrix)]
    twins: list[int] = []
    for j in range(len(magnitudes) - 1):
        if magnitudes[j] == magnitudes[j + 1] and j - 1 not in twins:
            twins.append(j)
    return twins


def _dot(builder: Ir, row: tuple[float, ...], vectors: list[Ir], twins: list[int]) -> Ir:
    """Emits Σ row[j] × vectors[j].

    Winograd's matrices evaluate polynomials at both p and −p. The terms are grouped so that the two signs
    share their partial sums, which LLVM then computes once.
    """
    terms = list(zip(row, vectors, strict=True))
    for j in twins:
        pair = (add if row[j] == row[j + 1] else subtract)(builder, vectors[j], vectors[j + 1])
        terms[j : j + 2] = (row[j], pair), (0, None)
    if sum(bool(factor) for factor, _ in terms) > 3:
        terms = [_total(builder, terms[::2]), _total(builder, terms[1::2])]
    sign, result = _total(builder, terms)
    return result if sign > 0 else builder.fneg(result)


def _total(builder: Ir, terms: list[tuple[float, Ir]]) -> tuple[float, Ir]:
    """Emits Σ factor × vector without the zero terms. Returns a sign, and the vector that it multiplies."""
    terms = sorted((term for term in terms if term[0]), key=lambda term: (abs(term[0]) != 1, term[0] < 0))
    if not terms:
        return 0, None
    sign, result = copysign(1, terms[0][0]), None
    for factor, vector in terms:
        scaled = vector if abs(factor) == 1 else multiply(builder, vector, VECTOR([abs(factor)] * LANES))
        result = (
            scaled if result is None else (add if factor * sign > 0 else subtract)(builder, result, scaled)
        )
    return sign, result
