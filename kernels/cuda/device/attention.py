"""Attention with a running softmax, so that its scores are never stored whole.

A block takes SIDE queries through the keys, SIDE at a time, and computes SIDE features of their outputs. So
heads with more features take several blocks, each of which works out the scores. Half a warp shares a few
queries: each of its threads has 4 of their scores, and 4 features of their totals.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import cuda

from ..launch import Pointer
from ..operands import ATTENTION_SIDE as SIDE
from ..operands import ATTENTION_THREADS, VECTOR, Heads, Scores
from .common import LOWEST, ONE, ZERO, split
from .intrinsics import (
    access,
    block_x,
    device,
    exchange,
    fma,
    larger,
    least,
    power_of_two,
    present,
    registers,
    shared,
    steps,
    store,
    thread_index,
    unrolled,
)

load4, _, splat4 = access(VECTOR)
load_one_if = access(1).load_if
LANES = SIDE // VECTOR  # the threads that share their queries
ROWS = SIDE * LANES // ATTENTION_THREADS  # how many queries they share
SQUARE, SQUARES, OWN = SIDE * SIDE, 3 * SIDE * SIDE, ROWS * VECTOR
FIRST_MAXIMUM: Any = np.finfo(np.float32).min  # It is finite, so that hidden keys alone give no NaN.


@device
def _swizzled(row: int, column: int) -> int:
    """Returns the place of a key's feature. Neighbouring keys keep the same feature in different banks."""
    return row * SIDE + (column ^ (row & 7) * VECTOR)


