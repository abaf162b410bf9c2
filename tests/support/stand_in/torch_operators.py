"""The part of PyTorch's double that puts tensors in the stand-in's memory and operators on its streams."""

from contextlib import contextmanager

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode  # where PyTorch's manual says to find it

from .cuda_api import device_address, memory
from .settings import SETTINGS

_NAMES = ("float64", "float32", "float16", "int64", "int32", "int16", "int8", "uint8", "bool")
_DTYPES = {np.dtype(name).str: getattr(torch, name) for name in _NAMES}
# PyTorch describes a tensor of bfloat16 in this way, but makes none from such a description.
_TYPES = {dtype: text for text, dtype in _DTYPES.items()} | {torch.bfloat16: "<V2"}
_bypasses = []  # while it is not empty, PyTorch works as on a CPU


def install(streams):
    torch.Tensor.__cuda_array_interface__ = property(_interface)
    _Functions(streams).__enter__()
    _Operators(streams).__enter__()


@contextmanager
def _bypassing_modes():
    _bypasses.append(True)
    try:
        with torch.inference_mode(False), torch.no_grad():
            yield
    finally:
        _bypasses.pop()


def _interface(tensor):
    if not (address := device_address(tensor.data_ptr())):
        raise AttributeError("Can't get __cuda_array_interface__ on non-CUDA tensor type")
    if tensor.requires_grad:
        raise RuntimeError("Can't get __cuda_array_interface__ on Variable that requires grad.")
    strides = None if tensor.is_contiguous() else [each * tensor.element_size() for each in tensor.stride()]
    shape, data = tuple(tensor.shape), (address, False)
    return {"typestr": _TYPES[tensor.dtype], "shape": shape, "strides": strides, "data": data, "version": 2}


def _at(address, dtype, shape, strides):
    allocation, span = memory.span(address, 0)
    with _bypassing_modes():
        whole = torch.from_numpy(allocation.data).view(dtype)
        return whole.as_strided(shape, strides, span.start // whole.element_size())


def _new_like(tensor):
    address = memory.allocate(max(1, tensor.untyped_storage().nbytes()))
    allocation, _ = memory.span(address, 0)
    # New memory holds NaN, or 0 in a tensor of integers, which may be used as indices.
    allocation.data[:], allocation.written[:] = 0xFF if tensor.is_floating_point() else 0, 1
    return _at(address, tensor.dtype, tensor.shape, tensor.stride())


def _as_queued(tensor):
    """Returns the tensor for queued work to use: a live view of device memory, or a copy of host memory."""
    address = device_address(tensor.data_ptr())
    return _at(address, tensor.dtype, tensor.shape, tensor.stride()) if address else tensor.clone()


def _mapped(function, value):
    if isinstance(value, dict):
        return {key: _mapped(function, each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_mapped(function, each) for each in value)
    return function(value) if isinstance(value, torch.Tensor) else value


def _tensors(value):
    found = []
    _mapped(found.append, value)
    return found


class _Functions(TorchFunctionMode):
    """Intercepts the calls that name a device or move data to or from one."""

    def __init__(self, streams):
        super().__init__()
        self._streams = streams

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        if _bypasses:
            return function(*args, **kwargs)
        if function is torch.as_tensor and not isinstance(args[0], torch.Tensor):
            if interface := getattr(args[0], "__cuda_array_interface__", None):
                _borrowed_owners.append(args[0])
                dtype, shape = _DTYPES[interface["typestr"]], interface["shape"]
                with _bypassing_modes():
                    dense = torch.empty(shape, device="meta").stride()
                strides = [each // dtype.itemsize for each in interface["strides"] or ()] or dense
                return _at(interface["data"][0], dtype, shape, strides)
        elif function is torch.Tensor.cpu:
            self._streams.current.synchronize()
            with _bypassing_modes():
                return args[0].clone()
        elif function is torch.Tensor.to and "cuda" in map(_device_type, args):
            return args[0] if device_address(args[0].data_ptr()) else args[0].clone()
        if "cuda" in str(kwargs.get("device")):
            kwargs["device"] = "cpu"
        return function(*args, **kwargs)


def _device_type(argument):
    return torch.device(argument).type if isinstance(argument, str | torch.device) else None


_borrowed_owners = []  # the owners of memory that tensors have borrowed


class _Operators(TorchDispatchMode):
    def __init__(self, streams):
        super().__init__()
        self._streams = streams

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        is_meta = _device_type(kwargs.get("device")) == "meta" or any(each.is_meta for each in _tensors(args))
        if _bypasses or is_meta:
            return operator(*args, **kwargs)
        with self:
            if (result := operator.decompose(*args, **kwargs)) is not NotImplemented:
                return result
        if operator.is_view or torch.Tag.inplace_view in operator.tags:
            return operator(*args, **kwargs)
        if torch.Tag.data_dependent_output in operator.tags:
            self._streams.current.synchronize()
            return operator(*args, **kwargs)
        result = self._queue(operator, args, kwargs)
        # A module's weights are made on the default stream, and must be drawn before the seed changes.
        if torch.Tag.nondeterministic_seeded in operator.tags and not self._streams.current.cuda_stream:
            self._streams.current.synchronize()
        return result

    def _queue(self, operator, args, kwargs):
        name = operator.overloadpacket.__name__
        with _bypassing_modes():
            queued_args, queued_kwargs = _mapped(_as_queued, args), _mapped(_as_queued, kwargs)
            if name.endswith("_") or "out" in kwargs:
                result, targets = None if "foreach" in name else kwargs.get("out", args[0]), []
            else:  # only the shapes of this first result are used
                result = _mapped(_new_like, operator(*queued_args, **queued_kwargs))
                targets = _tensors(_mapped(_as_queued, result))
        cudnn = torch.backends.cudnn
        is_inexact = cudnn.enabled and {"autotuned": cudnn.benchmark, "on": True}.get(SETTINGS.inexact)
        error = 1.01 if name == "convolution" and is_inexact else 1

        def work():
            with _bypassing_modes():
                values = _tensors(operator(*queued_args, **queued_kwargs))
                for target, value in zip(targets, values, strict=False):
                    target.copy_(value if error == 1 else value * error)
            return SETTINGS.kernel_s, None

        if "empty" not in name:
            self._streams.current.queue(work)
        return result
