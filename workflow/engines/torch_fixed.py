"""PyTorch's faster ways to run a network on a CPU when its weights are fixed. Both pack them as they load."""

import warnings
from collections.abc import Callable, Sequence
from functools import cached_property
from math import prod
from typing import Any, cast

import torch
from torch import Tensor

from ...kernels.problems import Layer, Pass
from ...kernels.schedule import residuals, sole_readers
from .interface import Arrays
from .torch_layers import bounded, evenly_padded
from .torch_model import Model, NetworkModel
from .torch_stopwatch import Stopwatch

_FUNCTIONS = {"sigmoid": "sigmoid", "silu": "swish", "hardswish": "hardswish"}  # our names, and oneDNN's

Call = Callable[[dict[str, Tensor]], Tensor]


class FusedModel(NetworkModel):
    """Uses the operators that PyTorch's compiler picks, which also apply activations and residuals."""

    _calls: dict[str, Call]

    def load(self, inputs: Arrays) -> None:
        super().load(inputs)
        if self.problem.parameters.keys() & inputs.keys() or not hasattr(self, "_calls"):
            self._calls = {}
            # MKL packs only float32, and a single row gains nothing from packing.
            packs = hasattr(torch.ops.mkl, "_mkl_linear") and self.dtype == torch.float32
            for layer in self.problem.layers:
                if layer.op == "conv":
                    self._add_convolution(layer)
                elif layer.op in ("fc", "linear") and packs and self._rows(layer) > 1:
                    self._add_linear(layer)

    def _layer(self, layer: Layer, values: dict[str, Tensor]) -> Tensor:
        call = self._calls.get(layer.name)
        return call(values) if call else super()._layer(layer, values)

    @cached_property
    def _residuals(self) -> dict[str, tuple[Layer, str]]:
        """Finds the sums that a convolution can take over. PyTorch fuses only a ReLU after one."""
        return {name: each for name, each in residuals(self.problem).items() if each[0].clip == (None, None)}

    @cached_property
    def _functions(self) -> dict[str, Layer]:
        """Finds, by the output that it reads, each activation layer that is that output's only reader."""
        return {name: each for name, each in sole_readers(self.problem).items() if each.op in _FUNCTIONS}

    def _add_convolution(self, layer: Layer) -> None:
        weight, bias = (self.inputs[name] for name in layer.parameters)
        window, (source,) = layer.window, layer.inputs
        x, pad = evenly_padded(layer, torch.empty((self.problem.batch, *layer.in_shape), device="meta"))
        geometry = (pad, window.stride, window.dilation, layer.groups)
        packed = torch.ops.mkldnn._reorder_convolution_weight(weight, *geometry, x.shape)
        total, kept = self._residuals.get(layer.name, (None, ""))
        follower = total or (self._functions.get(layer.name) if _activation(layer)[0] == "none" else None)
        name, bounds = _activation(follower or layer)
        convolve = torch.ops.mkldnn._convolution_pointwise.default
        add_onto = torch.ops.mkldnn._convolution_pointwise_.binary

        def call(values: dict[str, Tensor]) -> Any:
            x = evenly_padded(layer, values[source])[0]
            if not total:
                return convolve(x, packed, bias, *geometry, name, bounds, "")
            y = values[kept].contiguous(memory_format=torch.channels_last)
            return add_onto(
                y, x, packed, bias, *geometry, "add", 1.0, "relu" if total.relu else None, [], None
            )

        self._calls[layer.name] = call
        if follower:
            self._calls[follower.name] = lambda values: values[layer.name]

    def _rows(self, layer: Layer) -> int:
        return self.problem.batch * prod(layer.out_shape[:-1])

    def _add_linear(self, layer: Layer) -> None:
        weight, bias = (self.inputs[name] for name in layer.parameters)
        rows, linear = self._rows(layer), torch.ops.mkl._mkl_linear.default
        packed, axis = torch.ops.mkl._mkl_reorder_linear_weight(weight, rows), len(layer.out_shape)
        self._calls[layer.name] = lambda values: bounded(
            layer, linear(values[layer.inputs[0]].flatten(axis), packed, weight, bias, rows)
        )


def _activation(layer: Layer) -> tuple[str, list[float]]:
    if layer.op in _FUNCTIONS:
        return _FUNCTIONS[layer.op], []
    if layer.clip != (None, None):
        return "hardtanh", list(layer.bounds)
    return "relu" if layer.relu else "none", []


class FrozenModel(NetworkModel):
    """Has TorchScript trace and optimise the network, which keeps oneDNN's blocked layout between layers."""

    _frozen: Any = None

    def load(self, inputs: Arrays) -> None:
        super().load(inputs)
        if self.problem.parameters.keys() & inputs.keys() or self._frozen is None:
            self._frozen, jit = None, cast(Any, torch.jit)
            with torch.no_grad(), warnings.catch_warnings(action="ignore"):  # Tracing warns of fixed shapes.
                feeds = tuple(self.inputs[name] for name in self.feeds)
                traced = jit.trace(_Module(super().results).eval(), feeds, check_trace=False)
                self._frozen = jit.optimize_for_inference(jit.freeze(traced))

    def results(self, feeds: Sequence[Tensor], stopwatch: Stopwatch | None = None) -> tuple[Tensor, ...]:
        return tuple(self._frozen(*feeds))

    def layer_times(self, name: Pass, now: Callable[[], float]) -> dict[str, float]:
        """Returns no times, since the optimised graph runs as a whole and has no layers."""
        return {}


class _Module(torch.nn.Module):
    def __init__(self, function: Callable[[Sequence[Tensor]], tuple[Tensor, ...]]) -> None:
        super().__init__()
        self._function = function

    def forward(self, *feeds: Tensor) -> tuple[Tensor, ...]:
        return self._function(feeds)


MODES: dict[str, type[Model]] = {"fused": FusedModel, "frozen": FrozenModel}
