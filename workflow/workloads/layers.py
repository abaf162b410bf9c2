"""Shape inference: from a layer as a user writes it to a `Layer` with its shapes."""

import re
from collections import Counter
from dataclasses import replace
from math import prod
from typing import Annotated, get_args

from pydantic import BeforeValidator, Field

from ...kernels.problems import DATA, Layer, LayerOp, Pair, Shape, TrainableOp, Window
from ..document import Count, Integer, Label, Natural, Section, Several, choice, listed
from ..errors import unknown

LARGEST_BOUND = 1e18  # of a clip; records hold no larger number

_PER_AXIS = Field(min_length=1, max_length=2)
_Bound = Annotated[float, Field(ge=-LARGEST_BOUND, le=LARGEST_BOUND)] | None
_WINDOW = {"stride", "pad", "dilation", "extra_pad"}
_BOUNDS = {"relu", "clip"}
KEYS: dict[LayerOp, tuple[set[str], set[str]]] = {  # required, optional
    "conv": ({"out", "kernel"}, _WINDOW | _BOUNDS | {"groups", "batchnorm"}),
    "fc": ({"out"}, _BOUNDS | {"batchnorm"}),
    "maxpool": ({"kernel"}, _WINDOW),
    "avgpool": ({"kernel"}, _WINDOW | {"counted_pad"}),
    "concat": ({"inputs"}, set()),
    "sum": ({"inputs"}, _BOUNDS),
    "mul": ({"inputs"}, _BOUNDS),
    "scale": (set(), _BOUNDS),
    "constant": ({"shape"}, set()),
    "reshape": ({"shape"}, {"view", "axes"}),
    "sigmoid": (set(), set()),
    "silu": (set(), set()),
    "hardswish": (set(), set()),
    "softmax": (set(), set()),
}
_JOINING = ("concat", "sum", "mul")
_POOLS = ("maxpool", "avgpool")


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


class Graph:
    """A network under construction. A layer that does not fit raises ValueError."""

    def __init__(self, input_shape: Shape, inference: bool = False) -> None:
        self.layers: list[Layer] = []
        self.last = DATA
        self.shapes = {DATA: input_shape}
        self._inference = inference
        self._constants: set[str] = set()
        self._counts: Counter[str] = Counter()

    def add(self, entry: LayerEntry) -> None:
        self._counts[entry.op] += 1
        name = entry.name or f"{entry.op}{self._counts[entry.op]}"
        try:
            layer = self._infer(name, entry)
            if not self._inference and (feature := _untrainable(layer)):
                raise ValueError(f"{feature} has no backward pass; give the network `inference: true`")
        except ValueError as error:
            raise ValueError(f"layer {name!r}: {error}") from None
        self.layers.append(layer)
        self.shapes[name] = layer.out_shape
        self.last = name
        if layer.op == "constant":
            self._constants.add(name)

    def unused(self) -> list[str]:
        used = {name for layer in self.layers for name in layer.inputs}
        return [layer.name for layer in self.layers[:-1] if layer.name not in used]

    def ends_in_classes(self) -> bool:
        """For inference, any output that depends on the input will do."""
        if self._inference:
            return self.last not in self._constants
        return self.shapes[self.last][1:] in ((), (1, 1))

    def _infer(self, name: str, entry: LayerEntry) -> Layer:
        if name in self.shapes or name == "loss":
            raise ValueError("the name is already taken")
        if not re.fullmatch(r"[\w.-]+", name):
            raise ValueError("a layer's name is made of letters, digits, '_', '.' and '-'")
        _check_keys(entry)
        if entry.op == "constant":
            return Layer(name, "constant", (), _shape(entry), _shape(entry))
        inputs = self._inputs(entry)
        shapes = [self.shapes[each] for each in inputs]
        layer = Layer(name, entry.op, inputs, shapes[0], shapes[0], relu=entry.relu, clip=entry.clip)
        match entry.op:
            case "concat" | "sum" | "mul":
                return replace(layer, out_shape=_joined(entry.op, shapes, broadcast=self._inference))
            case "fc":
                return replace(layer, out_shape=(entry.out,), batchnorm=entry.batchnorm)
            case "conv" | "maxpool" | "avgpool":
                return self._windowed(layer, entry)
            case "reshape":
                return _reshaped(layer, entry)
            case _:
                return layer

    def _inputs(self, entry: LayerEntry) -> tuple[str, ...]:
        inputs = tuple(entry.inputs or [self.last])
        for each in inputs:
            if each not in self.shapes:
                raise ValueError(unknown("input", each, self.shapes))
            if each in self._constants and entry.op not in _JOINING:
                raise ValueError(f"only concat, sum and mul can read the constant {each!r}")
        if len(inputs) > 1 and entry.op not in _JOINING:
            raise ValueError(f"{entry.op} takes one input; join them with concat or sum first")
        if entry.op == "mul" and len(inputs) != 2:
            raise ValueError("mul takes two inputs")
        return inputs

    def _windowed(self, layer: Layer, entry: LayerEntry) -> Layer:
        if len(layer.in_shape) != 3:
            raise ValueError(
                f"{entry.op} needs [channels, height, width], but its input is {list(layer.in_shape)}"
            )
        c, h, w = layer.in_shape
        window = _window(entry)
        pad, kernel = window.pad, window.kernel
        if entry.op in _POOLS and not self._inference and (2 * pad[0] > kernel[0] or 2 * pad[1] > kernel[1]):
            raise ValueError(f"a pool's pad {list(pad)} must be at most half its kernel {list(kernel)}")
        out_shape = (entry.out if entry.op == "conv" else c, *window.output_size(h, w))
        layer = replace(layer, out_shape=out_shape, window=window)
        if entry.op in _POOLS:
            _check_windows_meet_the_map(layer)
            return replace(layer, counted_pad=_counted_pad(entry, window))
        layer = replace(layer, groups=entry.groups, batchnorm=entry.batchnorm)
        layer.as_conv(1)  # refuses groups that do not divide the channels
        return layer


