"""Reads an ONNX file with its external weights, and refuses one that cannot be benchmarked."""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath, PureWindowsPath

from google.protobuf.message import DecodeError, Message
from onnx import GraphProto, ModelProto, TensorProto

from .signature import graph_inputs

MAX_BYTES = 2**31 - 1  # This is the limit of a protobuf message, the form in which ONNX Runtime gets a model.

_LFS_POINTER = b"version https://git-lfs"
_QUANTISED = re.compile("[Qq]uantize|^QLinear|^QGemm|Integer|NBits")
_INTEGERS = (f"{sign}INT{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64))
_ALLOWED = frozenset(map(TensorProto.DataType.Value, ("FLOAT", "BOOL", "STRING", *_INTEGERS)))
_AS_FLOAT32 = "benchbook measures float32 only, so export the model in float32"


@dataclass(frozen=True)
class Opened:
    model: ModelProto  # with all its weights inside
    sha256: str
    external: tuple[str, ...]  # the files of weights beside it, in the order in which they are hashed


def open_model(path: Path) -> Opened:
    """Reads and hashes a model. A ValueError gives the cause of a failure, and the remedy."""
    content = _read(path, "the file", MAX_BYTES)
    model, digest, room = _parse(content), hashlib.sha256(content), MAX_BYTES - len(content)
    del content
    places: dict[str, list[TensorProto]] = {}
    for tensor in _tensors(model.graph):
        if tensor.data_location == TensorProto.EXTERNAL:
            places.setdefault(_location(tensor), []).append(tensor)
    for name in sorted(places):
        weights = _read(_weights_path(path, name), f"its weights file {name}", room)
        digest.update(weights)
        room -= len(weights)
        for tensor in places[name]:
            _load_weights(tensor, weights, name)
    return Opened(model, digest.hexdigest(), tuple(sorted(places)))


def check_float32(model: ModelProto) -> None:
    """Refuses a model with floats of another type, or with an input that is not an array of numbers."""
    graph = model.graph
    if not (inputs := graph_inputs(model)):
        raise ValueError("it has no input, so there is nothing to time; export it with its inputs")
    for each in inputs:
        kind = each.type.tensor_type.elem_type
        if kind in (TensorProto.UNDEFINED, TensorProto.STRING):
            raise ValueError(
                f"its input {each.name!r} is {_type_name(kind)}; benchbook makes only arrays of numbers, "
                "so export the model with such inputs"
            )
        if kind not in _ALLOWED:
            raise ValueError(f"its input {each.name!r} is {_type_name(kind)}; {_AS_FLOAT32}")
    for node in graph.node:
        if _QUANTISED.search(node.op_type):
            raise ValueError(f"it is quantised (it has {node.op_type}); {_AS_FLOAT32}")
        to = next((each.i for each in node.attribute if each.name == "to"), None)
        if node.op_type == "Cast" and to in (TensorProto.FLOAT16, TensorProto.BFLOAT16):
            raise ValueError(f"it computes in {_type_name(to)}; {_AS_FLOAT32}")
    for tensor in graph.initializer:
        if len(tensor.dims) > 1 and tensor.data_type not in _ALLOWED:
            raise ValueError(f"its weight {tensor.name!r} is {_type_name(tensor.data_type)}; {_AS_FLOAT32}")


def _read(path: Path, what: str, most: int) -> bytes:
    try:
        if path.stat().st_size > most:
            raise ValueError("the model is larger than the limit of 2 GiB")
        content = path.read_bytes()
    except OSError as error:
        raise ValueError(f"{what} cannot be read: {error.strerror}") from None
    if content.startswith(_LFS_POINTER):
        raise ValueError(f"{what} is a Git LFS pointer, not the data; fetch that with `git lfs pull`")
    return content


def _parse(content: bytes) -> ModelProto:
    if content.startswith(b"PK"):
        raise ValueError("it is a zip, such as a PyTorch checkpoint, not ONNX; use torch.onnx.export")
    again = "download or export it again"
    if not content:
        raise ValueError(f"the file is empty; {again}")
    try:
        model = ModelProto.FromString(content)
    except DecodeError:
        raise ValueError(f"it is truncated, damaged or not an ONNX model; {again}") from None
    if not _is_text(model):
        raise ValueError(f"it is damaged: a name in it is not text; {again}")
    if not (model.graph.output and model.opset_import):  # A file cut between two fields still parses.
        raise ValueError(f"it is truncated or not an ONNX model: it lacks a graph or an opset; {again}")
    return model


def _is_text(message: Message) -> bool:
    """Says whether every string in the message is UTF-8. Protobuf hands over any other as bytes."""
    for field, value in message.ListFields():
        if field.type in (field.TYPE_STRING, field.TYPE_MESSAGE):
            items = [value] if isinstance(value, str | bytes | Message) else value
            if not all(
                _is_text(each) if isinstance(each, Message) else isinstance(each, str) for each in items
            ):
                return False
    return True


def _tensors(graph: GraphProto) -> Iterator[TensorProto]:
    yield from graph.initializer
    for node in graph.node:
        for attribute in node.attribute:
            yield from (attribute.t, *attribute.tensors)
            for inner in (attribute.g, *attribute.graphs):
                if inner.node:
                    yield from _tensors(inner)


def _entries(tensor: TensorProto) -> dict[str, str]:
    return {entry.key: entry.value for entry in tensor.external_data}


def _location(tensor: TensorProto) -> str:
    return PurePosixPath(_entries(tensor).get("location", "")).as_posix()


def _weights_path(model: Path, name: str) -> Path:
    """Finds a weights file. A link must stay in the model's folder or its target's (as in Hugging Face's)."""
    path, written = model.parent / name, PureWindowsPath(name)
    folders = (model.parent.resolve(), model.resolve().parent)
    if written.anchor or ".." in written.parts or not any(map(path.resolve().is_relative_to, folders)):
        raise ValueError(
            f"its weights file {name} is outside the model's folder, so it is not read; "
            "export the model again with its weights beside it"
        )
    if not path.is_file():
        raise ValueError(f"its weights file {name} is missing; put it beside the model, in {model.parent}")
    return path


def _load_weights(tensor: TensorProto, weights: bytes, name: str) -> None:
    entries = _entries(tensor)
    if not all(entries.get(key, "0").isdecimal() for key in ("offset", "length")):
        raise ValueError(f"its weight {tensor.name!r} has a damaged place in {name}; export it again")
    start = int(entries.get("offset", 0))
    end = start + int(entries["length"]) if "length" in entries else max(start, len(weights))
    if end > len(weights):
        raise ValueError(
            f"its weights file {name} is truncated: it has {len(weights):,} bytes, and {tensor.name!r} "
            f"ends at {end:,}; copy or export it again"
        )
    tensor.raw_data, tensor.data_location = weights[start:end], TensorProto.DEFAULT
    del tensor.external_data[:]


def _type_name(kind: int) -> str:
    names = {number: name.lower() for name, number in TensorProto.DataType.items()}
    return (names | {0: "not a tensor", TensorProto.DOUBLE: "float64"}).get(kind, f"of type {kind}")
