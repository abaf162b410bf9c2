"""Works out which positions a sliding window connects along one axis. Each pass is a sum over terms:

| pass            | result          | term            | source          |
|-----------------|-----------------|-----------------|-----------------|
| forward         | output position | tap             | input position  |
| data gradient   | input position  | tap             | output position |
| weight gradient | tap             | output position | input position  |
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...problems import Pair, Window
from ..runtime.memory import Table


class Run(NamedTuple):
    """A set of results that have the same terms. Term t of result i reads source anchors[i] + shifts[t]."""

    results: Table
    terms: Table
    anchors: Table
    shifts: Table
    pixels: int = 1  # Each entry of `results` stands for this many adjacent results.


@dataclass(frozen=True)
class Axis:
    """The source position that each term of each result reads, along one axis."""

    source: Table  # (results, terms)
    linked: NDArray[np.bool_]  # (results, terms). It is false where the stride steps over the pair.
    size: int  # Sources outside [0, size) are padding.
    period: int = 1  # The pattern of links repeats after this many results.

    @property
    def inside(self) -> NDArray[np.bool_]:
        return self.linked & (self.source >= 0) & (self.source < self.size)

    def links(self) -> tuple[Table, Table, Table]:
        """Returns (starts, sources, terms) for the pairs that read no padding.

        Result i has the pairs from starts[i] up to starts[i + 1].
        """
        results, terms = np.nonzero(self.inside)
        return np.searchsorted(results, np.arange(len(self.source) + 1)), self.source[results, terms], terms

    def runs(self, *, skip_padding: bool) -> list[Run]:
        """Groups the results by their terms. With `skip_padding`, terms that read padding are left out."""
        used = self.inside if skip_padding else self.linked
        # A result's terms are evenly spaced, so the first term and their number identify them.
        kinds = used.argmax(axis=1) + used.sum(axis=1) * used.shape[1]
        order = np.argsort(kinds, kind="stable")
        runs = []
        for results in np.split(order, np.flatnonzero(np.diff(kinds[order])) + 1):
            terms = np.flatnonzero(used[results[0]])
            anchors = self.source[results, terms[0]] if len(terms) else np.zeros_like(results)
            runs.append(Run(results, terms, anchors, self.source[results[0], terms] - anchors[0]))
        return runs


def margins(runs: list[Run], size: int) -> tuple[int, int]:
    """Returns how far the runs read before the start of their source, and how far past its end."""
    reading = [run for run in runs if len(run.terms)]
    lowest = min((int(run.anchors.min() + run.shifts.min()) for run in reading), default=0)
    highest = max((int(run.anchors.max() + run.shifts.max()) for run in reading), default=0)
    return max(-lowest, 0), max(highest + 1 - size, 0)


def padded_extent(down: list[Run], across: list[Run], size: Pair) -> tuple[Pair, Pair]:
    """Returns the size of a map with all the padding that the runs read, and where the map starts in it."""
    (top, bottom), (left, right) = margins(down, size[0]), margins(across, size[1])
    return (top + size[0] + bottom, left + size[1] + right), (top, left)


def forward_axes(window: Window, size: Pair) -> list[Axis]:
    axes = []
    for i, positions in enumerate(window.output_size(*size)):
        source = np.arange(positions)[:, None] * window.stride[i] + _first_taps(window, i)
        axes.append(Axis(source, np.ones(source.shape, bool), size[i]))
    return axes


def data_gradient_axes(window: Window, size: Pair) -> list[Axis]:
    axes = []
    for i, positions in enumerate(window.output_size(*size)):
        source, between = np.divmod(np.arange(size[i])[:, None] - _first_taps(window, i), window.stride[i])
        axes.append(Axis(source, between == 0, positions, window.stride[i]))
    return axes


def weight_gradient_axes(window: Window, size: Pair) -> list[Axis]:
    return [Axis(axis.source.T, axis.linked.T, axis.size) for axis in forward_axes(window, size)]


def _first_taps(window: Window, axis: int) -> Table:
    """Returns the positions of the first window's taps. Negative ones lie in the padding."""
    return np.arange(window.kernel[axis]) * window.dilation[axis] - window.pad[axis]
