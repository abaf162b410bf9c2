"""Runs a network on the CPU. It holds the parameters, and a plan for each pass."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...problems import Layer, Network, Pass, Result
from ...schedule import Schedule, schedule
from ...steps import Tensor, as_stated
from ..conv.convolution import Work, as_kcrs, describe, empty_filters
from ..runtime.copying import copy
from ..runtime.machine import machine
from ..runtime.memory import Array, Workspace, assign, empty, releasable, release
from ..runtime.plan import Plan, Stage
from ..runtime.sink import Sink
from ..runtime.stopwatch import Stopwatch, Tallies
from .pass_planner import PassPlanner, State

_PRODUCTS = ("conv", "fc", "linear")  # The schedule places the parameters of all other layers.

Steps = list[tuple[str, list[Stage]]]  # Each entry is a layer's name, and the stages of one of its steps.

_FEWEST_RELEASED_FLOATS = 1 << 14  # Smaller filters than this are not worth pages of their own.


def _images_at_a_time(network: Network, threads: int) -> int:
    """Returns how many images go through the network together.

    In inference, if one image's tensors outweigh the weights, a few images at a time keep those in the cache.
    """
    sizes = [prod(layer.out_shape) for layer in network.layers if layer.op in _PRODUCTS]
    if not network.inference or sum(sizes) <= sum(map(prod, network.parameters.values())):
        return network.batch
    most = min(max(machine().l3 // max(sizes), 1) * threads, network.batch)
    dividing = (images for images in range(most, most // 4, -1) if network.batch % images == 0)
    return next(dividing, network.batch)


class Executor:
    """Plans the passes of a network once, and runs them any number of times.

    `arrays` holds the data, parameters and outputs, as views in the layout that `problems` describes.

    The `fw` pass works from prepared weights. So write parameters with `load`, or call `weights_changed`
    after writing them. Without `keep_weights`, large filters that no pass needs once they are prepared are
    left out of `arrays`.
    """

    def __init__(
        self, network: Network, threads: int, passes: tuple[Pass, ...], *, keep_weights: bool = True
    ) -> None:
        self._network, self._space = network, Workspace(threads)
        self.arrays: dict[str, Array] = {}
        self._may_release = not keep_weights and "fwbw" not in passes
        parameters = {
            layer.name: self._parameters(layer) for layer in network.layers if layer.op in _PRODUCTS
        }
        self._state = State(
            parameters, np.zeros(network.batch, np.int64), np.zeros(1, np.float32), empty((1,))
        )
        if not network.inference:
            self.arrays["loss"] = self._state.loss.reshape(())
        self._outer: dict[str, Array] = {}
        self._outputs: dict[str, Array] = {}
        self._steps: dict[Pass, Steps] = {}
        self._work: dict[str, Work] = {}
        self._tallies: dict[Pass, dict[str, Tallies]] = {}
        self._chosen: dict[str, dict[str, str]] = defaultdict(dict)
        self._preparations: dict[str, list[Stage]] = {}
        for name in sorted(passes, reverse=True):  # Plan training first, so that fw fits in its memory.
            self._plan(name)
        self._plans = {name: self._joined(steps) for name, steps in self._steps.items()}
        self._stopwatches: dict[Pass, Stopwatch] = {}
        # Each entry has filters that are freed once prepared, and the plan that prepares them.
        self._released: dict[str, tuple[Array, Plan]] = {}
        for layer in filter(self._is_releasable, network.layers):
            if stages := self._preparations.pop(layer.name, None):
                weight_name, _ = layer.parameters
                self._released[weight_name] = parameters[layer.name][0], Plan(stages, threads)
                del self.arrays[weight_name]
        self._preparation, self._stale = self._joined(list(self._preparations.items())), True

    @property
    def logits(self) -> Array:
        return self.result(self._network.results[0])

    def result(self, result: Result) -> Array:
        (shape,) = (layer.out_shape for layer in self._network.layers if layer.name == result.layer)
        return as_stated(self._outputs[result.name], shape).reshape(-1, *result.shape)

    @property
    def labels(self) -> NDArray[np.int32]:
        return self._state.labels.astype(np.int32)

    @labels.setter
    def labels(self, labels: NDArray[Any]) -> None:
        if not np.all((labels >= 0) & (labels < self._network.classes)):
            raise ValueError(f"labels must be from 0 to {self._network.classes - 1}")
        self._state.labels[:] = labels

    @property
    def step_size(self) -> float:
        return float(-self._state.rate[0])

    @step_size.setter
    def step_size(self, size: float) -> None:
        self._state.rate[0] = -size

    def poison(self) -> None:
        """Fill the outputs with NaN, so that any that a run leaves unwritten will show."""
        for output in *self._outputs.values(), self._state.loss:
            output.fill(np.nan)

    def load(self, name: str, values: NDArray[Any]) -> None:
        """Copy in the data or a parameter. New data leaves the prepared weights as they are."""
        if name in self._released:
            filters, preparation = self._released[name]
            assign(as_kcrs(filters) if filters.ndim == 4 else filters, values, self._space.threads)
            preparation.run()
            release(filters)
        else:
            assign(self.arrays[name], values, self._space.threads)
            if name not in self._network.feeds:
                self.weights_changed()

    def weights_changed(self) -> None:
        self._stale = True

    def run(self, name: Pass) -> None:
        self._begin(name)
        self._plans[name].run()

    def layer_times(self, name: Pass) -> dict[str, float]:
        """Run the pass as `run` does, and return the seconds that it spent on each layer."""
        if name not in self._stopwatches:
            self._stopwatches[name] = Stopwatch(self._plans[name], self._steps[name])
        self._begin(name)
        times: dict[str, float] = {}
        chains = self._tallies[name]
        for layer, seconds in self._stopwatches[name].run().items():
            times |= chains[layer].divide(seconds) if layer in chains else {layer: seconds}
        return times

    def algorithms(self) -> dict[str, str]:
        return {name: describe(each) for name, each in self._chosen.items()}

    def steps(self, name: Pass) -> Steps:
        return self._steps[name]

    def transformed_work(self) -> dict[str, Work]:
        """Returns the work on the whole batch of each linear layer, and of each `fw` by Winograd or FFT."""
        return self._work

    def _begin(self, name: Pass) -> None:
        """Prepare the weights for `fw` if they have changed. Training changes them again."""
        if name == "fw" and self._stale:
            self._preparation.run()
        self._stale = name != "fw"

    def _joined(self, steps: Steps) -> Plan:
        return Plan([stage for _, stages in steps for stage in stages], self._space.threads)

    def _is_releasable(self, layer: Layer) -> bool:
        is_dense = layer.op in ("conv", "linear") and layer.groups == 1
        return (
            self._may_release
            and is_dense
            and max(map(prod, layer.parameters.values())) >= _FEWEST_RELEASED_FLOATS
        )

    def _parameters(self, layer: Layer) -> tuple[Array, Array]:
        (weight_name, shape), (bias_name, bias_shape) = layer.parameters.items()
        allocate = releasable if self._is_releasable(layer) else self._space.lasting
        match layer.op:
            case "conv":
                weights = empty_filters(shape, allocate)
                self.arrays[weight_name] = as_kcrs(weights)
            case "fc" | "linear":
                weights = self.arrays[weight_name] = allocate(shape)
            case _:
                raise ValueError(f"layer {layer.name}: the CPU kernels have no layout for {layer.op} weights")
        self.arrays[bias_name] = self._space.lasting(bias_shape)
        return weights, self.arrays[bias_name]

    def _plan(self, name: Pass) -> None:
        network = self._network
        images = _images_at_a_time(network, self._space.threads)
        order = schedule(replace(network, batch=images), backward=name == "fwbw")
        whole = self._exchanged(order)
        in_parts = images < network.batch
        pinned = {key: empty((images, *each.shape[1:])) if in_parts else each for key, each in whole.items()}
        for key, tensor in order.parameters.items():
            pinned[tensor.buffer] = self._outer_array(key, tensor, 1)
            self.arrays[key] = as_stated(pinned[tensor.buffer], network.parameters[key])[0]
        pinned |= {tensor.buffer: values for tensor, values in order.tables.items()}

        self._space.fixed = name == "fw"
        planner = PassPlanner(self._space, order, self._state, pinned)
        self._steps[name], self._tallies[name] = planner.steps(), planner.tallies
        self._preparations |= planner.preparations
        if in_parts:
            self._steps[name] = self._repeated(self._steps[name], whole, pinned)
        parts = network.batch // images
        for layer, (algorithm, work) in planner.linears.items():
            self._chosen[layer][name], self._work[layer] = algorithm, Work(*(parts * each for each in work))
        if planner.dense_algorithms:
            self._chosen["fully connected"][name] = " and ".join(sorted(planner.dense_algorithms))
        for layer, convolution in planner.convolutions.items():
            if name == "fw" and convolution.work:
                self._work[layer] = Work(*(parts * each for each in convolution.work))
            alongside = name == "fw" and "fwbw" in self._steps
            self._chosen[layer] |= {"fw": convolution.chosen["y"]} if alongside else convolution.chosen

    def _exchanged(self, order: Schedule) -> dict[str, Array]:
        """Returns the arrays of a pass's inputs and outputs for the whole batch, by their buffers' names."""
        network, found = self._network, dict[str, Array]()
        shapes = network.feeds | ({"ddata": network.input_shape} if order.backward else {})
        for key, tensor in (order.inputs | order.outputs).items():
            if tensor.buffer not in found:  # Two outputs may be one buffer in two shapes.
                found[tensor.buffer] = self._outer_array(key, tensor, network.batch)
            if key in order.outputs:
                self._outputs[key] = found[tensor.buffer]
            if key in shapes:
                self.arrays[key] = as_stated(found[tensor.buffer], shapes[key])
        return found

    def _repeated(self, steps: Steps, whole: Mapping[str, Array], parts: Mapping[str, Array]) -> Steps:
        """Repeats the steps for each part of the batch, whose inputs and outputs pass through `parts`."""
        repeated: Steps = []
        space, feeds = self._space, self._network.feeds
        size = len(parts[next(iter(feeds))])
        for first in range(0, self._network.batch, size):
            outer = {name: each[first : first + size] for name, each in whole.items()}
            fetch = [copy(space, outer[name], Sink(parts[name])) for name in feeds]
            deliver = [copy(space, parts[name], Sink(outer[name])) for name in outer if name not in feeds]
            repeated += [(steps[0][0], [fetch]), *steps, (steps[-1][0], [deliver])]
        return repeated

    def _outer_array(self, key: str, tensor: Tensor, images: int) -> Array:
        """Returns the array of a tensor that the caller reads or writes. All passes share it."""
        assert tensor.c == tensor.pitch
        if key not in self._outer:
            self._outer[key] = self._space.lasting((images, *tensor.sides[1:]))
        return self._outer[key]
