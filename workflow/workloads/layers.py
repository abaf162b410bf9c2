"""Builds a network from layers as a user writes them. Each type of layer works out its own shapes."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Annotated

from pydantic import BeforeValidator, Field

from ...kernels.layers import LAYER_TYPES
from ...kernels.problems import Layer, LayerOp, Shape, Window
from ..base.document import Count, Integer, Label, Natural, Section, Several, choice, listed
from ..base.errors import unknown

LARGEST_BOUND = 1e18  # Records hold no larger number, so a clip may not either.
SHAPES = "[channels, height, width], [tokens, features] or [features]"

_PER_AXIS = Field(min_length=1, max_length=2)
_Bound = Annotated[float, Field(ge=-LARGEST_BOUND, le=LARGEST_BOUND)] | None
Eps = Annotated[float, Field(ge=0, le=LARGEST_BOUND)]  # what a layer norm adds to the variance
_COPIED_KEYS = {
    *("groups", "relu", "clip", "batchnorm"),
    *("rows", "padding_token", "eps", "heads", "causal", "transposed"),
}


def _two_bounds(value: object) -> object:
    if len(listed(value)) != 2:
        raise ValueError("a clip is [low, high], where either may be null")
    return value


class LayerEntry(Section):
    op: Annotated[LayerOp, choice("op", LayerOp)]
    name: Label | None = None
    inputs: Annotated[Several[Label], Field(min_length=1)] | None = None
    out: Count = 1
    kernel: Annotated[Several[Count], _PER_AXIS] = Field(default=[1])
    stride: Annotated[Several[Count], _PER_AXIS] = Field(default=[1])
    pad: Annotated[Several[Natural], _PER_AXIS] = Field(default=[0])
    dilation: Annotated[Several[Count], _PER_AXIS] = Field(default=[1])
    extra_pad: Annotated[Several[Integer], _PER_AXIS] = Field(default=[0])
    counted_pad: Several[Natural] | None = None
    groups: Count = 1
    relu: bool = False
    clip: Annotated[tuple[_Bound, _Bound], BeforeValidator(_two_bounds)] = (None, None)
    batchnorm: bool = False
    shape: Several[Count] = Field(default=[1])
    view: Several[Count] = Field(default=[])
    axes: Several[Natural] = Field(default=[])
    start: Several[Integer] = Field(default=[])
    rows: Natural = 0
    padding_token: Natural | None = None
    eps: Eps = 1e-5
    heads: Count = 1
    causal: bool = False
    transposed: bool = False


class Graph:
    """A network under construction. A layer that does not fit raises ValueError."""

    def __init__(self, feeds: Mapping[str, Shape], inference: bool = False) -> None:
        self.layers: list[Layer] = []
        self.last = next(iter(feeds))
        self.shapes = dict(feeds)
        self._inference = inference
        self._constants: set[str] = set()
        self._counts: Counter[str] = Counter()

    def add(self, entry: LayerEntry) -> None:
        self._counts[entry.op] += 1
        name = entry.name or f"{entry.op}{self._counts[entry.op]}"
        try:
            layer = self._infer(name, entry)
            if not self._inference and (feature := LAYER_TYPES[layer.op].untrainable(layer)):
                raise ValueError(f"{feature} has no backward pass; give the network `inference: true`")
        except ValueError as error:
            raise ValueError(f"layer {name!r}: {error}") from None
        self.layers.append(layer)
        self.shapes[name] = layer.out_shape
        self.last = name
        if not layer.inputs:
            self._constants.add(name)

    def unused(self) -> list[str]:
        used = {name for layer in self.layers for name in layer.inputs}
        return [layer.name for layer in self.layers[:-1] if layer.name not in used]

    def ends_in_classes(self) -> bool:
        """Says whether the last layer gives one value per class. Inference allows any but a constant."""
        if self._inference:
            return self.last not in self._constants
        return self.shapes[self.last][1:] in ((), (1, 1))

    def _infer(self, name: str, entry: LayerEntry) -> Layer:
        if name in self.shapes or name == "loss":
            raise ValueError("the name is already taken")
        if not re.fullmatch(r"[\w.-]+", name):
            raise ValueError("a layer's name is made of letters, digits, '_', '.' and '-'")
        _check_keys(entry)
        inputs = self._inputs(entry)
        shapes = [self.shapes[each] for each in inputs]
        return LAYER_TYPES[entry.op].infer(_as_stated(name, entry, inputs, shapes), shapes, self._inference)

    def _inputs(self, entry: LayerEntry) -> tuple[str, ...]:
        kind = LAYER_TYPES[entry.op]
        inputs = tuple(entry.inputs or [self.last]) if kind.reads_input else ()
        for each in inputs:
            if each not in self.shapes:
                raise ValueError(unknown("input", each, self.shapes))
            if each in self._constants and not kind.takes_constants:
                raise ValueError(f"only concat, sum and mul can read the constant {each!r}")
        if len(inputs) > 1 and not kind.takes_several:
            raise ValueError(f"{entry.op} takes one input; join them with concat or sum first")
        return inputs


def keys_of(op: LayerOp) -> frozenset[str]:
    """Returns every key that an entry of this type may have."""
    kind = LAYER_TYPES[op]
    return kind.required | kind.optional | {"op", "name", *["inputs"] * kind.reads_input}


def _check_keys(entry: LayerEntry) -> None:
    if missing := LAYER_TYPES[entry.op].required - entry.model_fields_set:
        raise ValueError(f"{entry.op} needs {' and '.join(sorted(missing))}")
    if extra := entry.model_fields_set - keys_of(entry.op):
        raise ValueError(f"{entry.op} takes no {' or '.join(sorted(extra))}")
    if entry.relu and entry.clip != (None, None):
        raise ValueError("give relu or clip, not both")
    if entry.counted_pad is not None and len(entry.counted_pad) not in (1, 4):
        raise ValueError("counted_pad must be one number, or [top, left, bottom, right]")
    if not 1 <= len(entry.shape) <= 3:
        raise ValueError(f"shape must be {SHAPES}")


def _as_stated(name: str, entry: LayerEntry, inputs: tuple[str, ...], shapes: list[Shape]) -> Layer:
    """Copies an entry's keys into a layer, which its type then checks and completes."""
    given = entry.model_fields_set
    out_shape = (entry.out,) if "out" in given else tuple(entry.shape) if "shape" in given else shapes[0]
    stride = (
        entry.kernel if LAYER_TYPES[entry.op].strides_by_kernel and "stride" not in given else entry.stride
    )
    per_axis = (entry.kernel, stride, entry.pad, entry.dilation, entry.extra_pad)
    window = Window(*((each[0], each[-1]) for each in per_axis))
    pad = (entry.counted_pad or []) * 4
    return Layer(
        name,
        entry.op,
        inputs,
        shapes[0] if shapes else out_shape,
        out_shape,
        window,
        counted_pad=(pad[0], pad[1], pad[2], pad[3]) if pad else None,
        view=tuple(entry.view),
        axes=tuple(entry.axes),
        start=tuple(entry.start),
        **entry.model_dump(include=_COPIED_KEYS),
    )
