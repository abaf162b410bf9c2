"""What Snakemake's --configfile and --config say about a run."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..base.document import Document, Section
from ..base.errors import InputError
from ..records.annotations import TagName, Text
from .config import grid_path

_MISREAD_BY_A_SHELL = re.compile(r"['$`]")


class RunOptions(Section):
    """The keys of --config that steer a run, rather than override its grid."""

    grid: Path | None = None
    again: bool = False
    retry_failed: bool = False
    reprobe: bool = False
    report_to: Path | None = None
    tag: TagName | None = None
    note: Text | None = None


def split_config(
    files: Sequence[Path] | None, config: Mapping[str, Any]
) -> tuple[RunOptions, Sequence[Path], dict[str, Any]]:
    """Returns the run's options, the grid's files and its overrides. `files=None` means no default grid."""
    steering = {key: value for key, value in config.items() if key in RunOptions.model_fields}
    options = Document("--config", Path(), steering).parse(RunOptions, steering, allow_blank=True)
    if options.note and not options.tag:
        raise InputError("a note is kept with a tag, so give a tag too")
    needs_first = options.grid or not (files or files is None)
    overrides = {key: value for key, value in config.items() if key not in steering}
    return options, [*([grid_path(options.grid)] if needs_first else []), *(files or [])], overrides


def as_typed(config: Mapping[str, Any], entries: Iterable[str]) -> dict[str, Any]:
    """Undoes Snakemake's reading of KEY=VALUE `entries` as numbers, which makes 7 of the name 007."""
    texts = {key: text.strip("'\"") for key, _, text in (entry.partition("=") for entry in entries)}
    return {
        key: texts.get(key, value) if isinstance(value, int | float) else value
        for key, value in config.items()
    }


def is_portable(entry: str) -> bool:
    """Says whether a --config entry survives a cluster's shell, to which Snakemake gives Python's quoting."""
    return not _MISREAD_BY_A_SHELL.search(entry)


def portable_entry(key: str, value: object) -> str:
    """Spells KEY=VALUE with the value as a YAML document, which Snakemake reads back unchanged."""
    if value is None:
        return f"{key}="
    text = json.dumps(value, ensure_ascii=False)
    return f"{key}=--- {_MISREAD_BY_A_SHELL.sub(_escaped, text)} #"


def _escaped(match: re.Match[str]) -> str:
    return f"\\u{ord(match[0]):04x}"
