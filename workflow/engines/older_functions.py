"""Lets an engine of functions from before interface 4 be measured as today's are."""

from collections.abc import Callable
from typing import Any

from ...kernels.problems import Pass
from .interface import Arrays, Program, Setup, looped


class OlderFunctions:
    """Wraps a snapshot's `FunctionProgram` on a CPU."""

    def __init__(self, program: Program, setup: Setup) -> None:
        self._program, self._calls = program, setup.calls
        self.load, self.poison, self.read = program.load, program.poison, program.read
        self.algorithms, self.layer_times = program.algorithms, program.layer_times

    def rewrite(self, inputs: Arrays) -> None:
        for name, values in inputs.items():
            self.read(name)[...] = values  # It reads out the very arrays that it passes to its functions.

    def runner(self, name: Pass, calls: int) -> Callable[[], Any]:
        """The program would loop each function of a pass by itself. It makes only the last call here."""
        if len(self._calls[name]) == 1:
            return self._program.runner(name, calls)
        program: Any = (
            self._program
        )  # Its code is frozen in the snapshot, so its inner names are safe to use.
        last = program.runner(name, 1)

        def run() -> None:
            steps = [program._timed_call(call.function) for call in self._calls[name]]
            looped(lambda: [step() for step in steps], calls - 1)()
            last()

        return run
