"""Examines an engine whose inputs cannot be scaled. Its samples go back and forth between two draws.

A workload file's inputs may have any domain, and in a narrow type a scaled input is rounded anew.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...kernels.lazy_numpy import Array
from ...kernels.problems import Pass
from ..analysis.warnings import IGNORES_INPUTS, PREPARED
from ..workloads.answers import Expected
from ..workloads.interface import Definition, Function, Inputs
from ..workloads.streams import Streams
from .checks import WrongAnswer, compare, narrower_types, require_form
from .examiner import Examiner
from .spots import Spots, random_shares, spots_in


def examiner_for(definition: Definition[Any]) -> type[Examiner]:
    return DrawExaminer if isinstance(definition, Function) and not definition.is_scaled else Examiner


class DrawExaminer(Examiner):
    """`_inputs` and `_spots` are always those of the draw that the engine holds."""

    _definition: Function[Any]

    def load(self) -> None:
        self._draws = [self._inputs, self._definition.drawn(Streams(self._seed, 1), self._cell.passes)]
        self._spots_by_draw: list[dict[str, Spots]] = [self._spots, {}]
        self._draw, self._shares = 0, random_shares()
        self._narrower: dict[str, set[str]] = {}  # for each output, the types that explain all its errors
        self._is_prepared = self._keeps_copies = False
        self._blind: set[str] = set()  # the outputs that a prepared call computes from no input
        super().load()

    def check_first_call(self, name: Pass) -> None:
        self._check_whole(name, "on the first call")

    def get_ready(self) -> None:
        self._check_unaltered()
        self._is_prepared = any(each.startswith(PREPARED) for each in self._program.algorithms().values())
        self._switch()
        if self._is_prepared and not all(list(map(self._follows_rewrite, self._cell.passes))):
            self._keeps_copies = True
            self._write(self._inputs)
        for name in self._cell.passes:
            self._call(name)
            self._check_whole(name, "on new inputs")
        for output, types in self._narrower.items():
            if types:
                raise WrongAnswer(
                    f"{output} has the very errors of operands rounded to {min(types)}, "
                    f"but this row says {self._cell.dtype}"
                )

    def vary(self, name: Pass) -> bool:
        self._switch()
        if self._keeps_copies:  # It has been prepared anew, and its first call may be a slow one.
            self._call(name)
        return not self._blind

    def read_spots(self, name: Pass) -> dict[str, Array]:
        """An output's shape may depend on the inputs, so the spots follow the shape that it has."""
        outputs = {each.name: self._program.read(each.name) for each in self._outputs(name)}
        return {key: np.array(got[spots_in(got.shape, self._shares)]) for key, got in outputs.items()}

    def check_spots(self, name: Pass, when: str) -> None:
        with self._checking(when):
            for expected in self._outputs(name, self._draw):
                require_form(expected, got := self._program.read(expected.name))
                spots = self._spots[expected.name]
                spots.check(got[spots.at])

    def check_last_call(self, name: Pass) -> None:
        for expected in self._outputs(name, self._draw):
            self._compare(expected, "on the last timed call")
        self._check_unaltered()

    def fresh(self, name: Pass, streams: Streams) -> Inputs:
        return {} if self._blind else self._definition.fresh(streams, self._cell.passes)

    def check_lone_call(self, name: Pass, streams: Streams, drawn: Inputs, spots: dict[str, Array]) -> None:
        if drawn:
            with self._checking("in a lone call on new inputs"):
                answers = self._answers[-1]
                if streams is not self.unseen:
                    answers = self._definition.answers_for(drawn, (name,))
                expected = [answers[each.name] for each in self._outputs(name)]
                self.rewrite(drawn)
                self._call(name)
                for each in expected:
                    require_form(each, got := self._program.read(each.name))
                    self._spots_of(each, got).check(spots[each.name])
                if self._keeps_copies:  # Those calls mixed the new inputs with copies of the old ones.
                    self._write(drawn)
                    self._call(name)
                for each in expected:
                    compare(each, self._program.read(each.name))
        self._write(self._inputs)

    def check_again(self, announce: Callable[[str], None]) -> None:
        """Makes a last call on poisoned outputs."""
        self._switch()
        for name in self._cell.passes:
            self._call(name)
            self.check_spots(name, "after the timing")

    def algorithms(self) -> dict[str, str]:
        notes = self._program.algorithms()
        for call in (call for name in self._cell.passes for call in self._definition.calls(name)):
            if call.function in notes:
                notes[call.function] = IGNORES_INPUTS if self._blind & set(call.outputs) else PREPARED
        return notes

    def _switch(self) -> None:
        self._draw = 1 - self._draw
        self._inputs, self._spots = self._draws[self._draw], self._spots_by_draw[self._draw]
        self._write(self._inputs)

    def _write(self, inputs: Inputs) -> None:
        (self._program.load if self._keeps_copies else self.rewrite)(inputs)

    def _check_whole(self, name: Pass, when: str) -> None:
        for expected in self._outputs(name, self._draw):
            got = self._compare(expected, when)
            self._spots[expected.name] = self._spots_of(expected, got)
            types = narrower_types(expected, got)
            self._narrower[expected.name] = self._narrower.get(expected.name, types) & types

    def _spots_of(self, expected: Expected, right: Array) -> Spots:
        return Spots(expected, right, spots_in(expected.shape, self._shares))

    def _follows_rewrite(self, name: Pass) -> bool:
        """Says whether a prepared call is right on the second draw, although it was prepared on the first."""
        self._call(name)
        follows = True
        for first, second in zip(self._outputs(name), self._outputs(name, 1), strict=True):
            got = self._program.read(second.name)
            if not _passes(second, got):
                follows = False
                if _passes(first, got):
                    self._blind.add(second.name)
        return follows


def _passes(expected: Expected, got: Array) -> bool:
    try:
        compare(expected, got)
    except WrongAnswer:
        return False
    return True
