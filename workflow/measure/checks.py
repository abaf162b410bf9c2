"""Compares an engine's outputs with what the reference expects. NaN never passes."""

from math import sqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...kernels.lazy_numpy import Exact
from ...kernels.problems import Shape
from ..records.schema import Check
from ..workloads.answers import ELEMENT_LIMIT, FOLD, FRAGILE_LIMIT, Expected, fold, fold_weights
from ..workloads.dtypes import is_float, widened
from ..workloads.limits import errors_of, mismatches, rms

_EXPLAINED = 0.25  # A narrower type explains an engine's errors if it leaves less than this share of them.


class WrongAnswer(Exception):
    pass


class MaybeFlipped(WrongAnswer):
    """A gradient is off, but one ReLU or max-pool that rightly decided the other way could explain it."""


class FalseTime(Exception):
    """The answers may be right, but the time is not that of computing them."""


def require_form(expected: Expected, got: NDArray[Any]) -> None:
    if got.shape != expected.shape:
        raise WrongAnswer(f"{expected.name} has shape {got.shape}, not {expected.shape}")
    if got.dtype.name != expected.dtype and not {got.dtype.kind, expected.values.dtype.kind} <= {"i", "u"}:
        raise WrongAnswer(f"{expected.name} is {got.dtype}, not {expected.dtype}")


def compare(expected: Expected, got: NDArray[Any]) -> tuple[Check, Exact]:
    """Returns the errors and the folded output. Raises WrongAnswer if they are past the limits."""
    name, axis = expected.name, expected.folded_axis
    require_form(expected, got)
    if not is_float(got):
        return _compare_exactly(expected, got), np.asarray(got, np.float64)
    with np.errstate(invalid="ignore"):
        folded = fold(got, axis)
    gain = 1.0 if axis is None else sqrt(got.shape[axis] / folded.shape[axis])
    errors = errors_of(expected, folded, gain)
    if not np.isfinite(errors).all() or (expected.is_logarithmic and not np.isfinite(folded).all()):
        _refuse_infinities(expected, got, folded)
    check = Check(
        kind=expected.kind,
        name=name,
        rel_error=rms(errors) / gain,
        limit=expected.limit,
        max_error=errors.max(initial=0) if expected.kind == "output" else None,  # Gradients have heavy tails.
        max_limit=None if expected.element_limit == ELEMENT_LIMIT else expected.element_limit,
    )
    if not check.rel_error <= check.limit:
        cause = f"{name} has a relative error of {check.rel_error:.2g}, past the limit of {check.limit:.2g}"
    elif check.max_error is not None and not check.max_error <= expected.element_limit:
        against = f"against {expected.element_limit:.2g}"
        cause = f"{name} has an element off by {check.max_error:.2g} of its RMS, {against}"
    else:
        return check, folded
    kind = MaybeFlipped if expected.limit == FRAGILE_LIMIT else WrongAnswer
    worst = (
        _worst(expected, errors, widened(got) if axis is None else got) if got.any() else "it is all zeros"
    )
    raise kind("; ".join(filter(None, [cause, worst, expected.hint])))


def narrower_types(expected: Expected, got: NDArray[Any]) -> set[str]:
    """Names the narrower types whose rounding of the operands explains the errors of a passing output."""
    found = set()
    for each in expected.narrowings:
        errors = got.flat[each.places] - expected.values.flat[each.places]
        if rms(errors - each.shifts) < _EXPLAINED * rms(each.shifts):
            found.add(each.to)
    return found


def _compare_exactly(expected: Expected, got: NDArray[Any]) -> Check:
    """The check's error and limit are shares of the elements."""
    wrong, size = mismatches(expected, got), max(got.size, 1)
    if (count := int(wrong.sum())) > expected.misses:
        index = _index(wrong.argmax(), got.shape)
        raise WrongAnswer(
            f"{expected.name} has {count} of {got.size} elements wrong; the first is {got[*index]} "
            f"at {index}, where {expected.values[*index]} is right"
        )
    return Check(
        kind="output",
        name=expected.name,
        rel_error=count / size,
        limit=expected.misses / size,
        max_error=None,
    )


def _refuse_infinities(expected: Expected, got: NDArray[Any], folded: Exact) -> None:
    bad = ~np.isfinite(got)
    if expected.folded_axis is None:
        bad &= folded != expected.values
    if not bad.any():
        index = _index((np.isinf(expected.values) & np.isfinite(folded)).argmax(), got.shape)
        right = expected.values[*index]
        raise WrongAnswer(f"{expected.name} is {folded[*index]:.6g} at {index}, where {right} is right")
    raise WrongAnswer(
        f"{expected.name} has {bad.sum()} of {got.size} elements NaN, infinite or never written, "
        f"the first at {_index(bad.argmax(), got.shape)}"
    )


def projections(folded: Exact) -> tuple[float, ...]:
    """Returns up to four seeded sums over an output, by which two runs can tell whether they agree."""
    weighted = np.nan_to_num(folded.ravel(), posinf=0, neginf=0) * fold_weights(folded.size)
    return tuple(float(part.sum()) for part in np.array_split(weighted, max(1, min(4, folded.size))))


def _index(flat: Any, shape: Shape) -> list[int]:
    return [int(i) for i in np.unravel_index(flat, shape)]


def _worst(expected: Expected, errors: Exact, got: NDArray[Any]) -> str:
    index, axis = _index(errors.argmax(), errors.shape), expected.folded_axis
    if axis is None:
        right = expected.plain_values[*index]
        return f"the worst is {got[*index]:.6g} at {index}, where {right:.6g} is right"
    parts = [str(i) for i in index]
    parts[axis] = f"{index[axis] * FOLD}:{min((index[axis] + 1) * FOLD, got.shape[axis])}"
    return f"the worst is within [{', '.join(parts)}]"
