"""The known formats, and which of them a file holds."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import tee
from pathlib import Path

from ...records.schema import UNKNOWN_ENGINE
from . import conv_driver, darknet, deepcl
from .ck import folder as ck_folder
from .ck import table as ck_table
from .gbench import reader as gbench
from .julia import reader as benchmarktools
from .reading import Found, Hints
from .tables import reader as plain_csv
from .text import Text


@dataclass(frozen=True)
class Source:
    name: str  # the record's `source`
    title: str
    engine: str = UNKNOWN_ENGINE  # unless the file or a flag names one


@dataclass(frozen=True)
class Format:
    source: Source
    is_in: Callable[[Text], bool]
    tally: Callable[[Iterable[str]], Iterator[int]]  # after each block of text, the results so far
    read: Callable[[Text, Hints], Iterator[Found]]


def _marked(pattern: str) -> Callable[[Text], bool]:
    return lambda text: bool(re.search(pattern, text.whole))


CK_FOLDER = Source("ck", "Collective Knowledge experiment folders")
FORMATS = [
    Format(
        Source("ck", "Collective Knowledge's table"), _marked(ck_table.MARK), ck_table.tally, ck_table.read
    ),
    Format(Source("deepcl", "DeepCL results", "deepcl"), _marked(deepcl.MARK), deepcl.tally, deepcl.read),
    Format(
        Source("benchmarktools", "BenchmarkTools output", "julia"),
        _marked(benchmarktools.MARK),
        benchmarktools.tally,
        benchmarktools.read,
    ),
    Format(
        Source("conv-driver", "the convolution driver's log", "conv-driver"),
        _marked(conv_driver.MARK),
        conv_driver.tally,
        conv_driver.read,
    ),
    Format(
        Source("darknet", "darknet's GEMM lines", "darknet"),
        _marked(darknet.MARK),
        darknet.tally,
        darknet.read,
    ),
    Format(Source("gbench", "Google Benchmark JSON"), _marked(gbench.MARK), gbench.tally, gbench.read),
    Format(
        Source("csv", "CSV with platform, op, the shape and time_s, time_ms or time_us"),
        plain_csv.is_in,
        plain_csv.tally,
        plain_csv.read,
    ),
]


def tallies(blocks: Iterable[str]) -> Iterator[int]:
    """Yields, after each block of a text, how many results it surely holds so far in all formats."""
    copies = tee(blocks, len(FORMATS))
    return map(sum, zip(*(each.tally(copy) for each, copy in zip(FORMATS, copies, strict=True)), strict=True))


def points(folder: Path) -> Iterator[Path]:
    return folder.rglob(ck_folder.POINTS)


def read_folder(path: Path, hints: Hints) -> Iterator[tuple[Source, Found]]:
    if not any(points(path)):
        raise ValueError(
            f"it is a folder, but no Collective Knowledge experiment: it has no {ck_folder.POINTS}"
        )
    return ((CK_FOLDER, found) for found in ck_folder.read(path, hints))


def read_text(text: Text, hints: Hints) -> Iterator[tuple[Source, Found]]:
    """Reads every format that the text holds, which may be several. Raises ValueError if it holds none."""
    if not (formats := [each for each in FORMATS if each.is_in(text)]):
        if re.search('"##(?:characteristics|choices)#', text.whole):
            raise ValueError("it is part of a Collective Knowledge experiment; import its folder")
        titles = ["benchbook's bundles and records", CK_FOLDER.title]
        titles += [each.source.title for each in FORMATS]
        cause = "its format is unknown" if text.whole.strip() else "it is empty"
        raise ValueError(f"{cause}. The known formats are:" + "".join(f"\n  {each}" for each in titles))
    return ((each.source, found) for each in formats for found in each.read(text, hints))
