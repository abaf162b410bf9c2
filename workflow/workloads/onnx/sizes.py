"""Works out what each open size of a model's inputs is: the batch, the sequence, or a size from the grid."""

import re
from collections.abc import Mapping

from onnx import ModelProto, TensorProto, ValueInfoProto

from ....kernels.problems import Shape
from .builder import canonical
from .signature import declared_sizes, graph_inputs, input_shape

Given = Shape | Mapping[str, Shape] | None
Symbolic = tuple[int | str, ...]

_BATCH = re.compile("batch", re.IGNORECASE)
_SEQUENCE = re.compile("seq|len|time|token|frame", re.IGNORECASE)
_NO_SEQUENCE = re.compile("height|width|channel|^[hwc]$", re.IGNORECASE)
_PAST = re.compile("past|cache", re.IGNORECASE)


def image_batch(model: ModelProto, given: Given) -> Shape | None:
    """Returns the input's shape if the model takes one batch of float32 images, all of one known size."""
    first, *others = graph_inputs(model)
    if others or first.type.tensor_type.elem_type != TensorProto.FLOAT:
        return None
    if isinstance(given, Mapping):
        if set(given) != {first.name} or any(map(_BATCH.search, _symbols(first)[1:])):
            return None
        given = given[first.name]
    shape = input_shape(model, given)
    # A record keeps an image in one or three dimensions, from which its shape must be found again.
    if not all(shape) or input_shape(model, canonical(shape[1:])) != shape:
        return None
    if given and given != shape[1:]:
        raise ValueError(f"its input is {list(shape[1:])} for each image, not {list(given)}")
    return shape


def has_sequence(shape: Symbolic) -> bool:
    return any(str(size).startswith("sequence") for size in shape)


def symbolic_shapes(model: ModelProto, given: Given) -> dict[str, Symbolic]:
    """Returns each input's shape as `ModelInput` has it. Raises ValueError where a size cannot be known."""
    inputs = graph_inputs(model)
    axes = _batch_axes(inputs)
    shapes: dict[str, list[int | str | None]] = {}
    for each in inputs:
        sizes = enumerate(declared_sizes(each))
        shapes[each.name] = ["batch" if axis == axes[each.name] else size for axis, size in sizes]
    by_symbol: dict[str, int] = {}
    named = given if isinstance(given, Mapping) else _taker(inputs, shapes, given)
    for name, stated in named.items():
        if name not in shapes:
            raise ValueError(f"`input` names {name!r}, but its inputs are {', '.join(list(shapes)[:8])}")
        by_symbol |= _fill(next(each for each in inputs if each.name == name), shapes[name], stated)
    for each in inputs:
        for axis, symbol in enumerate(_symbols(each)):
            shapes[each.name][axis] = shapes[each.name][axis] or by_symbol.get(symbol)
        if each.name not in named and _is_unknown(each, shapes[each.name]):
            raise ValueError(_unknown(each, shapes[each.name], len(inputs) > 1))
    found = {name: tuple(size or "sequence" for size in sizes) for name, sizes in shapes.items()}
    return _as_decoding_step(inputs, found)


def is_mask(name: str) -> bool:
    return "mask" in name.lower()


def is_past(name: str, shape: Symbolic) -> bool:
    """Says whether an input is a decoder's keys or values from earlier tokens."""
    return bool(_PAST.search(name)) and len(shape) > 2 and not is_mask(name) and "encoder" not in name


def _symbols(value: ValueInfoProto) -> list[str]:
    return [dim.dim_param for dim in value.type.tensor_type.shape.dim]


def _batch_axes(inputs: list[ValueInfoProto]) -> dict[str, int | None]:
    """The batch is an axis that is named so, or else a first axis that does not look like a sequence."""
    inner = {symbol for each in inputs for symbol in _symbols(each)[1:] if symbol}
    axes: dict[str, int | None] = {}
    for each in inputs:
        symbols, sizes = _symbols(each), declared_sizes(each)
        axes[each.name] = next((axis for axis, symbol in enumerate(symbols) if _BATCH.search(symbol)), None)
        is_sequence = bool(symbols) and (symbols[0] in inner or _names_a_sequence(symbols[0]))
        if axes[each.name] is None and sizes[:1] == [None] and not is_sequence:
            axes[each.name] = 0
    if any(axis is not None for axis in axes.values()):
        return axes
    # The batch is fixed. An input with one element is taken for a setting, such as a temperature.
    firsts = {each.name: declared_sizes(each) for each in inputs if declared_sizes(each) not in ([], [1])}
    exported = next((sizes[0] for sizes in firsts.values() if len(sizes) > 1), None)
    exported = exported or next((sizes[0] for sizes in firsts.values()), None)
    return axes | {name: 0 for name, sizes in firsts.items() if exported and sizes[0] == exported}


