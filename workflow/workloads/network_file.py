"""The YAML form of a network: layers in running order, and blocks that stand for several."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from ...kernels.problems import DATA, Layer, ModelInput, Network
from ..base.document import Count, Document, Label, Natural, Place, Section, Several, listed, read_document
from ..base.errors import unknown
from .layers import SHAPES, Graph, LayerEntry
from .workload import DEFAULT_SEQUENCE, Workload, passes_of

MAX_LAYERS = 10_000
SEQUENCE = "sequence"  # In a shape, this word stands for each of a grid's `sequence_lengths`.
RESERVED_NAMES = ("labels", "step_size", "loss", "logits", "flags")  # Engines give these a meaning.
_PLACEHOLDER = re.compile(r"<([\w-]+)>")


class NetworkFile(Section):
    name: Label | None = None
    input: Several[Count] | None = None
    tokens: Annotated[Several[Label], Field(min_length=1)] | None = None
    inference: bool = False
    blocks: dict[str, Annotated[list[dict[str, Any]], Field(min_length=1)]] = Field(default_factory=dict)
    layers: Annotated[list[dict[str, Any]], Field(min_length=1)]


class BlockUse(Section):
    """The keys of a block's use that are not its own arguments."""

    block: str
    repeat: Annotated[Several[Natural], Field(min_length=1, max_length=2)] = Field(default=[1])


def read_network(path: Path, sequence: int = DEFAULT_SEQUENCE) -> Workload:
    """Reads the network in a file, at batch 1. Its layers need not fit any other sequence length."""
    at_sequence = cache(partial(_network, document := read_document(path)))
    network = at_sequence(sequence)
    name = _parsed(document, sequence).name or path.stem
    return Workload(name, network, passes_of(network), at_sequence=at_sequence)


def token_inputs(names: Sequence[str], layers: Sequence[Layer]) -> tuple[ModelInput, ...]:
    """An input that an embedding reads holds tokens, and any other is a padding mask."""
    found = []
    for name in names:
        readers = [layer for layer in layers if name in layer.inputs]
        tables = [layer.rows for layer in readers if layer.op == "embedding"]
        masked = [each for each in readers if each.op == "attention" and name not in each.inputs[:3]]
        if not readers or len(readers) not in (len(tables), len(masked)):
            raise ValueError(f"{name!r} must be read either by embeddings, or by attentions as their mask")
        described = partial(ModelInput, name, ("batch", SEQUENCE), "int64")
        found.append(described("indices", min(tables)) if tables else described("mask"))
    return tuple(found)


def _parsed(document: Document, sequence: int) -> NetworkFile:
    return document.parse(NetworkFile, _sized(document.data, "input", sequence))


def _sized(fields: Any, key: str, sequence: int) -> Any:
    """Returns the fields, with the sequence's length in place of its name in the shape under `key`."""
    if not _is_open(fields, key):
        return fields
    return fields | {key: [sequence if each == SEQUENCE else each for each in listed(fields[key])]}


def _is_open(fields: Any, key: str) -> bool:
    return isinstance(fields, dict) and SEQUENCE in listed(fields.get(key))


def _network(document: Document, sequence: int) -> Network:
    file = _parsed(document, sequence)
    graph = _empty_graph(document, file, sequence)
    is_open = bool(file.tokens) or _is_open(document.data, "input")
    places: dict[str, Place] = {}
    for place, fields in _entries(document, file, graph):
        if len(graph.layers) == MAX_LAYERS:
            raise document.error(place, f"more than the limit of {MAX_LAYERS} layers")
        if not is_open and (_is_open(fields, "shape") or _is_open(fields, "view")):
            raise document.error(place, f"the network's input has no {SEQUENCE}, so no shape can have it")
        entry = document.parse(LayerEntry, _sized(_sized(fields, "shape", sequence), "view", sequence), place)
        try:
            graph.add(entry)
        except ValueError as error:
            raise document.error(place, f"{error}" + f" (at sequence {sequence})" * is_open) from None
        if entry.op == "embedding" and graph.layers[-1].inputs[0] not in (file.tokens or ()):
            raise document.error(place, "an embedding reads one of the inputs that `tokens` names")
        places[graph.last] = place
    for name in graph.unused():
        raise document.error(places[name], f"no later layer uses the output of {name!r}")
    last = graph.layers[-1]
    if not graph.ends_in_classes():
        raise document.error(
            places[last.name],
            f"the last layer must give one value per class, but {last.name!r} gives {list(last.out_shape)}; "
            "end with an fc layer or a pool over the whole map",
        )
    return Network(
        1,
        tuple(file.input or ()),
        tuple(graph.layers),
        inference=file.inference,
        sequence=sequence if is_open else None,
        tokens=document.attempt(("tokens",), partial(token_inputs, file.tokens or (), graph.layers)),
    )


def _empty_graph(document: Document, file: NetworkFile, sequence: int) -> Graph:
    if (file.input is None) == (file.tokens is None):
        raise document.error((), "a network needs either `input` with a shape, or `tokens` with names")
    if file.input is not None and not 1 <= len(file.input) <= 3:
        raise document.error(("input",), f"must be {SHAPES}")
    if not file.inference and (file.tokens or len(file.input or ()) == 2):
        cause = "a sequence has no backward pass; give the network `inference: true`"
        raise document.error(("tokens" if file.tokens else "input",), cause)
    names = file.tokens or []
    for name in names:
        if name in RESERVED_NAMES or names.count(name) > 1 or not re.fullmatch(r"\w+", name):
            raise document.error(("tokens",), f"{name!r} is taken, or is not made of letters, digits and '_'")
    return Graph(dict.fromkeys(names, (sequence,)) or {DATA: tuple(file.input or ())}, file.inference)


def _entries(document: Document, file: NetworkFile, graph: Graph) -> Iterator[tuple[Place, Any]]:
    """Yields the fields of each layer, with blocks expanded. `graph` holds the layers yielded so far."""
    for index, entry in enumerate(file.layers):
        place = ("layers", index)
        if "block" not in entry:
            yield place, entry
            continue
        use = document.parse(
            BlockUse, {key: entry[key] for key in BlockUse.model_fields if key in entry}, place
        )
        if use.block not in file.blocks:
            raise document.error(place, unknown("block", use.block, file.blocks))
        body = file.blocks[use.block]
        arguments = {key: value for key, value in entry.items() if key not in BlockUse.model_fields}
        wanted = set(_PLACEHOLDER.findall(repr(body)))
        for key in arguments.keys() - wanted:
            raise document.error(place, unknown(f"argument of block {use.block}:", key, sorted(wanted)))
        first, last = [1, *use.repeat][-2:]
        if first > last:
            raise document.error((*place, "repeat"), "must be a count of at least 1, or [first, last]")
        for i in range(first, last + 1):
            values = {"input": graph.last, "i": i, "i-1": i - 1} | arguments
            for key in wanted - values.keys():
                raise document.error(place, f"block {use.block} needs a value for {key!r}")
            for position, fields in enumerate(body):
                yield ("blocks", use.block, position), _fill(fields, values)


def _fill(template: Any, values: Mapping[str, Any]) -> Any:
    if isinstance(template, dict):
        return {key: _fill(value, values) for key, value in template.items()}
    if isinstance(template, list):
        return [item for value in template for item in listed(_fill(value, values))]
    if not isinstance(template, str):
        return template
    if whole := _PLACEHOLDER.fullmatch(template):
        return values[whole[1]]
    return _PLACEHOLDER.sub(lambda match: str(values[match[1]]), template)
