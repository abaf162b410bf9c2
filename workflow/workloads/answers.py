"""The right answer for one output of a problem, and how closely an engine must match it."""

from dataclasses import dataclass
from math import inf
from typing import Literal

from ...kernels import lazy_numpy as np
from ...kernels.lazy_numpy import Array, Exact
from ...kernels.problems import Outline, Pass, Shape

OUTPUT_LIMIT = 1e-4  # the relative L2 error of operators, logits and the loss
ELEMENT_LIMIT = 1e-3  # the largest error of an output's single element, over the output's RMS
GRADIENT_LIMIT = 1e-3  # the relative L2 error of a network's gradient
FRAGILE_LIMIT = 2e-2  # the same, where a ReLU or a max-pool may rightly decide the other way
# `fold` sums this many slices into one. A single wrong element passes through at full size, while rounding
# noise grows by the square root, which at 32 leaves it well under the limit for one element.
FOLD = 32
FEW = 32  # An output with fewer elements may be near zero by chance.
_LEAST_SHARE = 1e-30  # float32 keeps its precision down to this share of a softmax


@dataclass(frozen=True)
class Narrowing:
    """How some elements of an output move if the operands are first rounded to a narrower type."""

    to: str
    places: Array  # indices into the flattened output
    shifts: Exact


@dataclass(frozen=True)
class Expected:
    name: str
    shape: Shape
    values: Exact
    folded_axis: int | None = None
    kind: Literal["output", "gradient"] = "output"
    limit: float = OUTPUT_LIMIT
    typical: float = 0.0  # An output of very few elements is judged against this size at least.
    # The values are `logarithms` of a softmax, which show each logit as it is. Their scale is `typical`.
    is_logarithmic: bool = False
    made_by: Pass = "fw"  # `fwbw` makes every output.
    dtype: str = "float32"  # the type of the engine's array. Integers of any width pass for each other.
    element_limit: float = ELEMENT_LIMIT
    misses: int = 0  # how many elements of an integer or boolean output may differ
    unsure: Array | None = None  # those that are close calls, and may differ besides
    huge: float = inf  # An element of this size, such as a mask's -1e9, is judged against itself.
    narrowings: tuple[Narrowing, ...] = ()  # those that are too slight for the limits to catch
    hint: str = ""  # It is added to the reason of an engine that misses the limits.

    @property
    def plain_values(self) -> Exact:
        return np.exp(self.values) if self.is_logarithmic else self.values


Answers = dict[str, Expected]


@dataclass(frozen=True)
class Reference:
    """All that the reference's process hands to the engines' workers."""

    draws: list[Answers]  # one set for each draw of the inputs that is to be checked
    doubts: tuple[str, ...] = ()  # reasons why passing the check proves little
    unchecked: str | None = None  # why the sets are empty
    outline: Outline | None = None


def fold(array: Array, axis: int | None) -> Exact:
    """Makes weighted sums of FOLD slices each. It is linear, so a reference can fold its inputs."""
    if axis is None:
        return np.asarray(array, np.float64)
    slices = np.moveaxis(array, axis, 0)
    weights = fold_weights(len(slices))
    sums = [
        np.einsum("i,i...->...", weights[i : i + FOLD], slices[i : i + FOLD], dtype=np.float64)
        for i in range(0, len(slices), FOLD)
    ]
    return np.moveaxis(np.stack(sums), 0, axis)


def logarithms(shares: Array) -> Exact:
    return np.log(np.maximum(np.asarray(shares, np.float64), _LEAST_SHARE))


def fold_weights(count: int) -> Exact:
    """Returns weights near ±1. Those in a fold differ in size, so equal or swapped errors cannot cancel."""
    rng = np.random.default_rng(0)
    sizes = np.resize(rng.permutation(np.linspace(0.6, 1.4, FOLD)), count)
    return np.where(rng.random(count) < 0.5, sizes, -sizes)
