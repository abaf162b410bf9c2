"""Reads the cells of one row: what was measured, how long it took, and the optional cells."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from .....kernels.problems import Pass, Problem
from ....base.document import Document
from ....base.errors import InputError
from ....records.schema import Device, Unrecognised
from ....workloads.definitions import definition_of
from ....workloads.sweeps import expand_operator
from ..reading import Result, Throughput, Times
from ..text import NUMBER, label, last_place, seconds
from .dates import Dated, Undated
from .headers import KEYS, SHAPE, TIMES
from .remarks import Remark, quoted
from .rows import Row
from .spreadsheet import Numbers, is_placeholder, narrow

_LONGEST_VALUE = 200
_FLOAT32 = "the workloads are float32, since no column dtype says otherwise"
_SIZES = "a shape such as 16,384 lists sizes, and is not one size with grouped digits"
_GPU = "the device GPU is a CUDA device"

Value = TypeVar("Value")


def split_unit(cell: str) -> tuple[str, str]:
    """Splits a time into its number and the unit that the cell may have: `58 µs` into 58 and µs."""
    match = re.fullmatch(r"(.{0,60}\d\.?) ?([^\d\s]{0,20}(?i:s|sec|second))", narrow(cell))
    return (match[1], match[2]) if match else (cell, "")


@dataclass
class RowReader:
    """Reads one row. Afterwards, `remarks` says what was left out, and `bad` has the unreadable columns."""

    row: Row
    separator: str
    numbers: Numbers
    dates: Mapping[str, Dated | Undated]
    remarks: list[Remark] = field(default_factory=list)
    bad: list[str] = field(default_factory=list)
    _assumptions: list[str] = field(default_factory=list)

    def result(self, place: str) -> Result:
        """Raises ValueError if the workload or the time cannot be read."""
        name, problem = self._workload()
        number, unit = self._time()
        time = seconds(number, unit)
        dated, dtype = self._optional("date", self._date), self._dtype()
        gflops = self._optional("gflops", self._gflops)
        device = self._optional("device", self._device)
        other = None if dtype == "float32" else f"{definition_of(problem).label()}-{dtype}"
        return Result(
            place,
            Unrecognised(name=other) if other else problem,
            {name: Times((time,))},
            workload=self._label("name"),
            engine=self._label("engine"),
            device=device,
            threads=self._optional("threads", self._threads),
            platform=self._label("platform"),
            date=dated.date if dated else None,
            commit=self._label("commit"),
            dtype=dtype,
            throughput=Throughput(gflops, last_place(number) * seconds(1, unit)) if gflops else None,
            assumptions=(
                *(dated.assumptions if dated else ()),
                *self._assumptions,
                *self.numbers.assumptions,
            ),
        )

    def _workload(self) -> tuple[Pass, Problem]:
        """Reads the shape's columns as the keys of a grid's operator."""
        entry: dict[str, object] = {"passes": self._needed("pass") or "fw"}
        for key, cell in self.row.named.items():
            # A placeholder is harmless only in a column that this operator lacks. In any other, the default
            # could be another workload than the one that ran.
            if key in SHAPE and (key in KEYS.get(self.row.op, SHAPE) or not is_placeholder(cell)):
                read = self._shape if key == "shape" else self._size
                entry[key] = read(self._needed(key))
        try:
            (workload,) = expand_operator(Document("", Path(), {}), (), entry)
        except InputError as error:
            raise ValueError(str(error).removeprefix(": ")) from None
        return workload.passes[0], workload.problem

    def _shape(self, cell: str) -> list[str]:
        text = cell.strip("[](), ")
        if re.search("[xX×*]", text):
            return [self._size(size.strip()) for size in re.split("[xX×*]+", text)]
        sizes = re.split("[,; ]+", text)
        if any(re.fullmatch(r"0\d\d", size) for size in sizes[1:]):
            raise ValueError(f"shape: {quoted(cell)} seems to have grouped digits; write it like 8x1024")
        if re.fullmatch(r"\d{1,3}(?:[, ]\d{3})+", cell):
            self._assumptions.append(_SIZES)
        return list(map(self._size, sizes))

    def _size(self, cell: str) -> str:
        return self.numbers.size(cell, self.separator)

    def _time(self) -> tuple[str, str]:
        """Returns the number and the unit of the time. Of several, that in the largest unit counts."""
        if not (filled := [each for each in TIMES if each in self.row.named]):
            raise ValueError("it has no time")
        column, *others = [each for each in filled if not is_placeholder(self.row.named[each])] or filled
        for other in others:
            self._remark(
                other, "second", f"is a second time, and is passed over; the time is that of {column}"
            )
        number, unit = split_unit(self._needed(column))
        return self.numbers.plain(number), unit or TIMES[column]

    def _dtype(self) -> str:
        cell = self._needed("dtype")
        word = re.sub(r"^(?:torch|j?np|numpy|tf)\.", "", (label(cell) or "").lower())
        if not (dtype := re.sub(r"^(?:fp?|float)(?=\d)", "float", word)):
            self._assumptions.append(_FLOAT32)
        if is_placeholder(cell):
            cause = "is no number type, so the workload is not recognised; write float32 if it was that"
            self._remark("dtype", "placeholder", cause)
        return "float32" if dtype in ("", "float", "single") else dtype

    def _needed(self, column: str) -> str:
        """Returns a cell that the result depends on, or an empty text."""
        if len(cell := self.row.named.get(column, "")) > _LONGEST_VALUE:
            raise ValueError(f"{column}: {quoted(cell)} is too long for a value")
        return narrow(cell)

    def _label(self, column: str) -> str | None:
        if not (cell := self._optional(column, str)):
            return None
        if len(cell) > _LONGEST_VALUE:
            self._remark(column, "long", f"is cut to {_LONGEST_VALUE} characters")
        return label(cell)

    def _optional(self, column: str, read: Callable[[str], Value | None]) -> Value | None:
        """Reads a cell that the row can do without. The cause that `read` raises follows the cell's value."""
        if not (cell := self.row.named.get(column)):
            return None
        if is_placeholder(cell):
            self._leave_out(column, "placeholder", "stands for no value")
            return None
        try:
            return read(cell)
        except ValueError as error:
            self.bad.append(column)
            self._leave_out(column, "bad", str(error))
            return None

    def _date(self, cell: str) -> Dated | None:
        if isinstance(found := self.dates[cell], Dated):
            return found
        if not found.is_date:
            raise ValueError(found.cause)
        self._leave_out("date", "order", found.cause)
        return None

    def _device(self, cell: str) -> Device:
        """Reads cpu, cuda or gpu, also with an index, as in PyTorch's cuda:0 and TensorFlow's /GPU:0."""
        if not (
            match := re.fullmatch(r"(?:/(?:device:)?)?(cpu|cuda|gpu)[: ]?\d{0,3}\.?", narrow(cell).lower())
        ):
            raise ValueError("is neither cpu nor cuda")
        if match[1] == "gpu":
            self._assumptions.append(_GPU)
        return "cpu" if match[1] == "cpu" else "cuda"

    def _threads(self, cell: str) -> int:
        if not re.fullmatch(r"[1-9]\d{0,8}(?:\.0{0,30})?", number := self._number(cell)):
            raise ValueError("is not a whole number from 1 up")
        return int(float(number))

    def _gflops(self, cell: str) -> str:
        if not re.fullmatch(NUMBER, number := self._number(cell)):
            raise ValueError("is not a number")
        return number

    def _number(self, cell: str) -> str:
        try:
            return self.numbers.plain(cell[:_LONGEST_VALUE])
        except ValueError:
            raise ValueError("could have a decimal mark or grouped digits") from None

    def _leave_out(self, column: str, kind: str, cause: str) -> None:
        self._remark(column, kind, f"{cause}. The row is imported without it")

    def _remark(self, column: str, kind: str, text: str) -> None:
        text = f"{column} {quoted(self.row.named[column])} {text}"
        self.remarks.append(Remark(self.row.line, f"{column} {kind}", text))
