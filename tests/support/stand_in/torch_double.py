"""Gives PyTorch's CPU build a `torch.cuda` on the stand-in.

PyTorch's own CUDA kernels are machine code, which the interpreter cannot run. So the CPU build computes each
operator, but in the stand-in's memory and as work on the current stream. Like any kernel, that work is
deferred and can be captured. Every tensor that an operator makes counts as being on the GPU.
"""

import ctypes
import sys
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

from . import cuda_api
from .cuda_api import stream_of, timeline
from .settings import SETTINGS
from .timeline import Event, Refusal, replaying

_CAPTURE_MODES = {"global": 0, "thread_local": 1, "relaxed": 2}


def install(shadow):
    """Imports the real PyTorch in place of the module at the path `shadow`, and patches `torch.cuda`."""
    folder = str(Path(shadow).parent)
    path, sys.path[:] = list(sys.path), [each for each in sys.path if each != folder]
    del sys.modules["torch"]
    torch = import_module("torch")
    sys.path[:] = path
    cuda_api.cuInit(0)
    cuda_api.cuDevicePrimaryCtxRetain(ctypes.addressof(context := ctypes.c_uint64()), 0)
    cuda_api.cuCtxSetCurrent(context.value)
    vars(torch.cuda).update(
        is_available=lambda: True,
        current_device=lambda: 0,
        get_device_capability=lambda device=None: tuple(SETTINGS.capability),
        synchronize=lambda device=None: _checked(timeline.wait_for_all),
        Stream=Stream,
        ExternalStream=Stream,
        default_stream=lambda device=None: _DEFAULT,
        current_stream=lambda device=None: Stream.current,
        set_stream=lambda stream: setattr(Stream, "current", stream),
        stream=_on_stream,
        CUDAGraph=CUDAGraph,
        graph=_graph,
    )
    # In a CUDA build of PyTorch, this is how Triton asks for the current stream.
    torch._C._cuda_getCurrentRawStream = lambda device: Stream.current.cuda_stream
    torch.compile = _uncompiled
    import_module(".torch_operators", __package__).install(Stream)


def _uncompiled(function, **_):
    """Stands for `torch.compile`, since the CPU build makes no GPU code. Only what surrounds it is tested."""
    return function


def _checked(call, *arguments):
    try:
        return call(*arguments)
    except Refusal as refusal:
        raise RuntimeError(f"CUDA error: {refusal}") from None


class Stream:
    """Imitates `torch.cuda.Stream`: new streams are non-blocking, and the default is the legacy stream."""

    current = None

    def __init__(self, handle=None):
        is_new = handle is None
        self.cuda_stream = cuda_api.new_handle(timeline.new_stream(is_blocking=False)) if is_new else handle
        self._stream = stream_of(self.cuda_stream)

    def synchronize(self):
        _checked(timeline.wait_for_stream, self._stream)

    def wait_stream(self, other):
        _checked(timeline.record, event := Event(), other._stream)
        _checked(timeline.follow, self._stream, event)

    def queue(self, work):
        _checked(timeline.queue, self._stream, work, SETTINGS.launch_s)


Stream.current = _DEFAULT = Stream(0)


@contextmanager
def _on_stream(stream):
    before, Stream.current = Stream.current, stream
    try:
        yield
    finally:
        Stream.current = before


class CUDAGraph:
    def capture_begin(self, pool=None, capture_error_mode="global"):
        _checked(timeline.begin_capture, Stream.current._stream, _CAPTURE_MODES[capture_error_mode])

    def capture_end(self):
        capture = _checked(timeline.end_capture, Stream.current._stream)
        self._work = replaying(capture.nodes, capture.after)

    def replay(self):
        Stream.current.queue(self._work)


@contextmanager
def _graph(graph, stream):
    _checked(timeline.wait_for_all)
    with _on_stream(stream):
        graph.capture_begin()
        yield
        graph.capture_end()
