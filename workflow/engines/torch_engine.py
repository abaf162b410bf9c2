"""PyTorch as a peer, at its best: the faster of its layouts, packed weights where they are fixed, and on
a GPU, autotuned cuDNN in CUDA graphs.
"""

import gc
import time
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any

import torch
from numpy.typing import NDArray

from ...kernels.problems import Pass, Problem
from .interface import Arrays, Program, Setup, looped
from .tensors import as_array
from .torch_fixed import MODES
from .torch_model import MODELS, Model
from .torch_peer import (
    HEURISTIC,
    NO_CUDNN,
    ONE_LAYOUT,
    PeerModuleProgram,
    configure,
    gpu_choices,
    or_skipped,
    skipping_what_is_lacking,
)

_LAYOUTS = {"channels_last": torch.channels_last, "contiguous": torch.contiguous_format}
_TRIAL_ROUNDS = 5
_TRIAL_LEAST_S = 0.1
_TRIAL_BUDGET_S = 10.0


def fallbacks(problem: Problem, setup: Setup) -> tuple[str, ...]:
    if problem.op == "module":  # It may have convolutions, and its layout is its own.
        return (HEURISTIC, NO_CUDNN) if setup.device == "cuda" else ()
    layers = problem.layers if problem.op == "network" else [problem]
    convolves = any(each.op == "conv" for each in layers)
    return (ONE_LAYOUT, HEURISTIC, NO_CUDNN) if convolves and setup.device == "cuda" else ()


def prepare(problem: Problem, setup: Setup) -> Program:
    configure(setup)
    if problem.op != "module":
        return TorchProgram(problem, setup)
    assert setup.module
    if setup.device == "cpu":
        return PeerModuleProgram(setup.module.build(), setup)
    from .torch_on_gpu import EagerOnGpu  # Only the snapshots of GPU engines have what this imports.

    with skipping_what_is_lacking(setup):
        return EagerOnGpu(setup.module.build, setup)


class TorchProgram:
    def __init__(self, problem: Problem, setup: Setup) -> None:
        self._problem, self._setup = problem, setup
        self._on_gpu = setup.device == "cuda"
        self._fallback = setup.options.get("fallback")
        self._layout = ""
        self._model: Model

    def load(self, inputs: Arrays) -> None:
        with skipping_what_is_lacking(self._setup):
            if self._layout:
                self._model.load(inputs)
            else:
                self._layout = self._choose_layout(inputs)
                self._model = self._build(self._layout, inputs)
                self._forget_graphs()

    def runner(self, name: Pass, calls: int) -> Callable[[], object]:
        if not self._on_gpu:
            return or_skipped(looped(self._model.step(name), calls), self._setup)

        def replay() -> None:
            graph, outputs = self._graph(name, calls, self._model.step_size)
            graph.replay()
            self._model.outputs.update(outputs)

        return replay

    def poison(self) -> None:
        _poison(self._model.outputs)

    def read(self, name: str) -> NDArray[Any]:
        return as_array(self._model.read(name).detach().cpu())

    def algorithms(self) -> dict[str, str]:
        on_gpu = {"launch": "graph"} | gpu_choices(self._setup)
        if self._layout in MODES:
            return {"mode": self._layout, "layout": "channels_last"}
        return {"mode": "eager", "layout": self._layout} | (on_gpu if self._on_gpu else {})

    def layer_times(self, name: Pass) -> dict[str, float]:
        """A GPU gets no times: outside a graph they would include Python's launches, and ours do not."""
        return {} if self._on_gpu else self._model.layer_times(name, self._now)

    def _now(self) -> float:
        if self._on_gpu:
            torch.cuda.synchronize()
        return time.perf_counter()

    def _build(self, layout: str, inputs: Arrays) -> Model:
        device, dtype = torch.device(self._setup.device), self._setup.dtype
        stored = getattr(torch, "float32" if dtype == "tf32" else dtype)
        model = self._kind(layout)(self._problem, device, _LAYOUTS.get(layout, torch.channels_last), stored)
        model.load(inputs)
        return model

    def _kind(self, layout: str) -> Callable[..., Model]:
        return MODES.get(layout) or MODELS[self._problem.op]

    def _forget_graphs(self) -> None:
        self._graph = lru_cache(1)(self._graphs(self._model))  # Each graph holds memory.

    def _graphs(self, model: Model) -> Callable[[Pass, int, float], tuple[Any, dict[str, torch.Tensor]]]:
        """Returns a function that captures graphs. Each holds its step size, so a new size needs another."""
        if self._on_gpu:
            stream = torch.cuda.Stream()  # type: ignore[no-untyped-call,unused-ignore]
            self._now()
            with torch.cuda.stream(stream), model.frozen():  # Autotuning cannot happen during a capture.
                for name in self._setup.passes:
                    looped(model.step(name), 2)()
            self._now()

        def capture(name: Pass, calls: int, step_size: float) -> tuple[Any, dict[str, torch.Tensor]]:
            graph, before = torch.cuda.CUDAGraph(), dict(model.outputs)
            with skipping_what_is_lacking(self._setup), torch.cuda.graph(graph, stream=stream):
                looped(model.step(name), calls)()
            outputs = {key: value for key, value in model.outputs.items() if value is not before.get(key)}
            _poison(outputs)  # They may lie where an earlier graph left its answers.
            return graph, outputs

        return capture

    def _layouts(self, inputs: Arrays) -> list[str]:
        has_images = self._problem.op in ("conv", "network") and any(
            each.ndim == 4 for each in inputs.values()
        )
        layouts = list(_LAYOUTS) if has_images else ["contiguous"]
        is_fixed = self._problem.op == "network" and self._setup.passes == ("fw",)
        if is_fixed and not self._on_gpu:
            layouts += MODES  # The modes compete in the trial as if they were layouts.
        return layouts

    def _choose_layout(self, inputs: Arrays) -> str:
        """Picks the fastest layout by a trial in the cell's first repetition. The later ones follow it."""
        layouts = self._layouts(inputs)
        if len(layouts) == 1 or self._fallback == ONE_LAYOUT:
            return layouts[0]
        memo = self._setup.scratch and self._setup.scratch / f"layout {self._fallback or ''}".strip()
        if memo and memo.exists() and memo.read_text() in layouts:
            return memo.read_text()
        times = {}
        for layout in layouts:
            # These modes lean on operators that PyTorch may lack in this build, version or type.
            with suppress(*((AttributeError, RuntimeError) if layout in MODES else ())):
                times[layout] = self._trial(layout, inputs)
        gc.collect()
        fastest = min(times, key=times.__getitem__)
        if memo:
            memo.write_text(fastest)
        return fastest

    def _trial(self, layout: str, inputs: Arrays) -> float:
        """Returns the product of the passes' best times, so that each pass has the same say."""
        gc.collect()
        model = self._build(layout, inputs)
        capture, score = self._graphs(model), 1.0
        for name in self._setup.passes:
            run = capture(name, 1, model.step_size)[0].replay if self._on_gpu else model.step(name)
            times: list[float] = []
            spent, budget_s = 0.0, _TRIAL_BUDGET_S / len(self._setup.passes) / 2
            while (len(times) < _TRIAL_ROUNDS or spent < _TRIAL_LEAST_S) and spent < budget_s:
                start = self._now()
                run()
                times.append(self._now() - start)
                spent += times[-1]
            score *= min(times)
        return score


def _poison(outputs: dict[str, torch.Tensor]) -> None:
    with torch.inference_mode():
        for output in outputs.values():
            output.fill_(torch.nan)
