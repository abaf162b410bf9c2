"""Finds the network that a grid names: a built-in one, a YAML file or an ONNX model."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from ...kernels.problems import Shape
from ..base.document import Count, Document, Label, Place, Section, Several
from . import catalogue
from .network_file import read_network
from .onnx import require_onnx
from .onnx.notes import remember
from .workload import Workload


class NetworkEntry(Section):
    file: str
    name: Label | None = None
    input: Any = None  # the sizes that a model leaves open: one input's, or each input's under its name


class _OneInput(Section):
    input: Several[Count]


class _NamedInputs(Section):
    input: dict[str, Several[Count]]


def find_network(
    document: Document, place: Place, entry: Any, passes: Collection[str] | None, sequence: int
) -> Workload:
    """Returns the network at batch 1, with those of `passes` that it has. An open length is `sequence`."""
    if isinstance(entry, Mapping):
        workload = _from_file(document, place, document.parse(NetworkEntry, entry, place), sequence)
    elif "/" in entry or Path(entry).suffix:
        workload = _from_file(document, place, NetworkEntry(file=entry), sequence)
    else:
        workload = document.attempt(place, partial(catalogue.network, entry))
    return replace(workload, passes=tuple(name for name in workload.passes if not passes or name in passes))


def _from_file(document: Document, place: Place, entry: NetworkEntry, sequence: int) -> Workload:
    path = document.path(entry.file)
    if path.suffix.lower() not in (".yaml", ".yml", ".json", ".onnx"):
        raise document.error(place, f"{entry.file!r} is not a .yaml file or an .onnx model")
    if not path.is_file():
        raise document.error(place, f"there is no file {path}")
    if path.suffix.lower() == ".onnx":
        document.attempt(place, partial(require_onnx, repr(entry.file)))
        from .onnx.reader import read_model

        workload = read_model(path, _sizes(document, place, entry.input), sequence)
        assert workload.problem.op == "network" and workload.problem.model
        remember(workload.problem.model, path)
    elif entry.input:
        raise document.error((*place, "input"), "only an .onnx model takes this; a .yaml file has its own")
    else:
        workload = read_network(path, sequence)
    return replace(workload, name=entry.name or workload.name)


def _sizes(document: Document, place: Place, given: Any) -> Shape | dict[str, Shape] | None:
    """Each form is parsed apart, so that an error speaks only of the form that the user wrote."""
    if isinstance(given, Mapping):
        named = document.parse(_NamedInputs, {"input": given}, place).input
        return {name: tuple(sizes) for name, sizes in named.items()}
    return None if given is None else tuple(document.parse(_OneInput, {"input": given}, place).input)
