"""Tensors whose reshapes and transposes are put off, so that those which cancel never become layers."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import prod

import numpy as np

from .....kernels.problems import Shape
from ..builder import Array, Value

Run = tuple[int, int]  # a number of steps, and how far each of them moves through the layer's output


@dataclass(frozen=True)
class View(Value):
    """A layer's output for the whole batch, with its elements in any order that transposes can give.

    Nested loops over the `runs`, the first outermost, visit the layer's elements in this tensor's order.
    """

    runs: tuple[Run, ...] = ()

    @classmethod
    def of(cls, layer: str, shape: Sequence[int], runs: Iterable[Run] | None = None) -> "View":
        """Merges the runs, so that equal orders have equal runs. None stands for the layer's own order."""
        merged: list[Run] = []
        for size, stride in [(prod(shape), 1)] if runs is None else runs:
            if merged and merged[-1][1] == size * stride:
                size *= merged.pop()[0]
            if size > 1:
                merged.append((size, stride))
        return cls(layer, tuple(shape), runs=tuple(merged))

    @property
    def is_in_order(self) -> bool:
        return len(self.runs) < 2

    def by_axis(self, shape: Shape | None = None) -> list[list[Run]] | None:
        """Returns the runs of each axis of a shape, or None if an axis ends in the middle of a step."""
        pending, axes = list(self.runs), []
        for size in self.shape if shape is None else shape:
            own: list[Run] = []
            while (left := size // prod(steps for steps, _ in own)) > 1:
                steps, stride = pending.pop(0)
                if steps > left and steps % left == 0:
                    pending.insert(0, (steps // left, stride))
                    steps, stride = left, stride * (steps // left)
                if left % steps:
                    return None
                own.append((steps, stride))
            axes.append(own)
        return axes

    def laid_out(self, constant: Array) -> Array:
        """Broadcasts an array to this tensor's shape, and returns it flat in the layer's own order."""
        steps = np.broadcast_to(constant, self.shape).reshape([size for size, _ in self.runs])
        return steps.transpose(by_stride(self.runs)).ravel()


def by_stride(runs: Sequence[Run]) -> list[int]:
    """Returns the indices of the runs, in the order that they have in the layer."""
    return sorted(range(len(runs)), key=lambda index: -runs[index][1])
