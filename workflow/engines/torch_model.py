"""Problems written in PyTorch."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property, partial

import torch
from torch import Tensor
from torch.nn import functional

from ...kernels.problems import (
    DATA,
    Attention,
    Conv,
    Gemm,
    GemmBin,
    Layer,
    LayerNorm,
    Network,
    Pass,
    Problem,
    Reduce,
    Result,
    Softmax,
)
from .interface import Arrays
from .tensors import as_tensor
from .torch_layers import bounded, compute
from .torch_stopwatch import Stopwatch

REDUCTIONS: dict[str, Callable[..., Tensor]] = {
    "sum": torch.sum,
    "mean": torch.mean,
    "max": torch.amax,
    "min": torch.amin,
}


class Model(ABC):
    """Holds a problem's inputs and outputs. Each subclass computes one kind of problem."""

    def __init__(
        self, problem: Problem, device: torch.device, layout: torch.memory_format, dtype: torch.dtype
    ) -> None:
        self.problem, self.device, self.layout, self.dtype = problem, device, layout, dtype
        self.inputs: dict[str, Tensor] = {}
        self.outputs: dict[str, Tensor] = {}
        self.step_size = 0.0
        layers = problem.layers if problem.op == "network" else ()
        self._indices = {"labels", *(layer.inputs[0] for layer in layers if layer.op == "embedding")}

    def load(self, inputs: Arrays) -> None:
        for name, array in inputs.items():
            if name == "step_size":
                self.step_size = float(array)
                continue
            values = as_tensor(array)
            if name == "flags":  # A dense ±1 matrix is PyTorch's fastest way.
                values = torch.where(values != 0, 1.0, -1.0)
            if name not in self.inputs:
                layout = self.layout if values.ndim == 4 else torch.preserve_format
                dtype = torch.int64 if name in self._indices else self.dtype
                self.inputs[name] = torch.empty_like(
                    values, dtype=dtype, device=self.device, memory_format=layout
                )
            self.inputs[name].detach().copy_(values)

    def read(self, name: str) -> Tensor:
        if name == "flags":
            return (self.inputs[name] > 0).to(torch.uint8)
        return self.outputs[name] if name in self.outputs else self.inputs[name]

    @abstractmethod
    def step(self, name: Pass) -> Callable[[], object]: ...

    def output(self, name: str, shape: tuple[int, ...]) -> Tensor:
        return self.outputs.setdefault(name, torch.empty(shape, dtype=self.dtype, device=self.device))

    def layer_times(self, name: Pass, now: Callable[[], float]) -> dict[str, float]:
        return {}

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """Steps taken in here leave the weights as they are."""
        step_size, self.step_size = self.step_size, 0.0
        yield
        self.step_size = step_size


class ProductModel(Model):
    problem: Gemm | GemmBin

    def step(self, name: Pass) -> Callable[[], object]:
        a, b = self.inputs["a" if self.problem.op == "gemm" else "flags"], self.inputs["b"]
        return partial(torch.mm, a, b, out=self.output("c", (self.problem.m, self.problem.n)))


class ReduceModel(Model):
    problem: Reduce

    def step(self, name: Pass) -> Callable[[], object]:
        p = self.problem
        return partial(REDUCTIONS[p.fn], self.inputs["a"], p.axis, out=self.output("out", p.out_shape))


class SoftmaxModel(Model):
    problem: Softmax

    def step(self, name: Pass) -> Callable[[], object]:
        p = self.problem
        return partial(torch.softmax, self.inputs["x"], p.axis, out=self.output("y", p.shape))


