"""Problems written in PyTorch."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property, partial

import torch
from torch import Tensor
from torch.nn import functional

from ...kernels.problems import DATA, Conv, Gemm, GemmBin, Layer, Network, Pass, Problem, Reduce, Softmax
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
                dtype = torch.int64 if name == "labels" else self.dtype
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
        logits = self.logits(self.inputs[DATA], stopwatch)
        self.outputs["logits"] = logits.detach()
        if self.problem.inference:
            return logits
        if stopwatch:
            stopwatch.begin("loss")
            stopwatch.follow_backward()
        loss = functional.cross_entropy(logits, self.inputs["labels"])
        self.outputs["loss"] = loss.detach()
        return loss

    def logits(self, data: Tensor, stopwatch: Stopwatch | None = None) -> Tensor:
        values = {DATA: data}
        for layer, finished in self._order:
            if stopwatch:
                stopwatch.begin(layer.name)
            y = values[layer.name] = self._layer(layer, values)
            for name in finished:
                del values[name]
            if stopwatch:
                stopwatch.note_output(layer.name, y)
        return y.flatten(1)

    @cached_property
    def _leaves(self) -> tuple[str, ...]:
        """Names the inputs that get gradients."""
        return (DATA, *self.problem.parameters)

    @cached_property
    def _order(self) -> list[tuple[Layer, set[str]]]:
        """Lists each layer, with the values that can be freed after it."""
        layers = self.problem.layers
        last_reader = {name: layer for layer in layers for name in layer.inputs}
        return [(layer, {name for name in layer.inputs if last_reader[name] is layer}) for layer in layers]

    def _layer(self, layer: Layer, values: dict[str, Tensor]) -> Tensor:
        return bounded(layer, compute(layer, [values[name] for name in layer.inputs], self.inputs))


MODELS: dict[str, type[Model]] = {
    "gemm": ProductModel,
    "gemm_bin": ProductModel,
    "reduce": ReduceModel,
    "softmax": SoftmaxModel,
    "conv": ConvModel,
    "network": NetworkModel,
}
