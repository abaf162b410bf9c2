"""Ways to watch or change the PyTorch functions that a user's module calls."""

import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

# These treat negative values in another way than positive ones.
_SIGNED = {"relu", "relu6", "leaky_relu", "prelu", "elu", "selu", "celu", "hardtanh", "abs", "sign"}


class Tally(TorchFunctionMode):
    """Counts the most elements that the results of PyTorch's functions hold at once."""

    now = most = 0

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        if isinstance(result, Tensor) and result.is_contiguous():  # A broadcast view holds nothing.
            self.now += result.numel()
            self.most = max(self.most, self.now)
            weakref.finalize(result, self._free, result.numel())
        return result

    def _free(self, count: int) -> None:
        self.now -= count


class OneSided(TorchFunctionMode):
    """Notes in `found` each function that tells signs apart, and gets an input that is never negative."""

    def __init__(self, inputs: Mapping[str, Tensor], found: dict[str, str]) -> None:
        super().__init__()
        self._inputs, self._found = inputs, found

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if args and (function := getattr(func, "__name__", "")) in _SIGNED:
            for name, tensor in self._inputs.items():
                if args[0] is tensor and not bool((tensor < 0).any()):
                    self._found[name] = function
        return func(*args, **kwargs or {})


class _Widening(TorchFunctionMode):
    """Reads float32 as float64, since a module that says `x.float()` asks for precision."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        def wide(value: Any) -> Any:
            return torch.float64 if value is torch.float32 else value

        func = Tensor.double if func is Tensor.float else func
        return func(*map(wide, args), **{key: wide(value) for key, value in (kwargs or {}).items()})


@contextmanager
def in_float64() -> Iterator[None]:
    before = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    try:
        with _Widening():
            yield
    finally:
        torch.set_default_dtype(before)
