"""Makes Python functions callable from C, and lets them write to the caller's memory."""

import ctypes
import inspect
import traceback

import numpy as np

Int = ctypes.c_int  # as a parameter's annotation. One without is 64 bits wide: a pointer, handle or size.
_UNKNOWN = 999
_kept = []


def c_function(function, call):
    """The address of a C function with the parameters of `function`, which returns `call(*arguments)`."""
    kinds = [
        Int if each.annotation is Int else ctypes.c_uint64
        for each in inspect.signature(function).parameters.values()
    ]

    def guarded(*arguments):
        try:
            return call(*arguments) or 0
        except BaseException:  # ctypes would return 0, which means success
            traceback.print_exc()
            return _UNKNOWN

    callback = ctypes.CFUNCTYPE(ctypes.c_uint64, *kinds)(guarded)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(callback))  # libraries call it while Python shuts down
    return ctypes.cast(callback, ctypes.c_void_p).value


def put(address, value, kind=ctypes.c_uint64):
    """A null address means that the caller does not want the result."""
    if address:
        kind.from_address(address).value = value


def put_text(address, size, text):
    data = text.encode()[: size - 1] + b"\0"
    ctypes.memmove(address, data, len(data))


def constant_text(text):
    """The address of a C string that stays."""
    _kept.append(ctypes.create_string_buffer(text.encode()))
    return ctypes.addressof(_kept[-1])


def host(address, count, dtype=np.uint8):
    """The caller's memory, as an array."""
    size = count * np.dtype(dtype).itemsize
    return np.frombuffer((ctypes.c_uint8 * size).from_address(address), dtype) if size else np.empty(0, dtype)