def _stager(width: int, swizzles: bool) -> Any:
    load, load_if, _ = access(width)
    across, together, words = SIDE // width, 8, 8 * width
    apart = ATTENTION_THREADS // across

    @device
    def stage(square: Pointer, source: Pointer, pitch: int, rows: int, columns: int) -> None:
        """Copies the corner of a matrix to a square of shared memory, and fills the rest with zeros."""
        column, values = thread_index() % across * width, registers(words)
        for top in steps(thread_index() // across, SIDE, together * apart):
            for i in unrolled(together):
                row = top + i * apart
                store(
                    values,
                    i * width,
                    load_if((row < rows) & (column < columns), source, row * pitch + column),
                )
            for i in unrolled(together):
                row = top + i * apart
                store(
                    square,
                    _swizzled(row, column) if swizzles else row * SIDE + column,
                    load(values, i * width),
                )

    return stage


@device
def _add_scores(scores: Pointer, queries: Pointer, keys: Pointer, features: int) -> None:
    """This thread's keys are its lane's, and every LANES-th after that."""
    own = registers(16)
    for d in steps(0, features, VECTOR):
        for j in unrolled(VECTOR):
            store(own, j * VECTOR, load4(keys, _swizzled(thread_index() % LANES + j * LANES, d)))
        for i in unrolled(ROWS):
            query = load4(queries, i * SIDE + d)
            for at in unrolled(VECTOR * VECTOR):
                term, j = at // VECTOR, at % VECTOR
                scores[i * VECTOR + j] = fma(query[term], own[j * VECTOR + term], scores[i * VECTOR + j])


@device
def _weigh(scores: Pointer, totals: Pointer, maxima: Pointer, sums: Pointer) -> None:
    """Turns the scores into weights, and scales down what came before if a maximum has grown."""
    for i in unrolled(ROWS):
        top = maxima[i]
        for j in unrolled(VECTOR):
            top = larger(top, scores[i * VECTOR + j])
        for level in unrolled(4):
            top = larger(top, exchange(top, 1 << level))
        factor = power_of_two(maxima[i] - top)
        maxima[i], sums[i] = top, sums[i] * factor
        store(totals, i * VECTOR, load4(totals, i * VECTOR) * factor)
        for j in unrolled(VECTOR):
            scores[i * VECTOR + j] = power_of_two(scores[i * VECTOR + j] - top)
            sums[i] += scores[i * VECTOR + j]


@device
def _add_values(totals: Pointer, weights: Pointer, values: Pointer, keys: int) -> None:
    own = registers(16)
    for key in steps(0, keys, VECTOR):
        for j in unrolled(VECTOR):
            store(own, j * VECTOR, load4(values, (key + j) * SIDE + thread_index() % LANES * VECTOR))
        for i in unrolled(ROWS):
            weight = load4(weights, i * SIDE + key)
            for j in unrolled(VECTOR):
                store(totals, i * VECTOR, fma(weight[j], load4(own, j * VECTOR), load4(totals, i * VECTOR)))


@device
def _token(array: Heads, image: int, head: int, token: int) -> Pointer:
    return array.data + (image * array.image + head * array.head + token * array.pitch)


def attention(width: int) -> Callable[..., None]:
    """Returns the kernel. A key is hidden where the optional mask(n, keys) is zero."""
    load, stage, stage_keys = access(width).load, _stager(width, False), _stager(width, True)

    def kernel(q: Heads, k: Heads, v: Heads, out: Heads, mask: Pointer, s: Scores) -> None:
        countdown, rest = split(block_x(), s.blocks_per_step)
        rest, part = split(rest, s.parts)
        image, head = split(rest, s.heads)
        # In causal attention the last queries take longest, so they start first.
        first, left = ((s.queries - 1) // SIDE - countdown) * SIDE, part * SIDE
        row, lane = thread_index() // LANES * ROWS, thread_index() % LANES
        queries = shared(SQUARES)
        keys, values = queries + SQUARE, queries + 2 * SQUARE  # The weights take the place of the keys.
        scores, totals, maxima, sums = registers(OWN), registers(OWN), registers(ROWS), registers(ROWS)
        for i in unrolled(ROWS):
            store(totals, i * VECTOR, splat4(ZERO))
            maxima[i], sums[i] = FIRST_MAXIMUM, ZERO

        for near in steps(0, least(s.keys, first + SIDE) if s.causal != 0 else s.keys, SIDE):
            for i in unrolled(OWN):
                scores[i] = ZERO
            for d in steps(0, s.dim, SIDE):
                cuda.syncthreads()
                if (near == 0) | (s.dim > SIDE):
                    stage(queries, _token(q, image, head, first) + d, q.pitch, s.queries - first, s.dim - d)
                stage_keys(keys, _token(k, image, head, near) + d, k.pitch, s.keys - near, s.dim - d)
                if d == 0:
                    stage(values, _token(v, image, head, near) + left, v.pitch, s.keys - near, s.dim - left)
                cuda.syncthreads()
                _add_scores(scores, queries + row * SIDE, keys, least(s.dim - d, SIDE))
            for j in unrolled(VECTOR):
                key = near + lane + j * LANES
                is_seen = key < s.keys
                if present(mask):
                    is_seen = load_one_if(is_seen, mask, image * s.keys + key)[0] != ZERO
                for i in unrolled(ROWS):
                    is_early = (s.causal == 0) | (key <= first + row + i)
                    scores[i * VECTOR + j] = (
                        scores[i * VECTOR + j] * s.scale if is_seen & is_early else LOWEST
                    )
            _weigh(scores, totals, maxima, sums)
            cuda.syncthreads()
            for i in unrolled(OWN):
                keys[(row + i // VECTOR) * SIDE + lane + i % VECTOR * LANES] = scores[i]
            cuda.syncthreads()
            _add_values(totals, keys + row * SIDE, values, least(s.keys - near, SIDE))

        for i in unrolled(ROWS):
            total = sums[i]
            for level in unrolled(4):
                total += exchange(total, 1 << level)
            sums[i] = ZERO if total == ZERO else ONE / total  # A query that saw no key gives zeros.
        for i in unrolled(OWN // width):
            query, column = first + row + i * width // VECTOR, left + lane * VECTOR + i * width % VECTOR
            if (query < s.queries) & (column < s.dim):
                result = load(totals, i * width) * sums[i * width // VECTOR]
                store(_token(out, image, head, query), column, result)

    return kernel
