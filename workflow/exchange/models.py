"""Finds a record's model file again, and carries it in a bundle. A record has only its hash and name.

In a store and in a bundle a model is models/<sha256>/<sha256>.onnx, with any external weights beside it.
"""

import hashlib
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from ...kernels.problems import ModelFile
from ..base.errors import InputError
from ..records.schema import Record
from ..records.store import Store
from ..workloads.onnx import require_onnx
from ..workloads.onnx.notes import note_path

_PACKED = re.compile(r"(?:^|/)(models/([0-9a-f]{64})/(?:.*/)?[^./][^/]*)$")


def model_of(record: Record) -> ModelFile | None:
    """Returns the record's model, if any. A malformed hash raises InputError, since it goes into paths."""
    model = record.cell.problem.model if record.cell.problem.op == "network" else None
    if model and not re.fullmatch("[0-9a-f]{64}", model.sha256):
        raise InputError(f"record {record.id} has a damaged hash of its model")
    return model


def locate(record: Record, store: Store, received: Collection[str] = ()) -> Path | None:
    """Finds the model file that a record needs, if any. `received` names files about to be stored."""
    if (model := model_of(record)) is None:
        return None
    _require_onnx(record)
    if _onnx_name(model.sha256) in received:
        return (store.results / _onnx_name(model.sha256)).absolute()
    return _find(record, model, store)[0]


def pack(record: Record, store: Store) -> dict[str, bytes]:
    """Returns the files of a record's model, under their names in a bundle."""
    if (model := model_of(record)) is None:
        return {}
    _require_onnx(record)
    path, external = _find(record, model, store)
    beside = {f"models/{model.sha256}/{name}": (path.parent / name).read_bytes() for name in external}
    return {_onnx_name(model.sha256): path.read_bytes()} | beside


def packed_name(entry: str) -> str | None:
    """Returns the path that a bundle's entry gets within a store, if it is part of a model."""
    return match[1] if (match := _PACKED.search(entry)) else None


def verify(files: Mapping[str, bytes]) -> None:
    """Raises ValueError unless each model among these files is whole."""
    for sha256 in {name.split("/")[1] for name in files}:
        own = sorted(
            name for name in files if name.startswith(f"models/{sha256}/") and name != _onnx_name(sha256)
        )
        digest = hashlib.sha256(files.get(_onnx_name(sha256), b""))
        for name in own:
            digest.update(files[name])
        if digest.hexdigest() != sha256:
            raise ValueError(f"models/{sha256} does not match its hash, so it was edited or damaged")


def _find(record: Record, model: ModelFile, store: Store) -> tuple[Path, tuple[str, ...]]:
    from ..workloads.onnx.file import open_model  # This imports onnx.

    others = []
    for path in _candidates(model, store):
        try:
            opened = open_model(path)
        except ValueError as error:
            others.append((path, f"; {path} will not do: {error}"))
            continue
        if opened.sha256 == model.sha256:
            return path.absolute(), opened.external
        others.append((path, f"; {path} has other content"))
    near = next((cause for path, cause in others if path.name == model.name), "")
    raise InputError(
        f"record {record.id} needs the model file {model.name} (SHA-256 {model.sha256}), which is not here"
        f"{near}. Put it in this folder or in models/, or import a bundle from `export --with-models`."
    )


def _candidates(model: ModelFile, store: Store) -> Iterator[Path]:
    """Yields the store's copy, the file that a grid last named, then nearby files, the same name first."""
    known = [store.results / _onnx_name(model.sha256)]
    with suppress(OSError):
        known.append(Path(note_path(model).read_bytes().decode(errors="surrogateescape")))
    yield from filter(Path.is_file, known)
    near = [
        path for pattern in ("*.onnx", "*/*.onnx", "models/*/*.onnx") for path in sorted(Path().glob(pattern))
    ]
    yield from filter(Path.is_file, sorted(near, key=lambda path: path.name != model.name))


def _require_onnx(record: Record) -> None:
    try:
        require_onnx(f"the model of record {record.id}")
    except ValueError as error:
        raise InputError(str(error)) from None


def _onnx_name(sha256: str) -> str:
    return f"models/{sha256}/{sha256}.onnx"
