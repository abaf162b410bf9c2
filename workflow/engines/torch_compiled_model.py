"""Operators and networks as functions of tensors, which `torch.compile` takes whole. `load` compiles them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ...kernels.problems import DATA, Conv, Network, Pass, Problem
from .interface import Arrays, Unsupported
from .torch_compiler import Compiler, Function
from .torch_layers import bounded, compute
from .torch_model import ALLOCATING, REDUCTIONS, Model, convolution, convolution_gradients

Tensors = Mapping[str, Tensor]


class CompiledModel(Model):
    def __init__(self, compiler: Compiler, passes: tuple[Pass, ...], *arguments: Any) -> None:
        super().__init__(*arguments)
        self._compiler, self._passes = compiler, passes
        self._code: dict[str, Function] = {}

    def _rehearse(self) -> None:
        """Calls every pass once all are compiled, since a graph break in one discards the others' code."""
        with self.frozen():
            for name in self._passes:
                self.step(name)()


class CompiledOperator(CompiledModel):
    def load(self, inputs: Arrays) -> None:
        super().load(inputs)
        if self._code:
            return
        for name in self._passes:
            function = _operator(self.problem, name)
            self._code[name] = self._compiler.compiled(function, lambda code: code(self.inputs))
        self._rehearse()

    def step(self, name: Pass) -> Callable[[], object]:
        code, inputs, outputs = self._code[name], self.inputs, self.outputs

        def call() -> None:
            outputs.clear()  # The new outputs can then take the old ones' memory.
            outputs.update(code(inputs))

        return call


def _operator(problem: Problem, name: Pass) -> Callable[[Tensors], Tensors]:
    """Returns a function from the inputs of a pass to its outputs."""
    match problem.op:
        case "gemm":
            return lambda given: {"c": torch.mm(given["a"], given["b"])}
        case "gemm_bin":
            return lambda given: {"c": torch.mm(given["flags"], given["b"])}
        case "reduce":
            reduction, axis = REDUCTIONS[problem.fn], problem.axis
            return lambda given: {"out": reduction(given["a"], axis)}
        case "softmax":
            axis = problem.axis
            return lambda given: {"y": torch.softmax(given["x"], axis)}
        case "layer_norm" | "attention":
            return partial(ALLOCATING[problem.op], problem)
        case "conv":
            return _convolution_pass(problem, name)
    raise Unsupported(f"this engine has no operator {problem.op}")


def _convolution_pass(conv: Conv, name: Pass) -> Callable[[Tensors], Tensors]:
    def forward(given: Tensors) -> Tensors:
        return {"y": convolution(conv, given)}

    def backward(given: Tensors) -> Tensors:
        return convolution_gradients(conv, given)

    def both(given: Tensors) -> Tensors:
        return {**forward(given), **backward(given)}

    return {"fw": forward, "bw": backward, "fwbw": both}[name]


class CompiledNetwork(CompiledModel):
    """A training step is three compiled parts, as in a training loop: forward, backward and the update."""

    problem: Network
    _step: Tensor  # As a tensor, the step size can change without a new compilation.

    def load(self, inputs: Arrays) -> None:
        super().load(inputs)
        if not self._code:
            self._step = torch.zeros((), device=self.device)
            self._weights = [self.inputs[name] for name in self.problem.parameters]
            self._batch = (
                {name: self.inputs[name] for name in self.problem.feeds},
                self.inputs.get("labels"),
            )
            self._compile()
        elif self._compiler.freezes and self.problem.parameters.keys() & inputs.keys():
            self._compile()
        self._step.fill_(self.step_size)

    def step(self, name: Pass) -> Callable[[], object]:
        return self._infer if name == "fw" else self._train

    @contextmanager
    def frozen(self) -> Iterator[None]:
        self._step.zero_()
        yield
        self._step.fill_(self.step_size)

    def _compile(self) -> None:
        torch.compiler.reset()  # PyTorch would otherwise reuse the code that holds the old weights.
        compiled = self._compiler.compiled
        if self._compiler.freezes:
            self._given: tuple[Any, ...] = self._batch
            forward: Function = _Frozen(self.problem, self._weights).eval()
        else:
            self._given = (self._weights, *self._batch)
            forward = partial(_outputs, self.problem)
        if "fwbw" in self._passes:
            self._leaves = [each.requires_grad_() for each in (self.inputs[DATA], *self._weights)]
            self._code["fwbw"] = compiled(forward, self._gradients)
            gradients = self._gradients(self._code["fwbw"])[1:]
            with self.frozen(), torch.no_grad():
                self._code["update"] = compiled(
                    _update, lambda code: code(self._weights, gradients, self._step)
                )
        if "fw" in self._passes:
            with torch.no_grad():
                self._code["fw"] = compiled(forward, lambda code: code(*self._given))
        self._rehearse()

    def _infer(self) -> None:
        with torch.no_grad():
            self.outputs.update(self._code["fw"](*self._given))

    def _gradients(self, code: Function) -> tuple[Tensor, ...]:
        outputs = code(*self._given)
        self.outputs.update((name, each.detach()) for name, each in outputs.items())
        return torch.autograd.grad(outputs["loss"], self._leaves)

    def _train(self) -> None:
        gradients = self._gradients(self._code["fwbw"])
        self.outputs["ddata"] = gradients[0]
        with torch.no_grad():
            self._code["update"](self._weights, gradients[1:], self._step)


class _Frozen(torch.nn.Module):
    """Holds the weights as parameters, since those are what Inductor freezes."""

    def __init__(self, network: Network, weights: Sequence[Tensor]) -> None:
        super().__init__()
        self._network, self.weights = network, torch.nn.ParameterList(weights)

    def forward(self, feeds: Tensors, labels: Tensor | None) -> Tensors:
        return _outputs(self._network, list(self.weights), feeds, labels)


def _outputs(network: Network, weights: Sequence[Tensor], feeds: Tensors, labels: Tensor | None) -> Tensors:
    inputs, values = dict(zip(network.parameters, weights, strict=True)), dict(feeds)
    for layer in network.layers:
        xs = [values[each] for each in layer.inputs]
        values[layer.name] = bounded(layer, compute(layer, xs, inputs, network.batch))
    results = {each.name: values[each.layer].reshape(-1, *each.shape) for each in network.results}
    if labels is None:
        return results
    logits = results["logits"]
    # Only the loss is differentiated, so the backward pass needs no gradient of the logits.
    return {"logits": logits.detach(), "loss": functional.cross_entropy(logits, labels)}


def _update(weights: Sequence[Tensor], gradients: Sequence[Tensor], step: Tensor) -> None:
    for weight, gradient in zip(weights, gradients, strict=True):
        weight.sub_(step * gradient)
