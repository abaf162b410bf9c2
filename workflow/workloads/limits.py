"""How closely an output must match the float64 reference, in each number type."""

from dataclasses import replace
from math import inf, sqrt

from ...kernels import lazy_numpy as np
from ...kernels.lazy_numpy import Array, Exact
from ..base.errors import Unfit
from .answers import ELEMENT_LIMIT, FEW, OUTPUT_LIMIT, Answers, Expected, logarithms
from .dtypes import FLOAT32, NumberType, is_float, widened

FLOAT64_LIMIT = 1e-10
BASELINE_FACTOR = 3  # A narrow type's error may be this many times that of its baseline.
_WIDEST = 0.1
_LEAST_MASK = 9e3  # Masks are written as -1e4 or beyond.
_NOISE = 1e-6  # Beside a mask, values this small may be mere rounding errors of the reference.


def rms(values: Exact) -> float:
    return sqrt(float(np.square(values).mean())) if values.size else 0.0


def scale_of(expected: Expected, values: Exact, gain: float = 1.0) -> float:
    """Returns the size by which an output's errors are divided. `values` are some or all right ones."""
    if expected.is_logarithmic:
        return expected.typical
    ordinary = np.abs(values) < expected.huge
    size = rms(values if ordinary.all() else values[ordinary]) / gain
    return max(size, expected.typical if expected.values.size < FEW else 0.0, 1e-30)


def relative_errors(expected: Expected, got: Exact, right: Exact, scale: float) -> Exact:
    """An infinity that is right has no error. Any other element that is not finite has NaN or infinity."""
    ordinary = np.abs(right) < expected.huge
    with np.errstate(invalid="ignore"):
        if ordinary.all():
            return np.asarray(np.abs(got - right) / scale)
        return np.where(got == right, 0, np.abs(got - right) / np.where(ordinary, scale, np.abs(right)))


def errors_of(expected: Expected, got: Array, gain: float = 1.0) -> Exact:
    """Returns each element's error over the output's scale. `got` is folded as the right values are."""
    got = logarithms(got) if expected.is_logarithmic else widened(got)
    return relative_errors(expected, got, expected.values, scale_of(expected, expected.values, gain))


def mismatches(expected: Expected, got: Array) -> Array:
    """Marks the wrong elements of an integer or boolean output."""
    wrong = np.asarray(got != expected.values)
    return wrong if expected.unsure is None else np.asarray(wrong & ~expected.unsure)


def would_pass(expected: Expected, got: Array) -> bool:
    """Says whether values are within the limits of an output that is not folded."""
    if got.shape != expected.shape:
        return False
    if not is_float(expected.values):
        return bool(mismatches(expected, got).sum() <= expected.misses)
    errors = errors_of(expected, got)
    return bool(rms(errors) <= expected.limit and errors.max(initial=0) <= expected.element_limit)


def too_wide(answers: Answers) -> tuple[str, ...]:
    """Warns if a narrow type's baseline is so far off that its limit would let real faults pass."""
    widest = max(answers.values(), key=lambda each: each.limit, default=None)
    if not widest or widest.limit <= _WIDEST:
        return ()
    cause = f"the baseline of {widest.name} is far off in this type, so an error of {widest.limit:.0%} passes"
    return (f"{cause}; check the engine in float32 too",)


def exactly(name: str, values: Array, typical: float = 0.0) -> Expected:
    """Takes any output of a float64 evaluation. Integers and booleans must be matched exactly."""
    if is_float(values):
        return Expected(name, values.shape, widened(values), typical=typical, huge=_huge_in(widened(values)))
    return Expected(name, values.shape, values, dtype=values.dtype.name)


def _huge_in(values: Exact) -> float:
    """Finds a mask: elements of about one huge value. In the scale they would hide all others' errors."""
    sizes = np.abs(values[np.isfinite(values)])
    if (largest := sizes.max(initial=0)) < _LEAST_MASK:
        return inf
    rest = sizes[sizes < 0.99 * largest]
    return float(largest / 2) if rms(rest) > _NOISE and rest.max() < largest / 100 else inf


def in_type(expected: Expected, dtype: NumberType, baseline: Array | None = None) -> Expected:
    """Gives an output the limits of a number type. Raises Unfit if the type cannot hold it.

    `baseline` is what a sound computation in a narrow type gives. By default it is the right answer, rounded.
    """
    if not is_float(expected.values):
        if baseline is None or not dtype.is_narrow:
            return expected
        misses = int(mismatches(expected, baseline).sum())
        return replace(expected, misses=BASELINE_FACTOR * misses)
    if dtype is FLOAT32:
        return expected
    expected = replace(expected, dtype=dtype.stored_as)
    if not dtype.is_narrow:
        return replace(
            expected, limit=FLOAT64_LIMIT, element_limit=FLOAT64_LIMIT * ELEMENT_LIMIT / OUTPUT_LIMIT
        )
    assert expected.folded_axis is None, "a fold of rounded values is not the rounded fold"
    if expected.is_logarithmic:  # A narrow type rounds small shares to zero, whose logarithm says nothing.
        expected = replace(expected, values=expected.plain_values, is_logarithmic=False, typical=0.0)
    require_range(expected, dtype)
    errors = errors_of(expected, dtype.stored(expected.values) if baseline is None else baseline)
    if not np.isfinite(errors).all():
        raise Unfit(f"computing {expected.name} in {dtype.name} overflows, so it has no error limit")
    sizes = np.abs(expected.values)
    largest = np.max(sizes, where=sizes < expected.huge, initial=0) / scale_of(expected, expected.values)
    return replace(
        expected,
        limit=max(BASELINE_FACTOR * rms(errors), dtype.unit),
        element_limit=float(max(BASELINE_FACTOR * errors.max(initial=0), dtype.unit * max(largest, 1))),
    )


def require_range(expected: Expected, dtype: NumberType) -> None:
    largest = np.max(np.abs(expected.values), where=np.isfinite(expected.values), initial=0)
    if not np.isfinite(dtype.stored(np.asarray(largest))):
        raise Unfit(f"the right {expected.name} reaches {largest:.3g}, which overflows {dtype.name}")
