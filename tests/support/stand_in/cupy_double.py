"""A test double for the part of CuPy that the examples and the harness use, built on NVIDIA's bindings.

The real one cannot run on the stand-in: its CUDA runtime is linked in, and calls undocumented parts of the
driver. Kernels are still compiled by NVRTC, and memory comes from pools that reuse it, as in CuPy.
"""

import weakref
from contextlib import contextmanager
from math import prod
from types import SimpleNamespace

import numpy as np
from cuda.bindings import driver, nvrtc

__all__ = ["RawKernel", "__version__", "asarray", "cuda", "empty", "float32", "int32", "ndarray"]

__version__ = "14.0.0"
float32, int32 = np.float32, np.int32


def _checked(returned):
    status, *results = returned
    if status:
        raise RuntimeError(status.name)
    return results[0] if results else None


_checked(driver.cuInit(0))
_checked(driver.cuCtxSetCurrent(_checked(driver.cuDevicePrimaryCtxRetain(0))))


class Stream:
    def __init__(self, null=False, non_blocking=False):
        self.ptr = 0 if null else int(_checked(driver.cuStreamCreate(int(non_blocking))))

    def __enter__(self):
        _streams.append(self)
        return self

    def __exit__(self, *_):
        _streams.pop()

    def use(self):
        _streams[-1] = self

    def synchronize(self):
        _checked(driver.cuStreamSynchronize(self.ptr))


class MemoryPool:
    """Reuses blocks that are no longer referenced, and frees them all when the pool itself is collected."""

    def __init__(self):
        self._spare, self._all = [], []
        weakref.finalize(self, _free, self._all).atexit = False

    def malloc(self, size):
        spare = next((each for each in self._spare if each[0] == size), None)
        if spare:
            self._spare.remove(spare)
        else:
            self._all.append(spare := (size, int(_checked(driver.cuMemAlloc(size)))))
        block = _Block(spare[1], self)
        weakref.finalize(block, self._spare.append, spare)
        return block


def _free(blocks):
    for _, address in blocks:
        driver.cuMemFree(address)


class _Block:
    def __init__(self, ptr, owner):
        self.ptr, self.owner = ptr, owner


@contextmanager
def _using_allocator(allocator):
    _allocators.append(allocator)
    try:
        yield
    finally:
        _allocators.pop()


_streams, _allocators = [Stream(null=True)], [MemoryPool().malloc]
cuda = SimpleNamespace(
    Stream=Stream,
    MemoryPool=MemoryPool,
    using_allocator=_using_allocator,
    get_current_stream=lambda: _streams[-1],
)


class ndarray:
    def __init__(self, shape, dtype, memptr, strides=None):
        self.shape, self.dtype, self.data = tuple(shape), np.dtype(dtype), memptr
        self._dense = tuple(self.dtype.itemsize * prod(shape[i + 1 :]) for i in range(len(shape)))
        self.strides = tuple(strides or self._dense)

    def view(self, dtype):
        return ndarray(self.shape, dtype, self.data, self.strides)

    @property
    def T(self):
        return ndarray(self.shape[::-1], self.dtype, self.data, self.strides[::-1])

    @property
    def __cuda_array_interface__(self):
        layout = {"shape": self.shape, "typestr": self.dtype.str, "strides": self.strides}
        return layout | {"data": (self.data.ptr, False), "stream": _streams[-1].ptr or 1, "version": 3}


def asarray(array):
    given = array.__cuda_array_interface__
    return ndarray(given["shape"], given["typestr"], _Block(given["data"][0], array), given.get("strides"))


def empty(shape, dtype):
    return ndarray(shape, dtype, _allocators[-1](prod(shape) * np.dtype(dtype).itemsize))


class RawKernel:
    def __init__(self, code, name):
        self._code, self._name, self._function = code, name, None

    def __call__(self, grid, block, args):
        self._function = self._function or self._compile()
        values = [
            np.array(each.data.ptr, np.uint64) if isinstance(each, ndarray) else np.array(each)
            for each in args
        ]
        pointers = np.array([each.ctypes.data for each in values], np.uint64)
        shape = (*(*grid, 1, 1)[:3], *(*block, 1, 1)[:3], 0)
        _checked(driver.cuLaunchKernel(self._function, *shape, _streams[-1].ptr, pointers.ctypes.data, 0))

    def _compile(self):
        program = _checked(nvrtc.nvrtcCreateProgram(self._code.encode(), b"kernel.cu", 0, [], []))
        _checked(nvrtc.nvrtcCompileProgram(program, 1, [b"--gpu-architecture=compute_75"]))
        text = b" " * _checked(nvrtc.nvrtcGetPTXSize(program))
        _checked(nvrtc.nvrtcGetPTX(program, text))
        module = _checked(driver.cuModuleLoadData(text))
        return _checked(driver.cuModuleGetFunction(module, self._name.encode()))
