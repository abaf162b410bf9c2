"""Finds the elements of an integer or boolean output that a sound engine may decide the other way.

Rounding the inputs makes ties in a top-k, and a quantiser meets values that lie on a threshold. Such an
element changes if the inputs move by a hair in one direction, and keeps its value in the other.
"""

from collections.abc import Callable

import numpy as np

from ....kernels.lazy_numpy import Array
from ..dtypes import FLOAT32, NumberType, is_float, widened
from ..interface import Inputs

_PAIRS = 4  # Each pair moves the inputs one way and the opposite way, so one of the two turns any tie.
_NUDGE, _FLOAT64_NUDGE = 1e-5, 1e-12  # Each is well above its type's rounding errors, and below its limit.


def close_calls(
    evaluate: Callable[[Inputs], list[Array]], inputs: Inputs, exact: list[Array], dtype: NumberType
) -> list[Array | None]:
    """Returns a mask for each output, or None if all its elements are certain."""
    # Floats that are all whole numbers are meant exactly, as those that a cast makes indices of.
    floats = {name: widened(each) for name, each in inputs.items() if is_float(each)}
    floats = {name: each for name, each in floats.items() if (each != np.rint(each)).any()}
    changes = {at: np.zeros(each.shape, np.uint8) for at, each in enumerate(exact) if not is_float(each)}
    rng, nudge = np.random.default_rng(0), _FLOAT64_NUDGE if dtype.precision > FLOAT32.precision else _NUDGE
    for _ in range(_PAIRS if changes and floats else 0):
        moves = {name: nudge * rng.uniform(-1, 1, each.shape) for name, each in floats.items()}
        for sign in (1, -1):
            moved = {name: np.asarray(each * (1 + sign * moves[name])) for name, each in floats.items()}
            for at, got in enumerate(evaluate(inputs | moved)):
                if at in changes and got.shape == exact[at].shape:
                    changes[at] += got != exact[at]
    return [_mask(changes[at]) if at in changes else None for at in range(len(exact))]


def _mask(changes: Array) -> Array | None:
    """If most of them change under every move, the output tests for equality, which an engine can do too."""
    changed = np.count_nonzero(changes)
    return np.asarray(changes > 0) if 2 * np.count_nonzero(changes == 2 * _PAIRS) < changed else None