def _check_keys(entry: LayerEntry) -> None:
    required, optional = KEYS[entry.op]
    if missing := required - entry.model_fields_set:
        raise ValueError(f"{entry.op} needs {' and '.join(sorted(missing))}")
    common = {"op", "name"} if entry.op == "constant" else {"op", "name", "inputs"}
    if extra := entry.model_fields_set - required - optional - common:
        raise ValueError(f"{entry.op} takes no {' or '.join(sorted(extra))}")
    if entry.relu and entry.clip != (None, None):
        raise ValueError("give relu or clip, not both")


def _untrainable(layer: Layer) -> str | None:
    features = {
        layer.op: layer.op not in get_args(TrainableOp),
        "clip": layer.clip != (None, None),
        "a folded batchnorm": layer.batchnorm,
        "extra_pad": any(layer.window.extra_pad),
        "counted_pad": layer.counted_pad is not None,
        "a dilated pool": layer.op in _POOLS and layer.window.dilation != (1, 1),
    }
    return next((feature for feature, present in features.items() if present), None)


def _window(entry: LayerEntry) -> Window:
    def pair(values: list[int]) -> Pair:
        return values[0], values[-1]

    stride = entry.stride if entry.op == "conv" or "stride" in entry.model_fields_set else entry.kernel
    return Window(*map(pair, (entry.kernel, stride, entry.pad, entry.dilation, entry.extra_pad)))


def _check_windows_meet_the_map(layer: Layer) -> None:
    window = layer.window
    for axis in (0, 1):
        size, dilation = layer.in_shape[1 + axis], window.dilation[axis]
        positions = layer.out_shape[1 + axis]
        # Between the first and the last, a window can only miss by straddling the whole map.
        for position in (0, positions - 1) if dilation <= size else range(positions):
            start = position * window.stride[axis] - window.pad[axis]
            skipped = max(0, -(start // dilation))
            if skipped >= window.kernel[axis] or start + skipped * dilation >= size:
                raise ValueError("one of the pool's windows holds nothing but padding")


def _counted_pad(entry: LayerEntry, window: Window) -> tuple[int, int, int, int] | None:
    if entry.counted_pad is None:
        return None
    if len(entry.counted_pad) not in (1, 4):
        raise ValueError("counted_pad must be one number, or [top, left, bottom, right]")
    top, left, bottom, right = (entry.counted_pad * 4)[:4]
    counted, whole = (top, left, bottom, right), (*window.pad, *window.pad_after)
    if any(part > most for part, most in zip(counted, whole, strict=True)):
        raise ValueError(f"counted_pad {list(counted)} is more than the padding {list(whole)}")
    return None if counted == whole else counted


def _shape(entry: LayerEntry) -> Shape:
    if len(entry.shape) not in (1, 3):
        raise ValueError("shape must be [channels, height, width] or [features]")
    return tuple(entry.shape)


def _reshaped(layer: Layer, entry: LayerEntry) -> Layer:
    view = tuple(entry.view or layer.in_shape) if entry.axes else ()
    if entry.view and not entry.axes:
        raise ValueError("view needs axes")
    if sorted(entry.axes) != list(range(len(view))) or len(view) > 16:
        raise ValueError(f"axes {entry.axes} must name each axis of {list(view)} once, and at most 16")
    for shape in (_shape(entry), view or layer.in_shape):
        if prod(shape) != prod(layer.in_shape):
            raise ValueError(f"{list(layer.in_shape)} cannot be reshaped to {list(shape)}")
    return replace(layer, out_shape=_shape(entry), view=view, axes=tuple(entry.axes))


def _joined(op: LayerOp, shapes: list[Shape], broadcast: bool) -> Shape:
    if op != "concat" and broadcast and len(set(map(len, shapes))) == 1:
        extents = list(zip(*shapes, strict=True))
        if all(set(each) <= {1, max(each)} for each in extents):
            return tuple(map(max, extents))
    shared = {shape[1:] if op == "concat" else shape for shape in shapes}
    if len(shared) > 1:
        what = "height and width" if op == "concat" else "shape"
        raise ValueError(f"{op} needs inputs of one {what}, not {', '.join(str(list(s)) for s in shapes)}")
    return (sum(shape[0] for shape in shapes), *shapes[0][1:]) if op == "concat" else shapes[0]
