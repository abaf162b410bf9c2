"""Checks the sizes that Julia prints against those that the session has worked out."""

import re

from .arrays import Array, shape_in
from .calls import shown_name
from .code import NAME
from .session import Session
from .workloads import Call, reduction_in

SHAPE = re.compile(r"\(((?:\d{1,12}, ?){0,15}\d{1,12}),?\)")

_LONGEST = 1000
_HEADING = re.compile(r"(\d{1,12}(?:[x×]\d{1,12}){0,15})(?:-element)? [\w.]{1,40}\{(Float\d\d)\b")
_SIZE = re.compile(rf"size\(({NAME})\)")


def contradicts(line: str, session: Session, code: str, call: Call | None) -> bool:
    """Says whether the line, as the value of the code, shows that an array is not what it seemed to be."""
    if len(code) > _LONGEST:
        return False
    code = code.removeprefix("@show ")
    line = line.removeprefix(f"{code} = ")
    if (printed := SHAPE.fullmatch(line)) and (asked := _SIZE.fullmatch(code)):
        array = session.value(asked[1])
        return isinstance(array, Array) and array.shape != shape_in(printed[1])
    if not (printed := _HEADING.match(line)):
        return False
    array = session.value(name) if (name := shown_name(code)) else None
    if reduction := call.reduction if call else reduction_in(session, code):
        kept = [1 if axis == reduction.axis else size for axis, size in enumerate(reduction.shape)]
        array = Array(tuple(kept[::-1]), "float32")
    return isinstance(array, Array) and (array.shape, array.dtype) != (
        shape_in(printed[1]),
        printed[2].lower(),
    )
