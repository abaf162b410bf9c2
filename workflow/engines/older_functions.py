"""Lets an engine of functions from before interface 4 be measured as today's are."""

from collections.abc import Callable
from typing import Any

from ...kernels.problems import Pass
from .interface import Arrays, Setup, looped


class OlderFunctions:
    """Wraps a snapshot's `FunctionProgram` on a CPU. It is frozen, so its inner names are safe to use."""

    def __init__(self, program: Any, setup: Setup) -> None:
        self._program, self._calls = program, setup.calls
        self.poison, self.read = program.poison, program.read
        self.algorithms, self.layer_times = program.algorithms, program.layer_times

    def load(self, inputs: Arrays) -> None:
        from .functions import aligned_like  # Planning imports this module, and does without NumPy.

        held = self._program._inputs
        held |= {name: aligned_like(values) for name, values in inputs.items() if name not in held}
        self._program.load(inputs)

    def rewrite(self, inputs: Arrays) -> None:
        for name, values in inputs.items():
            self.read(name)[...] = values  # It reads out the very arrays that it passes to its functions.

    def runner(self, name: Pass, calls: int) -> Callable[[], Any]:
        """The program would loop each function of a pass by itself. It makes only the last call here."""
        program = self._program
        if len(self._calls[name]) == 1:
            plain: Callable[[], Any] = program.runner(name, calls)
            return plain
        last = program.runner(name, 1)

        def run() -> None:
            steps = [program._timed_call(call.function) for call in self._calls[name]]
            looped(lambda: [step() for step in steps], calls - 1)()
            last()

        return run
