"""The YAML form of a network: layers in running order, and blocks that stand for several."""

import re
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from ...kernels.problems import Network
from ..base.document import Count, Document, Label, Natural, Place, Section, Several, listed, read_document
from ..base.errors import unknown
from .layers import Graph, LayerEntry
from .workload import Workload, passes_of

MAX_LAYERS = 10_000
_PLACEHOLDER = re.compile(r"<([\w-]+)>")


class NetworkFile(Section):
    name: Label | None = None
    input: Several[Count]
    inference: bool = False
    blocks: dict[str, Annotated[list[dict[str, Any]], Field(min_length=1)]] = Field(default_factory=dict)
    layers: Annotated[list[dict[str, Any]], Field(min_length=1)]


class BlockUse(Section):
    """The keys of a block's use that are not its own arguments."""

    block: str
    repeat: Annotated[Several[Natural], Field(min_length=1, max_length=2)] = Field(default=[1])


def read_network(path: Path) -> Workload:
    """Reads the network in a file, at batch 1."""
    document = read_document(path)
    file = document.parse(NetworkFile, document.data)
    if len(file.input) not in (1, 3):
        raise document.error(("input",), "must be [channels, height, width] or [features]")
    graph = Graph(tuple(file.input), file.inference)
    places: dict[str, Place] = {}
    for place, fields in _entries(document, file, graph):
        if len(graph.layers) == MAX_LAYERS:
            raise document.error(place, f"more than the limit of {MAX_LAYERS} layers")
        document.attempt(place, partial(graph.add, document.parse(LayerEntry, fields, place)))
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
    network = Network(1, tuple(file.input), tuple(graph.layers), inference=file.inference)
    return Workload(file.name or path.stem, network, passes_of(network))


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
