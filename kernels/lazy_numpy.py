"""Stands in for NumPy, and imports it on first use: `from . import lazy_numpy as np`.

An operator's or a layer's file holds both its shapes, which planning needs, and its reference, which needs
NumPy. Importing NumPy would slow every short command, such as `show`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    from numpy import *  # noqa: F403
    from numpy import float64
    from numpy.typing import NDArray

    Array: TypeAlias = NDArray[Any]
    Exact: TypeAlias = NDArray[float64]
else:
    Array = Exact = Any

    def __getattr__(name: str) -> Any:
        if name.startswith("__"):  # The import system looks for such names.
            raise AttributeError(name)
        return getattr(import_module("numpy"), name)
