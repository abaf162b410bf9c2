"""Gives an engine its inputs, varies them, and checks its answers. It times nothing."""

import random
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from ...kernels.lazy_numpy import Array
from ...kernels.problems import Pass
from ..analysis.warnings import IGNORES_INPUTS, PREPARED
from ..engines.interface import Program
from ..records.schema import Cell, Check
from ..workloads.answers import Answers, Expected
from ..workloads.interface import Definition, Factors, Function, Inputs
from ..workloads.network import NetworkDefinition
from ..workloads.network_answers import CHECK_STEP, STEP_SIZE
from ..workloads.streams import Streams
from .checks import MaybeFlipped, WrongAnswer, compare, projections, require_form
from .spots import Spots

_DRAWS = 3
_SCALES = {"far larger": -1000.0, "far smaller": 1e-5}
_RANDOM = random.SystemRandom()  # An engine cannot seed this.


class Examiner:
    """Its checks raise WrongAnswer. `call` makes one call of a pass, on poisoned outputs."""

    def __init__(
        self,
        program: Program,
        definition: Definition[Any],
        cell: Cell,
        seed: int,
        answers: list[Answers],
        call: Callable[[Pass], object],
    ) -> None:
        self._program, self._definition, self._cell, self._seed = program, definition, cell, seed
        self._answers, self._call = answers, call
        self._inputs = definition.drawn(Streams(seed), cell.passes)
        self._factors: Factors = {}  # how the engine's inputs differ from those
        self._spots: dict[str, Spots] = {}
        self._copied: dict[str, set[str]] = {}  # for each output, the inputs whose changes it misses
        self._worst: dict[str, Check] = {}
        self._sign = 1.0
        self.projections: dict[str, tuple[float, ...]] = {}
        self.spent_s = 0.0
        self.unseen = Streams(seed, max(1, len(answers) - 1))  # No sample has it, but its answers are known.

    @property
    def checks(self) -> tuple[Check, ...]:
        return tuple(self._worst.values())

    def load(self) -> None:
        """A network's first step has size zero, so the fw after it shows that the weights are kept."""
        self._program.load(self._inputs | _step_size(0.0) if self._cell.trains else self._inputs)

    def check_first_call(self, name: Pass) -> None:
        for expected in self._outputs(name):
            self._spots[expected.name] = Spots(expected, self._compare(expected, "on the first call"))

    def get_ready(self) -> None:
        """Follows the first calls."""
        if self._cell.trains:
            self._program.load(_step_size(STEP_SIZE))
            return
        self._check_unaltered()
        if any(each.startswith(PREPARED) for each in self._program.algorithms().values()):
            self._find_copied_inputs()

    def vary(self, name: Pass) -> bool:
        """Changes the inputs of a pass for its next sample. Returns False if none can be changed."""
        self._sign = -self._sign
        self._set({each: self._sign * 2 ** _RANDOM.uniform(-1, 1) for each in self._variable(name)})
        return bool(self._factors)

    def check_spots(self, name: Pass, when: str) -> None:
        if self._cell.trains and name != "fw":  # The timed steps have moved the weights.
            if not np.isfinite(self._program.read("loss")):
                raise WrongAnswer(f"{when}, the loss is NaN or infinite")
            return
        with self._checking(when):
            for output, values in self.read_spots(name).items():
                self._spots[output].check(values)

    def read_spots(self, name: Pass) -> dict[str, Array]:
        """At once after a call, this shows whether the engine has left work running."""
        return {each.name: self._read(each, self._spots[each.name].at) for each in self._outputs(name)}

    def check_last_call(self, name: Pass) -> None:
        """Checks the outputs of the last sample whole, and puts the first inputs back."""
        if self._cell.trains and name != "fw":
            self.check_spots(name, "on the last timed call")
        else:
            with self._checking("on the last timed call"):
                for expected in self._outputs(name):
                    compare(expected, np.asarray(self._read(expected, ...)))
        if not self._cell.trains:
            self._check_unaltered()
        self._set({})

    def fresh(self, name: Pass, streams: Streams) -> Inputs:
        """Draws other values for the inputs that a pass reads anew in each call."""
        drawn = self._definition.fresh(streams, self._cell.passes)
        return {each: drawn[each] for each in self._variable(name)} if self._copied else drawn

    def check_lone_call(self, name: Pass, streams: Streams, drawn: Inputs, spots: dict[str, Array]) -> None:
        """Checks the spots that a call gave on fresh inputs, through another call that is checked whole.

        A network's is left unchecked, since its reference takes too long.
        """
        if drawn and isinstance(self._definition, Function):
            with self._checking("in a lone call on new inputs"):
                answers = self._answers[1]
                if streams is not self.unseen or drawn.keys() != self._inputs.keys():
                    answers = self._definition.answers_for(self._inputs | drawn, (name,))
                self.rewrite(drawn)
                self._call(name)
                for each in self._outputs(name):
                    self._check_lone_output(answers[each.name], spots[each.name])
        self.rewrite({each: self._inputs[each] for each in drawn})

    def rewrite(self, inputs: Inputs) -> None:
        getattr(self._program, "rewrite", self._program.load)(inputs)

    def check_again(self, announce: Callable[[str], None]) -> None:
        """Makes the checks that follow all timing. They leave other inputs in the engine."""
        if isinstance(self._definition, NetworkDefinition) and self._cell.trains:
            self._check_training(self._definition, announce)
            return
        if self._definition.follows:
            self._check_other_scales()
        self._inputs.clear()
        with self._checking():
            self._program.load(self._definition.drawn(Streams(self._seed, 1), self._cell.passes))
        for name in self._cell.passes:
            with self._checking():
                self._call(name)
            for expected in self._outputs(name, draw=1):
                self._compare(expected, "on new inputs")

    def algorithms(self) -> dict[str, str]:
        """Returns the engine's choices, and marks each function with an output that follows no input."""
        follows = self._definition.follows
        blind = {output for output, copied in self._copied.items() if copied >= set(follows[output])}
        calls = (call for name in self._cell.passes for call in self._definition.calls(name))
        notes = self._program.algorithms()
        for call in (call for call in calls if call.function in notes):
            if blind & set(call.outputs):
                notes[call.function] = IGNORES_INPUTS
            elif self._copied and hasattr(self._program, "rewrite"):  # The engine's own test is cruder.
                notes[call.function] = PREPARED
        return notes

    def _outputs(self, name: Pass, draw: int = 0) -> list[Expected]:
        every = self._answers[draw].values()
        return [each for each in every if each.kind == "output" and name in ("fwbw", each.made_by)]

    def _copied_in(self, name: Pass) -> set[str]:
        return {each for output in self._outputs(name) for each in self._copied.get(output.name, ())}

    def _variable(self, name: Pass) -> set[str]:
        follows = self._definition.follows
        wanted = {each for output in self._outputs(name) for each in follows.get(output.name, ())}
        return wanted - self._copied_in(name)

    def _set(self, factors: Factors) -> None:
        changed, self._factors = self._factors.keys() | factors.keys(), factors
        for name in sorted(changed):  # One at a time takes less memory.
            self.rewrite({name: self._definition.varied(name, self._inputs, factors)})

    def _read(self, expected: Expected, at: Any) -> Array:
        require_form(expected, got := self._program.read(expected.name))
        return self._definition.restored(expected.name, got, at, self._inputs, self._factors)

    def _find_copied_inputs(self) -> None:
        """A `prepare_` function may keep a packed copy of an input. Only `load` can then change that one."""
        follows, passes = self._definition.follows, self._cell.passes
        copied = {
            each.name: set(follows.get(each.name, ())) for name in passes for each in self._outputs(name)
        }
        with self._checking():
            for varied in sorted(set().union(*copied.values())):
                self._set({varied: -2.0})
                for name in passes:
                    for output in self._right_outputs(name):
                        copied[output].discard(varied)
            self._set({})
        self._copied = {output: inputs for output, inputs in copied.items() if output in follows}

    def _check_lone_output(self, expected: Expected, spots: Array) -> None:
        try:
            compare(expected, got := self._program.read(expected.name))
            Spots(expected, got, self._spots[expected.name].at).check(spots)
        except WrongAnswer:
            if expected.name not in self._copied:
                raise
            # A `prepare_` function has done some of the work. It is right if it is called again.
            self._copied[expected.name].update(self._definition.follows[expected.name])

    def _right_outputs(self, name: Pass) -> list[str]:
        """Makes a call, and names the outputs that are right."""
        self._call(name)
        right = []
        for each in self._outputs(name):
            with suppress(WrongAnswer):
                self._spots[each.name].check(self._read(each, self._spots[each.name].at))
                right.append(each.name)
        return right

    def _check_other_scales(self) -> None:
        floats = [name for name, values in self._inputs.items() if values.dtype.kind == "f"]
        for size, factor in _SCALES.items():
            self._factors = dict.fromkeys(floats, factor)
            with self._checking():
                varied = {
                    name: self._definition.varied(name, self._inputs, self._factors) for name in self._inputs
                }
                self._program.load(varied)
                varied.clear()
            for name in self._cell.passes:
                self._call(name)
                self.check_spots(name, f"on inputs {size} than usual")

    def _compare(self, expected: Expected, when: str) -> Array:
        with self._checking(when):
            check, folded = compare(expected, got := self._program.read(expected.name))
            rival = self._worst.setdefault(check.kind, check)
            self._worst[check.kind] = max(rival, check, key=lambda each: each.rel_error / (each.limit or 1))
            if check.kind == "output" and check.name not in self.projections:
                self.projections[check.name] = projections(folded)
        return got

    def _check_training(self, network: NetworkDefinition, announce: Callable[[str], None]) -> None:
        """Checks the gradients of a training step.

        A close call that went the other way fails again on the same inputs, and passes on others. A faulty
        engine does not do both.
        """
        answers = self._answers[0]
        for draw in range(1, _DRAWS + 1):
            if (doubt := self._check_step(answers)) is None:
                return
            if draw == _DRAWS or self._check_step(answers) is None:
                raise doubt
            announce("checking the gradients on other inputs")
            self._inputs.clear()
            with self._checking():
                answers = network.training_answers(Streams(self._seed, draw))
                self._inputs = network.inputs(Streams(self._seed, draw), self._cell.passes)

    def _check_step(self, answers: Answers) -> MaybeFlipped | None:
        with self._checking():
            self._program.load(self._inputs | _step_size(CHECK_STEP))
            self._call("fwbw")
        try:
            for expected in answers.values():
                self._compare(expected, "in a training step after the timing")
        except MaybeFlipped as doubt:
            return doubt
        return None

    def _check_unaltered(self) -> None:
        with self._checking():
            for name in self._definition.readable(self._inputs):
                given = self._definition.varied(name, self._inputs, self._factors)
                held = self._program.read(name)
                if not (np.array_equal(held, given) or np.array_equal(held, given, equal_nan=True)):
                    raise WrongAnswer(f"the engine altered its input {name}")

    @contextmanager
    def _checking(self, when: str | None = None) -> Iterator[None]:
        start = time.perf_counter()
        try:
            yield
        except WrongAnswer as error:
            raise type(error)(f"{when}, {error}" if when else error) from None
        self.spent_s += time.perf_counter() - start


def _step_size(size: float) -> Inputs:
    return {"step_size": np.array(size, np.float32)}
