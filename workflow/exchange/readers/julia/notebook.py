"""Feeds a Jupyter notebook to a log. The file has each cell's outputs before its code."""

import re

from pydantic import BaseModel, Field

from .log import Log

_COLOUR = re.compile(r"\x1b\[[0-9;]{0,40}m")

Lines = str | list[str]


class _Data(BaseModel):
    text: Lines = Field("", alias="text/plain")


class _Output(BaseModel):
    output_type: str
    text: Lines = ""
    data: _Data = _Data.model_validate({})


class _Cell(BaseModel):
    cell_type: str
    execution_count: int | None = None
    source: Lines = ""
    outputs: list[_Output] = []


class _Notebook(BaseModel):
    cells: list[_Cell]


def is_notebook(whole: str) -> bool:
    return whole.lstrip().startswith("{") and '"cell_type":' in whole


def feed(log: Log, whole: str) -> None:
    """Raises ValueError if the notebook is damaged."""
    for number, cell in enumerate(_Notebook.model_validate_json(whole).cells, 1):
        place = f"cell {number}"
        if cell.execution_count or cell.outputs:
            log.start_cell(cell.execution_count)
            _feed_code(log, place, cell)
        else:
            _feed_text(log, place, cell)


def _feed_text(log: Log, place: str, cell: _Cell) -> None:
    """Takes a cell that has not run as a comment, for it may quote results."""
    log.end_input()
    for line in _lines(cell.source):
        log.take(place, f"# {line}")
    log.end_input()


def _feed_code(log: Log, place: str, cell: _Cell) -> None:
    for line in _lines(cell.source):
        log.take(place, line)
    printed: list[str] = []
    for output in cell.outputs:
        # A stream may be split anywhere, even inside a line.
        printed += [*output.text] if output.output_type == "stream" else ["\n", *output.data.text, "\n"]
    for line in _lines(printed):
        log.take_output(place, line)
    if any(output.output_type == "error" for output in cell.outputs):
        log.fail()


def _lines(text: Lines) -> list[str]:
    return _COLOUR.sub("", "".join(text)).splitlines()
