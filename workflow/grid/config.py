"""Reads a grid: the axes, the sampling, and the files that it names."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field

from ..base.document import Count, Document, Label, Natural, Place, Section, Several, choice, read_document
from ..base.errors import InputError, unknown
from ..base.files import PACKAGE
from ..engines.catalogue import AUTOMATIC
from ..engines.lookup import EngineEntry, find_engine, settings_of
from ..engines.registry import EngineSource
from ..workloads import catalogue
from ..workloads.dtypes import NamedType
from ..workloads.entries import find_network
from ..workloads.sweeps import expand_operator
from ..workloads.workload import Workload
from .platform import PlatformFile, read_platform
from .workload_files import expand_file

MAX_CELLS = 100_000
DEFAULT_GRID = Path("config/config.yaml")
READY_GRIDS = {path.stem: path for path in sorted((PACKAGE / "config").glob("*.yaml"))}

T = TypeVar("T")
_NOT_EMPTY = Field(min_length=1)


def _has_fw(passes: list[str]) -> list[str]:
    if "fw" not in passes:
        raise ValueError("the networks' passes are [fw] or [fw, fwbw]")
    return passes


def _not_a_number(name: object) -> object:
    """Refuses a name that Snakemake has read as a number, because that drops its leading zeros."""
    if isinstance(name, int | float):
        raise ValueError(f"this was read as the number {name}, which may have lost digits; put it in quotes")
    return name


_HAS_FW = AfterValidator(_has_fw)


class GridFile(Section):
    networks: Several[Any] = Field(["alexnet", "overfeat", "vgga", "inception", "mlp"])
    operators: Several[Any] = Field([])
    workloads: Several[Any] = Field([])
    passes: Annotated[Several[Annotated[str, choice("pass", Literal["fw", "fwbw"])]], _HAS_FW] | None = None
    batch_sizes: Annotated[Several[Count], _NOT_EMPTY] = Field([1, 5])
    sequence_lengths: Annotated[Several[Count], _NOT_EMPTY] = Field([128])
    dtypes: Annotated[Several[NamedType], _NOT_EMPTY] = Field(["float32"])
    engines: Annotated[Several[Any], _NOT_EMPTY] = Field([AUTOMATIC, "numba-cpu"])
    platforms: Annotated[Several[str], _NOT_EMPTY] = Field(["local"])
    threads: Annotated[Several[Count], _NOT_EMPTY] | None = None
    repetitions: Annotated[Count, Field(le=10_000)] = 3
    num_batches: Annotated[Count, Field(le=100_000)] = 5
    timeout_s: Annotated[float, Field(gt=0, le=1e9)] = 900.0
    seed: Natural = 0
    user: Annotated[Label, BeforeValidator(_not_a_number)] | None = None
    cold_cache: bool = False


@dataclass(frozen=True)
class Grid:
    options: GridFile
    workloads: tuple[Workload, ...]  # A network is listed once for each batch size and sequence length.
    engines: dict[str, EngineSource]
    platforms: dict[str, PlatformFile]
    notices: tuple[str, ...]
    engine_names: tuple[str, ...] = ()  # These keep the alias `numba`, which `engines` has resolved.
    folder: Path = Path()  # Platform files are looked for in this folder and in its parent.

    def without_remote_platforms(self) -> "Grid":
        local = {name: each for name, each in self.platforms.items() if not each.is_remote}
        return replace(self, platforms=local)


def grid_path(given: Path | None) -> Path:
    """Resolves --configfile, a path or a ready grid's name. The default is this folder's grid, or ours."""
    if given is None:
        return DEFAULT_GRID if DEFAULT_GRID.exists() else READY_GRIDS["config"]
    if given.is_file() or str(given) != given.stem:
        return given
    if ready := catalogue.find(given.name, READY_GRIDS):
        return ready
    raise InputError(
        f"there is no file {given}, and it is an {unknown('ready grid', given.name, READY_GRIDS)}"
    )


def load_grid(files: Sequence[Path], overrides: Mapping[str, Any] | None = None) -> Grid:
    """Later files override earlier ones key by key, and `overrides` override them all."""
    return _Loader(files, overrides).grid()


def load_platforms(files: Sequence[Path], overrides: Mapping[str, Any]) -> dict[str, PlatformFile]:
    return _Loader(files, overrides).platforms()


def platform_files(grid_folder: Path) -> dict[str, Path]:
    folders = [PACKAGE, Path(), grid_folder.resolve().parent, grid_folder]  # The last one wins.
    return {path.stem: path for folder in folders for path in sorted(folder.glob("platforms/*.yaml"))}


class _Loader:
    def __init__(self, files: Sequence[Path], overrides: Mapping[str, Any] | None) -> None:
        documents = [*map(read_document, files)]
        documents.append(Document("--config" if files else "config", Path(), overrides or {}))
        self.sources = dict.fromkeys(GridFile.model_fields, documents[0])  # where each key was given
        given: dict[str, Any] = {}
        for document in documents:
            parsed = document.parse(GridFile, document.data, allow_blank=True)
            given |= {key: getattr(parsed, key) for key in parsed.model_fields_set}
            self.sources |= dict.fromkeys(parsed.model_fields_set, document)
        if "operators" in given or "workloads" in given:
            given.setdefault("networks", [])
        self.options = GridFile(**given)
        self.notices: list[str] = []
        self.engine_names: list[str] = []

    def platforms(self) -> dict[str, PlatformFile]:
        return self._by_name("platforms", self._platforms())

    def grid(self) -> Grid:
        options, first = self.options, self.sources["networks"]
        engines = self._by_name("engines", self._engines())
        platforms = self.platforms()
        if not any(each.has_our_gpu for each in platforms.values()):
            self.notices.clear()  # They say what `numba` means with this process's GPU.
        per_workload = (
            len(engines) * len(platforms) * len(set(options.threads or [1])) * len(set(options.dtypes))
        )
        most = MAX_CELLS // per_workload
        workloads = list(islice(self._workloads(), most + 1))
        if len(workloads) > most:
            raise first.error((), f"the grid has more than the limit of {MAX_CELLS} cells; split it up")
        if not workloads:
            raise first.error((), "the grid names no network, operator or workload file")
        notices, names = (tuple(dict.fromkeys(each)) for each in (self.notices, self.engine_names))
        folder = self.sources["platforms"].folder
        return Grid(options, tuple(workloads), engines, platforms, notices, names, folder)

    def _entries(self, key: str) -> Iterator[tuple[Document, Place, Any]]:
        document = self.sources[key]
        for index, entry in enumerate(getattr(self.options, key)):
            if not isinstance(entry, str | Mapping):
                raise document.error((key, index), f"expected a name, or keys and values, not {entry!r}")
            yield document, (key, index), entry

    def _by_name(self, key: str, found: Iterator[tuple[Place, str, T]]) -> dict[str, T]:
        named: dict[str, T] = {}
        for place, name, value in found:
            if named.setdefault(name, value) != value:
                raise self.sources[key].error(place, f"two different {key} are both named {name!r}")
        return named

    def _workloads(self) -> Iterator[Workload]:
        for network in self._by_name("networks", self._networks()).values():
            for batch in dict.fromkeys(self.options.batch_sizes):
                yield from network.at_batch(batch).at_sequences(self.options.sequence_lengths)
        problems: dict[str, object] = {}
        for document, place, entry in self._entries("operators"):
            if isinstance(entry, str):
                workloads = iter(document.attempt(place, partial(catalogue.suite, entry)))
            else:
                workloads = expand_operator(document, place, entry)
            for workload in workloads:
                if problems.setdefault(workload.name, workload.problem) != workload.problem:
                    raise document.error(place, f"two different operators are both named {workload.name!r}")
                yield workload
        for document, place, entry in self._entries("workloads"):
            for workload in expand_file(document, place, entry):
                if problems.setdefault(workload.name, workload.problem) != workload.problem:
                    cause = f"two different workloads are both named {workload.name!r}; give one a `name`"
                    raise document.error(place, cause)
                yield workload

    def _networks(self) -> Iterator[tuple[Place, str, Workload]]:
        for document, place, entry in self._entries("networks"):
            network = find_network(
                document, place, entry, self.options.passes, self.options.sequence_lengths[0]
            )
            yield place, network.name, network

    def _platforms(self) -> Iterator[tuple[Place, str, PlatformFile]]:
        for document, place, entry in self._entries("platforms"):
            known = platform_files(document.folder)
            path = _yaml_file(document, place, entry) if _is_path(entry) else known.get(entry)
            if not (path := path or catalogue.find(entry, known)):
                raise document.error(place, unknown("platform", entry, known) + " (files in platforms/)")
            yield place, path.stem, read_platform(path)

    def _engines(self) -> Iterator[tuple[Place, str, EngineSource]]:
        for document, place, entry in self._entries("engines"):
            keys = {"name": entry} if isinstance(entry, str) else entry
            parsed = document.parse(EngineEntry, keys, place, allow_blank=True)
            source = document.attempt(place, partial(find_engine, document, parsed, self.notices.append))
            is_alias = (parsed.name or "").lower() == AUTOMATIC
            for each in document.attempt((*place, "params"), partial(settings_of, source, parsed)):
                self.engine_names.append(AUTOMATIC if is_alias else each.engine.name)
                yield place, each.engine.name, each


def _is_path(entry: str) -> bool:
    return "/" in entry or bool(Path(entry).suffix)


def _yaml_file(document: Document, place: Place, entry: str) -> Path:
    path = document.path(entry)
    if path.suffix.lower() not in (".yaml", ".yml", ".json"):
        raise document.error(place, f"{entry!r} is not a .yaml file")
    if not path.is_file():
        raise document.error(place, f"there is no file {path}")
    return path
