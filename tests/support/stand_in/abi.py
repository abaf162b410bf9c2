"""Makes Python functions callable from C, and lets them write to the caller's memory."""

import ctypes
import inspect
import traceback

import numpy as np

# Annotate a parameter with this if it is a C int. Any other is taken as 64 bits: a pointer, handle or size.
Int = ctypes.c_int
_UNKNOWN = 999
_kept = []


def c_function(function, call):
    """Returns the address of a C function that has the parameters of `function` and runs `call` on them."""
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
    """Writes a result to the caller's memory, unless the address is null."""
    if address:
        kind.from_address(address).value = value


def put_text(address, size, text):
    data = text.encode()[: size - 1] + b"\0"
    ctypes.memmove(address, data, len(data))


def constant_text(text):
    """Returns the address of a C string that is never freed."""
    _kept.append(ctypes.create_string_buffer(text.encode()))
    return ctypes.addressof(_kept[-1])


def host(address, count, dtype=np.uint8):
    """Returns an array that views the caller's memory."""
    size = count * np.dtype(dtype).itemsize
    return np.frombuffer((ctypes.c_uint8 * size).from_address(address), dtype) if size else np.empty(0, dtype)
