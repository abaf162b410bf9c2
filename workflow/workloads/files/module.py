"""A PyTorch module in KernelBench's form: `Model`, `get_inputs` and `get_init_inputs`."""

import copy
import warnings
from collections.abc import Callable, Mapping
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from ....kernels.lazy_numpy import Array
from ...base.errors import BadWorkload, Unfit
from ..dtypes import TYPES, widened
from .modes import OneSided, Tally, in_float64
from .oracle import Arguments, Counts, Oracle
from .running import Script, argument_names, seeded
from .weights import adopt_tensors, hand_over, unsettle


class ModuleOracle(Oracle):
    """It is also the `UserModule` that engines get. The module always runs in evaluation mode."""

    @cached_property
    def _ran(self) -> Script:
        self.script.run(self._keys, self._seed)
        return self.script

    @property
    def drawer(self) -> Callable[..., Any]:
        return self._ran.function("get_inputs")

    @property
    def evaluator(self) -> Callable[..., Any]:
        kind = self._ran.get("Model")
        return kind.forward if hasattr(kind, "forward") else self._model.forward

    def foresee(self) -> Counts:
        """Runs the file on tensors that have no memory. Code that needs their values stops that early."""
        counts, twin = Counts(), ModuleOracle(self.script.twin(), self._keys, self._dtype, self._seed)
        with suppress(BadWorkload), torch.device("meta"), torch.no_grad():
            adopt_tensors(model := twin._new(None))
            counts = replace(counts, weights=_elements([*model.parameters(), *model.buffers()]))
            arguments = twin._drawn(0)
            counts = replace(counts, inputs=_elements(arguments))
            with twin.script.calling(None), FlopCounterMode(display=False) as counter, Tally() as tally:
                outputs = _elements(self.outputs(model(*arguments)))
            return replace(counts, between=tally.most, outputs=outputs, flops=counter.get_total_flops())
        return counts

    def draw(self, seed: int) -> Arguments:
        drawn = self._drawn(seed)
        names = argument_names(self.evaluator, len(drawn) + 1)[1:]
        with self.script.calling(self.drawer):
            values = [_array(each) if isinstance(each, Tensor) else each for each in drawn]
        return dict(zip(names, values, strict=True))

    def exact(self, arguments: Arguments) -> list[Array]:
        model = self._exact_model  # It must be made under the usual default type, as the engines' are.
        with in_float64():
            return self._evaluate(model, arguments, widened, torch.float64)

    def single(self, arguments: Arguments, rounded: Callable[[Array], Array]) -> list[Array]:
        model = copy.deepcopy(self._model).float()
        for tensor in (*model.parameters(), *model.buffers()):
            tensor.data = _tensor(widened(rounded(_array(tensor)), "float32"))
        return self._evaluate(model, arguments, lambda each: widened(rounded(each), "float32"), torch.float32)

    def narrow(self, arguments: Arguments) -> list[Array]:
        name = self._dtype.stored_as
        if name == "float32":
            return super().narrow(arguments)
        try:
            return self._evaluate(self._model, arguments, np.asarray, getattr(torch, name))
        except BadWorkload as error:
            raise Unfit(f"the module gives no {name} baseline, and so no error limit: {error}") from None

    def build(self, kind: Callable[..., Any] | None = None) -> nn.Module:
        if kind is None:
            model = self._model
            self.script.stay()
            return copy.deepcopy(model)
        theirs, as_made = self._new(kind), self._new(None)
        adopt_tensors(as_made)
        self.remark = hand_over(as_made, self._model, theirs, getattr(torch, self._dtype.stored_as))
        return theirs

    def outputs(self, result: Any) -> list[Any]:
        if isinstance(result, Mapping | tuple | list):
            parts = (
                [result[key] for key in sorted(result, key=str)] if isinstance(result, Mapping) else result
            )
            return [tensor for part in parts for tensor in self.outputs(part)]
        return [] if result is None else [result]

    def export(self, arguments: Arguments, outputs: list[str], path: Path) -> None:
        """Writes an ONNX file for these very shapes. Its inputs are the arrays among the arguments."""
        arrays = {name: _tensor(each) for name, each in arguments.items() if isinstance(each, np.ndarray)}
        whole = _Exported(self.build(), arguments | arrays, list(arrays), self.outputs).eval()
        with torch.no_grad(), warnings.catch_warnings(action="ignore"):
            torch.onnx.export(
                whole,
                tuple(arrays.values()),
                path,
                input_names=list(arrays),
                output_names=outputs,
                dynamo=True,
                verbose=False,
            )

    @cached_property
    def _model(self) -> nn.Module:
        model = self._new(None)
        adopt_tensors(model)
        unsettle(model, self._seed)
        return model.to(getattr(torch, self._dtype.stored_as))

    @cached_property
    def _exact_model(self) -> nn.Module:
        return copy.deepcopy(self._model).double()

    def _new(self, kind: Callable[..., Any] | None) -> nn.Module:
        """Any class starts from the same seed, so one that makes the same layers gets the same weights."""
        get_init_inputs, own = self._ran.function("get_init_inputs"), self._ran.function("Model")
        with self.script.calling(get_init_inputs), seeded(self._seed):
            arguments = list(get_init_inputs())
        with seeded(self._seed):
            if kind:
                model = kind(*arguments)
            else:
                with self.script.calling(getattr(own, "__init__", own)):
                    model = own(*arguments)
        if not isinstance(model, nn.Module):
            cause = f"must be a torch.nn.Module, not {type(model).__name__}"
            raise (
                TypeError(f"ModelNew {cause}")
                if kind
                else self.script.fault(own.__init__, f"`Model` {cause}")
            )
        return model.eval().requires_grad_(False)

    def _drawn(self, seed: int) -> list[Any]:
        get_inputs = self.drawer
        with self.script.calling(get_inputs), seeded(seed):
            drawn = get_inputs()
        if not isinstance(drawn, Tensor | tuple | list):
            raise self.script.fault(
                get_inputs, f"`get_inputs` must return a list of tensors, not {drawn!r:.60}"
            )
        return [drawn] if isinstance(drawn, Tensor) else list(drawn)

    def _evaluate(
        self,
        model: nn.Module,
        arguments: Arguments,
        converted: Callable[[Array], Array],
        dtype: torch.dtype,
    ) -> list[Array]:
        forward = self.evaluator
        arrays = {name: converted(each) for name, each in arguments.items() if isinstance(each, np.ndarray)}
        with self.script.calling(forward), torch.no_grad():
            tensors = {name: _tensor(each) for name, each in arrays.items()}
            with OneSided(tensors, self.one_sided) if dtype is torch.float64 else nullcontext():
                result = model(*(arguments | tensors).values())
            outputs = self.outputs(result)
            if not outputs or not all(isinstance(each, Tensor) for each in outputs):
                raise self.script.fault(forward, f"`forward` must return tensors, not {result!r:.60}")
            for name, tensor in tensors.items():
                if _array(tensor).tobytes() != arrays[name].tobytes():
                    cause = f"`forward` changes its input {name}, so no two timed calls would do the same"
                    raise self.script.fault(forward, f"{cause}; change a clone of it")
            for each in outputs:
                if each.is_floating_point() and each.dtype != dtype:
                    raise self.script.fault(
                        forward, f"`forward` returns {each.dtype} when it is given {dtype}"
                    )
            return [_array(each).copy() for each in outputs]


class _Exported(nn.Module):
    """Gives a module the form of an ONNX graph, which takes only tensors and returns a flat tuple."""

    def __init__(
        self, model: nn.Module, arguments: Arguments, names: list[str], outputs: Callable[[Any], list[Any]]
    ) -> None:
        super().__init__()
        self.model, self._arguments, self._names, self._outputs = model, arguments, names, outputs

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        arguments = self._arguments | dict(zip(self._names, tensors, strict=True))
        return tuple(self._outputs(self.model(*arguments.values())))


def _elements(values: list[Any]) -> int:
    return sum(each.numel() for each in values if isinstance(each, Tensor))


def _array(tensor: Tensor) -> Array:
    tensor = tensor.detach().cpu()
    if tensor.dtype is torch.bfloat16:
        return np.asarray(tensor.view(torch.int16).numpy().view(TYPES["bfloat16"].numpy))
    return tensor.numpy()


def _tensor(values: Array) -> Tensor:
    """Returns a copy."""
    if values.dtype.name == "bfloat16":
        return torch.from_numpy(np.array(values).view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(np.array(values))
