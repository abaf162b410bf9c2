"""Shape inference: from a layer as a user writes it to a `Layer` with its shapes."""

import re
from collections import Counter
from typing import Annotated

from pydantic import Field

from ...kernels.problems import DATA, Layer, LayerOp, Pair, Shape, Window
from ..document import Count, Label, Natural, Section, Several, choice
from ..errors import unknown

_PER_AXIS = Field(min_length=1, max_length=2)
_POOL_KEYS = ({"kernel"}, {"stride", "pad"})
KEYS: dict[LayerOp, tuple[set[str], set[str]]] = {  # required, optional
    "conv": ({"out", "kernel"}, {"stride", "pad", "dilation", "groups", "relu"}),
    "fc": ({"out"}, {"relu"}),
    "maxpool": _POOL_KEYS,
    "avgpool": _POOL_KEYS,
    "concat": ({"inputs"}, set()),
    "sum": ({"inputs"}, {"relu"}),
}


class LayerEntry(Section):
    op: Annotated[LayerOp, choice("op", LayerOp)]
    name: Label | None = None
    inputs: Annotated[Several[Label], Field(min_length=1)] | None = None
    out: Count = 1
    kernel: Annotated[Several[Count], _PER_AXIS] = Field(default=[1])
    stride: Annotated[Several[Count], _PER_AXIS] = Field(default=[1])
    pad: Annotated[Several[Natural], _PER_AXIS] = Field(default=[0])
    dilation: Annotated[Several[Count], _PER_AXIS] = Field(default=[1])
    groups: Count = 1
    relu: bool = False


class Graph:
    """A network under construction. A layer that does not fit raises ValueError."""

    def __init__(self, input_shape: Shape) -> None:
        self.layers: list[Layer] = []
        self.last = DATA
        self._shapes = {DATA: input_shape}
        self._counts: Counter[str] = Counter()

    def add(self, entry: LayerEntry) -> None:
        self._counts[entry.op] += 1
        name = entry.name or f"{entry.op}{self._counts[entry.op]}"
        try:
            layer = self._infer(name, entry)
        except ValueError as error:
            raise ValueError(f"layer {name!r}: {error}") from None
        self.layers.append(layer)
        self._shapes[name] = layer.out_shape
        self.last = name

    def unused(self) -> list[str]:
        used = {name for layer in self.layers for name in layer.inputs}
        return [layer.name for layer in self.layers[:-1] if layer.name not in used]

    def ends_in_classes(self) -> bool:
        return self._shapes[self.last][1:] in ((), (1, 1))

    def _infer(self, name: str, entry: LayerEntry) -> Layer:
        if name in self._shapes or name == "loss":
            raise ValueError("the name is already taken")
        if not re.fullmatch(r"[\w.-]+", name):
            raise ValueError("a layer's name is made of letters, digits, '_', '.' and '-'")
        _check_keys(entry)
        inputs = tuple(entry.inputs or [self.last])
        for each in inputs:
            if each not in self._shapes:
                raise ValueError(unknown("input", each, self._shapes))
        shapes = [self._shapes[each] for each in inputs]
        if entry.op in ("concat", "sum"):
            return Layer(name, entry.op, inputs, shapes[0], _joined(entry.op, shapes), relu=entry.relu)
        if len(inputs) > 1:
            raise ValueError(f"{entry.op} takes one input; join them with concat or sum first")
        if entry.op == "fc":
            return Layer(name, "fc", inputs, shapes[0], (entry.out,), relu=entry.relu)
        if len(shapes[0]) != 3:
            raise ValueError(
                f"{entry.op} needs [channels, height, width], but its input is {list(shapes[0])}"
            )
        c, h, w = shapes[0]
        window = _window(entry)
        out_shape = (entry.out if entry.op == "conv" else c, *window.output_size(h, w))
        layer = Layer(name, entry.op, inputs, shapes[0], out_shape, window, entry.groups, entry.relu)
        layer.as_conv(1)  # refuses groups that do not divide the channels
        return layer


def _check_keys(entry: LayerEntry) -> None:
    required, optional = KEYS[entry.op]
    if missing := required - entry.model_fields_set:
        raise ValueError(f"{entry.op} needs {' and '.join(sorted(missing))}")
    if extra := entry.model_fields_set - required - optional - {"op", "name", "inputs"}:
        raise ValueError(f"{entry.op} takes no {' or '.join(sorted(extra))}")


def _window(entry: LayerEntry) -> Window:
    def pair(values: list[int]) -> Pair:
        return values[0], values[-1]

    kernel, pad = pair(entry.kernel), pair(entry.pad)
    if entry.op == "conv":
        return Window(kernel, pair(entry.stride), pad, pair(entry.dilation))
    if any(2 * p > k for p, k in zip(pad, kernel, strict=True)):
        raise ValueError(f"a pool's pad {list(pad)} must be at most half its kernel {list(kernel)}")
    return Window(kernel, pair(entry.stride) if "stride" in entry.model_fields_set else kernel, pad)


def _joined(op: LayerOp, shapes: list[Shape]) -> Shape:
    shared = {shape[1:] if op == "concat" else shape for shape in shapes}
    if len(shared) > 1:
        what = "height and width" if op == "concat" else "shape"
        raise ValueError(f"{op} needs inputs of one {what}, not {', '.join(str(list(s)) for s in shapes)}")
    return (sum(shape[0] for shape in shapes), *shapes[0][1:]) if op == "concat" else shapes[0]
