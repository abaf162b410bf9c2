"""Compares an engine's outputs with what the reference expects. NaN never passes."""

from dataclasses import dataclass
from math import sqrt
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ...kernels.problems import Shape
from ..records.schema import Check

OUTPUT_LIMIT = 1e-4  # relative L2 error of operators, logits and the loss
ELEMENT_LIMIT = 1e-3  # their largest single error, over the output's RMS
GRADIENT_LIMIT = 1e-3  # relative L2 error of a network's gradient
FRAGILE_LIMIT = 2e-2  # the same, where a ReLU or max-pool decision may rightly flip
# Slices summed into one by `fold`. A single wrong element passes through at full size while rounding noise
# grows by the square root, which at 32 leaves it well under ELEMENT_LIMIT.
FOLD = 32
FEW = 32  # an output with fewer elements may be near zero by chance
_LEAST_SHARE = 1e-30  # of a softmax; float32 keeps its precision down to here

Exact = NDArray[np.float64]


class WrongAnswer(Exception):
    pass


class MaybeFlipped(WrongAnswer):
    """A gradient is off, but one weighty ReLU or max-pool decision that flipped could explain it."""


@dataclass(frozen=True)
class Expected:
    name: str
    shape: Shape
    values: Exact
    folded_axis: int | None = None
    kind: Literal["output", "gradient"] = "output"
    limit: float = OUTPUT_LIMIT
    # An output of very few elements may be near zero by chance, so it is judged against this size at least.
    typical: float = 0.0
    # The values are `logarithms` of a softmax, which show each logit as it is. Their scale is `typical`.
    is_logarithmic: bool = False


def fold(array: NDArray[Any], axis: int | None) -> Exact:
    """Weighted sums of FOLD slices each. It is linear, so the reference can fold its inputs instead."""
    if axis is None:
        return np.asarray(array, np.float64)
    slices = np.moveaxis(array, axis, 0)
    weights = _weights(len(slices))
    sums = [
        np.einsum("i,i...->...", weights[i : i + FOLD], slices[i : i + FOLD], dtype=np.float64)
        for i in range(0, len(slices), FOLD)
    ]
    return np.moveaxis(np.stack(sums), 0, axis)


def logarithms(shares: NDArray[Any]) -> Exact:
    return np.log(np.maximum(np.asarray(shares, np.float64), _LEAST_SHARE))


def compare(expected: Expected, got: NDArray[Any]) -> tuple[Check, Exact]:
    """The errors, and the folded output. Raises WrongAnswer if they are past the limits."""
    name, axis = expected.name, expected.folded_axis
    if got.shape != expected.shape:
        raise WrongAnswer(f"{name} has shape {got.shape}, not {expected.shape}")
    if got.dtype != np.float32:
        raise WrongAnswer(f"{name} is {got.dtype}, not float32")
    with np.errstate(invalid="ignore"):
        folded = fold(got, axis)
    if not np.isfinite(folded).all():
        bad = ~np.isfinite(got)
        raise WrongAnswer(
            f"{name} has {bad.sum()} of {got.size} elements NaN, infinite or never written, "
            f"the first at {_index(bad.argmax(), got.shape)}"
        )
    errors = np.abs((logarithms(folded) if expected.is_logarithmic else folded) - expected.values)
    gain = 1.0 if axis is None else sqrt(got.shape[axis] / folded.shape[axis])
    rms = max(_rms(expected.values) / gain, expected.typical if errors.size < FEW else 0.0, 1e-30)
    rms = expected.typical if expected.is_logarithmic else rms
    check = Check(
        kind=expected.kind,
        name=name,
        rel_error=_rms(errors) / gain / rms,
        limit=expected.limit,
        max_error=errors.max() / rms if expected.kind == "output" else None,  # gradients have heavy tails
    )
    if not check.rel_error <= check.limit:
        cause = f"{name} has a relative error of {check.rel_error:.2g}, past the limit of {check.limit:.2g}"
    elif check.max_error is not None and not check.max_error <= ELEMENT_LIMIT:
        cause = f"{name} has an element off by {check.max_error:.2g} of its RMS, against {ELEMENT_LIMIT}"
    else:
        return check, folded
    kind = MaybeFlipped if expected.limit == FRAGILE_LIMIT else WrongAnswer
    raise kind(f"{cause}; " + (_worst(expected, errors, got) if got.any() else "it is all zeros"))


def projections(folded: Exact) -> tuple[float, ...]:
    """Up to four seeded sums that cover an output, by which two runs can tell whether they agree."""
    weighted = folded.ravel() * _weights(folded.size)
    return tuple(float(part.sum()) for part in np.array_split(weighted, min(4, folded.size)))


def _weights(count: int) -> Exact:
    """Near ±1, but no two in a fold of one size, so that equal or swapped errors cannot cancel."""
    rng = np.random.default_rng(0)
    sizes = np.resize(rng.permutation(np.linspace(0.6, 1.4, FOLD)), count)
    return np.where(rng.random(count) < 0.5, sizes, -sizes)


def _rms(values: Exact) -> float:
    return sqrt(float(np.square(values).mean()))


def _index(flat: Any, shape: Shape) -> list[int]:
    return [int(i) for i in np.unravel_index(flat, shape)]


def _worst(expected: Expected, errors: Exact, got: NDArray[Any]) -> str:
    index, axis = _index(errors.argmax(), errors.shape), expected.folded_axis
    if axis is None:
        right = np.exp(expected.values[*index]) if expected.is_logarithmic else expected.values[*index]
        return f"the worst is {got[*index]:.6g} at {index}, where {right:.6g} is right"
    parts = [str(i) for i in index]
    parts[axis] = f"{index[axis] * FOLD}:{min((index[axis] + 1) * FOLD, got.shape[axis])}"
    return f"the worst is within [{', '.join(parts)}]"