def layer_norm(problem: LayerNorm, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
    x, weight, bias = inputs["x"], inputs["weight"], inputs["bias"]
    return {"y": functional.layer_norm(x, problem.shape[-1:], weight, bias, problem.eps)}


def attention(problem: Attention, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
    q, k, v = inputs["q"], inputs["k"], inputs["v"]
    return {"out": functional.scaled_dot_product_attention(q, k, v, is_causal=problem.causal)}


class AllocatingModel(Model):
    """Runs an operator that PyTorch cannot give a place for its output."""

    problem: LayerNorm | Attention

    def step(self, name: Pass) -> Callable[[], object]:
        function = partial(ALLOCATING[self.problem.op], self.problem, self.inputs)

        def call() -> None:
            self.outputs.clear()  # The new output can then take the old one's memory.
            self.outputs.update(function())

        return call


ALLOCATING: dict[str, Callable[..., dict[str, Tensor]]] = {"layer_norm": layer_norm, "attention": attention}


def convolution(conv: Conv, inputs: Mapping[str, Tensor]) -> Tensor:
    window = conv.window
    geometry = (window.stride, window.pad, window.dilation, conv.groups)
    return torch.conv2d(inputs["x"], inputs["w"], inputs.get("bias"), *geometry)


def convolution_gradients(conv: Conv, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
    window = conv.window
    geometry = (window.stride, window.pad, window.dilation, False, (0, 0), conv.groups)
    dx, dw, dbias = torch.ops.aten.convolution_backward.default(
        inputs["dy"], inputs["x"], inputs["w"], [conv.k], *geometry, (True, True, True)
    )
    return {"dx": dx, "dw": dw, "dbias": dbias}


class ConvModel(Model):
    problem: Conv

    def step(self, name: Pass) -> Callable[[], object]:
        return {"fw": self._forward, "bw": self._backward, "fwbw": self._both}[name]

    def _forward(self) -> None:
        self.outputs.pop("y", None)  # The new output can then take the old one's memory.
        self.outputs["y"] = convolution(self.problem, self.inputs)

    def _backward(self) -> None:
        self.outputs.pop("dx", None)
        self.outputs.update(convolution_gradients(self.problem, self.inputs))

    def _both(self) -> None:
        self._forward()
        self._backward()


class NetworkModel(Model):
    problem: Network

    def step(self, name: Pass) -> Callable[[], object]:
        return partial(self._infer if name == "fw" else self._train, None)

    def layer_times(self, name: Pass, now: Callable[[], float]) -> dict[str, float]:
        """The first layer includes the start of the call, and the last part of the pass includes its end."""
        run, stopwatch = self._infer if name == "fw" else self._train, Stopwatch(now)
        stopwatch.begin(self.problem.layers[0].name)
        run(stopwatch)
        return stopwatch.stop()

    def _infer(self, stopwatch: Stopwatch | None) -> None:
        with torch.inference_mode():
            self._loss(stopwatch)

    def _train(self, stopwatch: Stopwatch | None) -> None:
        leaves = [self.inputs[name].requires_grad_() for name in self._leaves]
        self.outputs["ddata"], *gradients = torch.autograd.grad(self._loss(stopwatch), leaves)
        if stopwatch:
            stopwatch.begin("update")
        with torch.no_grad():
            torch._foreach_add_(leaves[1:], gradients, alpha=-self.step_size)

    def _loss(self, stopwatch: Stopwatch | None) -> Tensor:
        logits, *_ = results = self.results([self.inputs[name] for name in self.feeds], stopwatch)
        for result, values in zip(self._results, results, strict=True):
            self.outputs[result.name] = values.detach()
        if self.problem.inference:
            return logits
        if stopwatch:
            stopwatch.begin("loss")
            stopwatch.follow_backward()
        loss = functional.cross_entropy(logits, self.inputs["labels"])
        self.outputs["loss"] = loss.detach()
        return loss

    def results(self, feeds: Sequence[Tensor], stopwatch: Stopwatch | None = None) -> tuple[Tensor, ...]:
        values = dict(zip(self.feeds, feeds, strict=True))
        for layer, finished in self._order:
            if stopwatch:
                stopwatch.begin(layer.name)
            y = values[layer.name] = self._layer(layer, values)
            for name in finished:
                del values[name]
            if stopwatch:
                stopwatch.note_output(layer.name, y)
        return tuple(values[each.layer].reshape(-1, *each.shape) for each in self._results)

    @cached_property
    def feeds(self) -> tuple[str, ...]:
        return tuple(self.problem.feeds)

    @cached_property
    def _results(self) -> tuple[Result, ...]:
        return self.problem.results

    @cached_property
    def _leaves(self) -> tuple[str, ...]:
        """Names the inputs that get gradients."""
        return (DATA, *self.problem.parameters)

    @cached_property
    def _order(self) -> list[tuple[Layer, set[str]]]:
        """Lists each layer, with the values that can be freed after it."""
        layers = self.problem.layers
        last_reader = {name: layer for layer in layers for name in layer.inputs}
        kept = {each.layer for each in self._results}
        return [(each, {name for name in each.inputs if last_reader[name] is each} - kept) for each in layers]

    def _layer(self, layer: Layer, values: dict[str, Tensor]) -> Tensor:
        xs = [values[name] for name in layer.inputs]
        return bounded(layer, compute(layer, xs, self.inputs, self.problem.batch))


MODELS: dict[str, type[Model]] = {
    "gemm": ProductModel,
    "gemm_bin": ProductModel,
    "reduce": ReduceModel,
    "softmax": SoftmaxModel,
    **dict.fromkeys(ALLOCATING, AllocatingModel),
    "conv": ConvModel,
    "network": NetworkModel,
}
