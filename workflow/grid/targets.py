"""Narrows the grid to a cell target, results/cells/{platform}/{workload}/batch-{batch}/{engine}.csv."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from urllib.parse import unquote

from ..base.document import Document
from ..base.errors import unknown
from ..engines.catalogue import AUTOMATIC, BUILT_IN
from ..engines.lookup import EngineEntry, find_engine
from ..engines.registry import EngineSource
from ..engines.user_code import installed_engines
from ..workloads import catalogue
from ..workloads.entries import find_network
from ..workloads.workload import Workload
from .config import Grid, platform_files
from .names import encoded
from .platform import PlatformFile, read_platform


def cell_path(platform: str, workload: str, batch: str | None, engine: str) -> str:
    return "/".join(["cells", platform, workload, *([f"batch-{batch}"] if batch else []), f"{engine}.csv"])


def narrowed(grid: Grid, platform: str, workload: str, batch: str | None, engine: str) -> Grid:
    """Returns the grid with only the cells that a path names. A built-in name need not be in the grid."""
    target = Document(f"the target {cell_path(platform, workload, batch, engine)}", Path(), {})
    platforms = target.attempt((), partial(_platforms, grid, platform))
    workloads = target.attempt((), partial(_workloads, grid, target, workload, batch))
    notices: list[str] = []
    families = [each.engine.family for each in grid.engines.values()]
    name = _decoded(engine, [*grid.engines, *grid.engine_names, *families])
    # An engine with params is named with one setting, or without any for all of them.
    engines = {key: each for key, each in grid.engines.items() if name in (key, each.engine.family)}
    if not engines:
        source = target.attempt((), partial(_engine, grid, target, name, notices))
        engines = {source.engine.name: source}
    return replace(
        grid,
        workloads=workloads,
        engines=engines,
        engine_names=(AUTOMATIC,) if name.lower() == AUTOMATIC else tuple(engines),
        platforms=platforms,
        notices=tuple(notices) if all(each.has_our_gpu for each in platforms.values()) else (),
    )


def _decoded(text: str, names: Iterable[str]) -> str:
    return next((name for name in names if text in (name, encoded(name))), unquote(text))


def _platforms(grid: Grid, text: str) -> dict[str, PlatformFile]:
    files = platform_files(grid.folder)
    name = _decoded(text, [*grid.platforms, *files])
    if name in grid.platforms:
        return {name: grid.platforms[name]}
    if not (path := files.get(name) or catalogue.find(name, files)):
        raise ValueError(unknown("platform", name, [*grid.platforms, *files]))
    return {path.stem: read_platform(path)}


def _workloads(grid: Grid, target: Document, text: str, batch: str | None) -> tuple[Workload, ...]:
    """Finds the workloads of that name. An operator may be in the grid several times, with other passes."""
    name = _decoded(text, (each.name for each in grid.workloads))
    found = [each for each in grid.workloads if each.name == name]
    if not found and catalogue.find(name, catalogue.NETWORKS):
        found = [find_network(target, (), name, grid.options.passes, grid.options.sequence_lengths[0])]
    if not found:
        suites = [each for suite in catalogue.SUITES for each in catalogue.suite(suite)]
        if not (found := [each for each in suites if each.name == name][:1]):
            known = [*(each.name for each in (*grid.workloads, *suites)), *catalogue.NETWORKS]
            raise ValueError(unknown("workload", name, known) + " (it must be in the grid, or built in)")
    networks = [each for each in found if each.problem.op == "network"]
    if batch is None and len(networks) == len(found):
        raise ValueError(f"{name} is a network, so its path needs a batch size, as in {text}/batch-1/")
    if batch is None:
        return tuple(each for each in found if each not in networks)
    if not networks:
        raise ValueError(f"{name} is an operator with a shape of its own, so leave out batch-{batch}/")
    if not (batch.isascii() and batch.isdecimal() and 0 < int(batch[:17]) < 2**53):
        raise ValueError(f"the batch size must be a whole number from 1 up, not {batch!r}")
    return tuple(networks[0].at_batch(int(batch)).at_sequences(grid.options.sequence_lengths))


def _engine(grid: Grid, target: Document, name: str, notices: list[str]) -> EngineSource:
    """Finds a built-in or installed engine. A path never names a file of code: only the grid may do that."""
    known = [*grid.engines, AUTOMATIC, *BUILT_IN, *installed_engines()]
    if name not in known and name.lower().replace("_", "-") not in (AUTOMATIC, *BUILT_IN):
        raise ValueError(unknown("engine", name, known))
    return find_engine(target, EngineEntry(name=name), notices.append)
