"""Compares an engine's outputs with what the reference expects. NaN never passes."""

from math import sqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...kernels.lazy_numpy import Exact
from ...kernels.problems import Shape
from ..records.caveats import Caveat, Kind
from ..records.schema import Check
from ..workloads.answers import FEW, FOLD, FRAGILE_LIMIT, Answers, Expected, fold, fold_weights, logarithms

ELEMENT_LIMIT = 1e-3  # the largest error of an output's single element, over the output's RMS


class WrongAnswer(Exception):
    pass


class MaybeFlipped(WrongAnswer):
    """A gradient is off, but one ReLU or max-pool that rightly decided the other way could explain it."""


class FalseTime(Exception):
    """The answers may be right, but the time is not that of computing them."""


def require_form(expected: Expected, got: NDArray[Any]) -> None:
    if got.shape != expected.shape:
        raise WrongAnswer(f"{expected.name} has shape {got.shape}, not {expected.shape}")
    if got.dtype != np.float32:
        raise WrongAnswer(f"{expected.name} is {got.dtype}, not float32")


def compare(expected: Expected, got: NDArray[Any]) -> tuple[Check, Exact]:
    """Returns the errors and the folded output. Raises WrongAnswer if they are past the limits."""
    name, axis = expected.name, expected.folded_axis
    require_form(expected, got)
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
    size = max(rms(expected.values) / gain, expected.typical if errors.size < FEW else 0.0, 1e-30)
    size = expected.typical if expected.is_logarithmic else size
    check = Check(
        kind=expected.kind,
        name=name,
        rel_error=rms(errors) / gain / size,
        limit=expected.limit,
        max_error=errors.max() / size if expected.kind == "output" else None,  # Gradients have heavy tails.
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
    """Returns up to four seeded sums over an output, by which two runs can tell whether they agree."""
    weighted = folded.ravel() * fold_weights(folded.size)
    return tuple(float(part.sum()) for part in np.array_split(weighted, min(4, folded.size)))


def doubts(found: list[Answers]) -> tuple[Caveat, ...]:
    """Warns if the right answer for one draw of a network's input would also pass for the other."""
    if len(found) < 2 or "logits" not in found[0]:
        return ()
    first, second = (each["logits"] for each in found)
    values = np.exp(second.values) if second.is_logarithmic else second.values
    try:
        compare(first, values.astype(np.float32))
    except WrongAnswer:
        return ()
    cause = "the output barely depends on the input, so a fault in an early layer would not show"
    return (Caveat(Kind.WEAK_CHECK, f"{cause}; use trained weights"),)


def rms(values: Exact) -> float:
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