def _names_a_sequence(symbol: str) -> bool:
    """A name that the exporter made up from the input's, such as tokens_dynamic_axes_1, says nothing."""
    return "dynamic_axes" not in symbol and bool(_SEQUENCE.search(symbol))


def _is_unknown(value: ValueInfoProto, sizes: list[int | str | None]) -> bool:
    """Several different open sizes cannot all be the sequence, except in a mask."""
    if not value.type.tensor_type.HasField("shape"):
        return True
    symbols = [symbol for symbol, size in zip(_symbols(value), sizes, strict=True) if size is None]
    if any(map(_NO_SEQUENCE.search, symbols)):
        return True
    return (
        len(symbols) > 1
        and not is_mask(value.name)
        and (len(set(symbols)) > 1 or len(sizes) > 3 or not symbols[0])
    )


def _taker(
    inputs: list[ValueInfoProto], shapes: dict[str, list[int | str | None]], given: Shape | None
) -> dict[str, Shape]:
    """Finds the input that a shape without a name is meant for. One of unknown size comes first."""
    if not given:
        return {}
    for each in sorted(inputs, key=lambda each: not _is_unknown(each, shapes[each.name])):
        sizes = [size for size in shapes[each.name] if size != "batch"]
        if (None in sizes and len(sizes) == len(given)) or not each.type.tensor_type.HasField("shape"):
            return {each.name: given}
    raise ValueError(
        f"`input` is {list(given)}, but no input has {len(given)} sizes with an open one among them"
    )


def _fill(value: ValueInfoProto, sizes: list[int | str | None], stated: Shape) -> dict[str, int]:
    """Writes the stated sizes into `sizes`, and returns the value of each symbol among them."""
    if not value.type.tensor_type.HasField("shape"):
        sizes[:] = ["batch", *stated]
        return {}
    axes = [axis for axis, size in enumerate(sizes) if size != "batch"]
    if len(axes) != len(stated) or any(sizes[a] not in (None, b) for a, b in zip(axes, stated, strict=True)):
        raise ValueError(
            f"its input {value.name!r} is {_shown(value)}, which without the batch is not {list(stated)}"
        )
    for axis, size in zip(axes, stated, strict=True):
        sizes[axis] = size
    return {
        _symbols(value)[axis]: size for axis, size in zip(axes, stated, strict=True) if _symbols(value)[axis]
    }


def _as_decoding_step(inputs: list[ValueInfoProto], shapes: dict[str, Symbolic]) -> dict[str, Symbolic]:
    """A decoder with a past of open length gets one new token after a past as long as the sequence.

    Exporters name these sizes in many ways, and often wrongly, so the inputs' names decide.
    """
    pasts = {name for name, shape in shapes.items() if is_past(name, shape) and has_sequence(shape)}
    if not pasts:
        return shapes
    own = [each.name for each in inputs if each.name not in pasts and "encoder" not in each.name]
    shapes = shapes | {
        name: tuple(1 if size == "sequence" else size for size in shapes[name]) for name in own
    }
    tokens = next((shapes[name][1] for name in own if not is_mask(name) and len(shapes[name]) > 1), 1)
    for each in inputs:
        if each.name in own and is_mask(each.name) and declared_sizes(each)[1:][-1:] == [None]:
            shapes[each.name] = (*shapes[each.name][:-1], f"sequence+{tokens if tokens != 'batch' else 1}")
    return shapes


def _shown(value: ValueInfoProto) -> str:
    pairs = zip(declared_sizes(value), _symbols(value), strict=True)
    return f"[{', '.join(str(size or symbol or '?') for size, symbol in pairs)}]"


def _unknown(value: ValueInfoProto, sizes: list[int | str | None], needs_name: bool) -> str:
    own = [size for size in sizes if size != "batch"]
    example = [3, 224, 224] if len(own) in (0, 3) else [size or 64 for size in own]
    return (
        f"the size of its input {value.name!r} is unknown{f' ({_shown(value)})' if sizes else ''}; export it "
        "at a fixed size, or give one without the batch in the grid, as in "
        f"{{file: model.onnx, input: {f'{{{value.name}: {example}}}' if needs_name else example}}}"
    )
