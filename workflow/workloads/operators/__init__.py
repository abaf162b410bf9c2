"""One file for each operator, named as its `op`. The file gives its class the second name `OPERATOR`."""

import pkgutil
from functools import cache
from importlib import import_module
from typing import Any

from ..interface import Operator

NAMES = tuple(module.name for module in pkgutil.iter_modules(__path__) if module.name.isidentifier())


@cache
def operator(op: str) -> type[Operator[Any]]:
    found: type[Operator[Any]] = import_module(f"{__name__}.{op}").OPERATOR
    return found
