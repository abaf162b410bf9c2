"""PyTorch as a peer with `torch.compile`: static shapes, frozen weights for inference, compiled training."""

from collections.abc import Callable
from functools import partial

from ...kernels.problems import Pass, Problem
from .interface import Arrays, Program, Setup
from .torch_compiled_model import CompiledNetwork, CompiledOperator
from .torch_compiler import CompiledModuleProgram, Compiler, never_compiling, set_up_inductor
from .torch_engine import TorchProgram
from .torch_engine import fallbacks as eager_fallbacks
from .torch_model import Model
from .torch_peer import ONE_LAYOUT, configure, skipping_what_is_lacking


def fallbacks(problem: Problem, setup: Setup) -> tuple[str, ...]:
    return tuple(
        each for each in eager_fallbacks(problem, setup) if each != ONE_LAYOUT or problem.op == "conv"
    )


def prepare(problem: Problem, setup: Setup) -> Program:
    configure(setup)
    set_up_inductor(setup)
    if problem.op != "module":
        return CompiledProgram(problem, setup)
    assert setup.module
    if setup.device == "cpu":
        return CompiledModuleProgram(setup.module.build(), setup)
    from .torch_on_gpu import CompiledOnGpu  # Only the snapshots of GPU engines have what this imports.

    with skipping_what_is_lacking(setup):
        return CompiledOnGpu(setup.module.build, setup)


class CompiledProgram(TorchProgram):
    """`compile_s` is that of the first `load`. A later one compiles only for the checks on new weights."""

    def __init__(self, problem: Problem, setup: Setup) -> None:
        super().__init__(problem, setup)
        self._compiler = Compiler(freezes=problem.op == "network" and setup.passes == ("fw",))
        self.compile_s = 0.0

    def load(self, inputs: Arrays) -> None:
        before_s = self._compiler.spent_s
        super().load(inputs)
        if not before_s:
            self.compile_s = self._compiler.spent_s
        elif self._compiler.spent_s > before_s:
            self._forget_graphs()  # They hold the code of the old weights.

    def runner(self, name: Pass, calls: int) -> Callable[[], object]:
        return never_compiling(super().runner(name, calls))

    def algorithms(self) -> dict[str, str]:
        return super().algorithms() | self._compiler.algorithms()

    def _kind(self, layout: str) -> Callable[..., Model]:
        kind = CompiledNetwork if self._problem.op == "network" else CompiledOperator
        return partial(kind, self._compiler, self._setup.passes)

    def _layouts(self, inputs: Arrays) -> list[str]:
        """Inductor chooses the layouts inside a network by itself, so only a lone convolution has a trial."""
        layouts = super()._layouts(inputs)
        return layouts if self._problem.op == "conv" else layouts[:1]
