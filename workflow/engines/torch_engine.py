"""PyTorch as a peer, at its best: the faster of its layouts, and on a GPU, autotuned cuDNN in CUDA graphs."""

import gc
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import torch
from numpy.typing import NDArray

from ...kernels.problems import Pass, Problem
from .interface import Arrays, Program, Setup, Unsupported, looped
from .torch_model import Model, model_for

_LAYOUTS = {"channels_last": torch.channels_last, "contiguous": torch.contiguous_format}
_TRIAL_ROUNDS = 5
_TRIAL_BUDGET_S = 10.0


def prepare(problem: Problem, setup: Setup) -> Program:
    torch.set_num_threads(setup.threads)
    if setup.device == "cuda":
        if not torch.cuda.is_available():
            raise Unsupported(f"PyTorch {torch.__version__} cannot use a GPU here; install its CUDA build")
        torch.backends.cudnn.benchmark = True
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    return TorchProgram(problem, setup)


class TorchProgram:
    def __init__(self, problem: Problem, setup: Setup) -> None:
        self._problem, self._setup = problem, setup
        self._on_gpu = setup.device == "cuda"
        self._layout = ""
        self._model: Model

    def load(self, inputs: Arrays) -> None:
        with _skip_when_out_of_memory():
            if self._layout:
                self._model.load(inputs)
            else:
                self._layout = self._choose_layout(inputs)
                self._model = self._build(self._layout, inputs)
                self._graph = lru_cache(1)(self._graphs(self._model))  # each graph holds its own memory

    def runner(self, name: Pass, calls: int) -> Callable[[], object]:
        if not self._on_gpu:
            return looped(self._model.step(name), calls)

        def replay() -> None:
            graph, outputs = self._graph(name, calls, self._model.step_size)
            graph.replay()
            self._model.outputs.update(outputs)

        return replay

    def poison(self) -> None:
        with torch.inference_mode():
            for output in self._model.outputs.values():
                output.fill_(torch.nan)

    def read(self, name: str) -> NDArray[Any]:
        return self._model.read(name).detach().cpu().numpy()

    def algorithms(self) -> dict[str, str]:
        on_gpu = {"launch": "graph", "cudnn": "autotuned", "tf32": "off"}
        return {"mode": "eager", "layout": self._layout} | (on_gpu if self._on_gpu else {})

    def layer_times(self, name: Pass) -> dict[str, float]:
        return self._model.layer_times(name, self._now)

    def _now(self) -> float:
        if self._on_gpu:
            torch.cuda.synchronize()
        return time.perf_counter()

    def _build(self, layout: str, inputs: Arrays) -> Model:
        model = model_for(self._problem, torch.device(self._setup.device), _LAYOUTS[layout])
        model.load(inputs)
        return model

    def _graphs(self, model: Model) -> Callable[[Pass, int, float], tuple[Any, dict[str, torch.Tensor]]]:
        """A function that captures graphs. They hold the step size, so a new one needs a new graph."""
        if self._on_gpu:
            stream = torch.cuda.Stream()  # type: ignore[no-untyped-call,unused-ignore]
            self._now()
            with torch.cuda.stream(stream), model.frozen():  # autotuning cannot happen during a capture
                for name in self._setup.passes:
                    looped(model.step(name), 2)()
            self._now()

        def capture(name: Pass, calls: int, step_size: float) -> tuple[Any, dict[str, torch.Tensor]]:
            graph, before = torch.cuda.CUDAGraph(), dict(model.outputs)
            with _skip_when_out_of_memory(), torch.cuda.graph(graph, stream=stream):
                looped(model.step(name), calls)()
            return graph, {key: value for key, value in model.outputs.items() if value is not before.get(key)}

        return capture

    def _choose_layout(self, inputs: Arrays) -> str:
        """By a trial in the cell's first repetition, which the later ones follow."""
        if not any(array.ndim == 4 for array in inputs.values()) or self._problem.op == "reduce":
            return "contiguous"
        memo = self._setup.scratch and self._setup.scratch / "layout"
        if memo and memo.exists() and memo.read_text() in _LAYOUTS:
            return memo.read_text()
        times = {layout: self._trial(layout, inputs) for layout in _LAYOUTS}
        gc.collect()
        fastest = min(times, key=times.__getitem__)
        if memo:
            memo.write_text(fastest)
        return fastest

    def _trial(self, layout: str, inputs: Arrays) -> float:
        """The product of the passes' best times, so that each pass has the same say."""
        gc.collect()
        model = self._build(layout, inputs)
        capture, score = self._graphs(model), 1.0
        for name in self._setup.passes:
            run = capture(name, 1, model.step_size)[0].replay if self._on_gpu else model.step(name)
            times: list[float] = []
            while len(times) < _TRIAL_ROUNDS and sum(times) < _TRIAL_BUDGET_S / len(self._setup.passes) / 2:
                start = self._now()
                run()
                times.append(self._now() - start)
            score *= min(times)
        return score


@contextmanager
def _skip_when_out_of_memory() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise Unsupported(f"too little GPU memory: {'. '.join(str(error).split('. ')[1:3])}") from None
