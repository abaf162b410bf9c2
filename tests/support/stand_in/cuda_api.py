"""The functions of libcuda, with the parameters that cuda.h gives them.

Any other function returns CUDA_ERROR_NOT_SUPPORTED, and says so on the standard error.
"""

import ctypes
import os
import re
import sys
import threading
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import count

import numpy as np
import ptx

from . import sources
from .abi import Int, c_function, constant_text, host, put, put_text
from .settings import NAME, SETTINGS
from .timeline import Capture, Event, Refusal, Stream, Timeline, replaying

STATUSES = {
    "INVALID_VALUE": 1,
    "OUT_OF_MEMORY": 2,
    "NOT_INITIALIZED": 3,
    "NO_DEVICE": 100,
    "INVALID_DEVICE": 101,
    "INVALID_IMAGE": 200,
    "INVALID_CONTEXT": 201,
    "INVALID_HANDLE": 400,
    "ILLEGAL_STATE": 401,
    "NOT_READY": 600,
    "ILLEGAL_ADDRESS": 700,
    "LAUNCH_OUT_OF_RESOURCES": 701,
    "MISALIGNED_ADDRESS": 716,
    "LAUNCH_FAILED": 719,
    "NOT_SUPPORTED": 801,
    "SYSTEM_DRIVER_MISMATCH": 803,
    "STREAM_CAPTURE_UNSUPPORTED": 900,
    "STREAM_CAPTURE_INVALIDATED": 901,
    "STREAM_CAPTURE_MERGE": 902,
    "STREAM_CAPTURE_UNMATCHED": 903,
    "STREAM_CAPTURE_UNJOINED": 904,
    "STREAM_CAPTURE_ISOLATION": 905,
    "STREAM_CAPTURE_IMPLICIT": 906,
    "CAPTURED_EVENT": 907,
    "STREAM_CAPTURE_WRONG_THREAD": 908,
    "UNKNOWN": 999,
}
# The device's attributes, by their numbers in CUdevice_attribute. All others are 0.
_ATTRIBUTES = {
    **dict(enumerate((1024, 1024, 1024, 64, 2**31 - 1, 65535, 65535, 48 << 10, 64 << 10, 32), 1)),
    12: 65536,
    16: SETTINGS.multiprocessors,
    38: SETTINGS.l2_bytes,
    **dict(zip((75, 76), SETTINGS.capability, strict=True)),
    97: 48 << 10,
}
_BEFORE_INIT = re.compile("cu(Init|DriverGetVersion|GetError|GetProcAddress|GetExportTable)")
_WITHOUT_CONTEXT = re.compile("cu(Device|Ctx(GetCurrent|SetCurrent|PushCurrent)|Library|Kernel|Pointer)")
# Triton's launcher needs these to be exported, though it calls none for a plain kernel. `building.py` exports
# every name that this file mentions, so listing them here is enough:
# cuCtxGetLimit cuCtxSetLimit cuFuncSetAttribute cuFuncSetCacheConfig cuPointerGetAttributes
_CONTEXT = 0xC0FFEE  # the handle of the primary context, which is the only context
BUS_ID = "0000:01:00.0"

timeline, memory = Timeline(), ptx.GlobalMemory()
_handles, _numbers = {}, count(0x1000, 0x10)
_lock, _thread, _started = threading.RLock(), threading.local(), threading.Event()


@dataclass(eq=False)
class Graph:
    nodes: list = field(default_factory=list)
    after: list = field(default_factory=list)


@dataclass(frozen=True)
class Module:
    image: str | bytes


@dataclass(frozen=True)
class Function:
    image: str | bytes
    entry: str


@dataclass(frozen=True)
class Node:
    graph: Graph
    number: int


@dataclass(frozen=True)
class Executable:
    work: object


@cache
def address_of(symbol):
    name = symbol.removesuffix("_v2")
    if not (function := globals().get(name)):
        function = partial(_refuse_unknown, symbol)
    return c_function(function, partial(_call, name, function))


def _refuse_unknown(symbol):
    raise Refusal("NOT_SUPPORTED", f"the stand-in lacks {symbol}")


def _call(name, function, *arguments):
    try:
        with _lock:
            if name in SETTINGS.failing:
                raise Refusal(SETTINGS.failing[name])
            if not _BEFORE_INIT.match(name):
                _demand(_started.is_set(), "NOT_INITIALIZED", "cuInit comes first")
                has_context = _WITHOUT_CONTEXT.match(name) or _contexts()
                _demand(has_context, "INVALID_CONTEXT", "no context is current on this thread")
            return function(*arguments)
    except Refusal as refusal:
        status, rule = refusal.status, refusal.rule
    except ptx.Fault as fault:
        status, rule = "INVALID_VALUE", f"{type(fault).__name__}: {fault}"
    if rule:
        print(f"stand-in: {name}: {rule}", file=sys.stderr)
    return STATUSES[status]


def _demand(holds, status, rule=""):
    if not holds:
        raise Refusal(status, rule)


def _contexts():
    return vars(_thread).setdefault("contexts", [])


def new_handle(thing):
    _handles[number := next(_numbers)] = thing
    return number


def _find(handle, *kinds):
    _demand(isinstance(_handles.get(handle), kinds), "INVALID_HANDLE", f"this is no live {kinds[0].__name__}")
    return _handles[handle]


def _destroy(handle, *kinds):
    _find(handle, *kinds)
    del _handles[handle]


def stream_of(handle):
    return timeline.legacy if handle in (0, 1) else _find(handle, Stream)


# The driver and the device


def cuGetProcAddress(symbol, function, version: Int, flags, status):
    name = ctypes.string_at(symbol).decode()
    name += "_v3" * (name == "cuStreamGetCaptureInfo" and version >= 12030)
    put(function, address_of(name) if version <= SETTINGS.driver_version else 0)
    put(status, 0 if version <= SETTINGS.driver_version else 2, Int)


def cuGetExportTable(table, uuid):
    """Refuses. NVRTC uses this call to ask for undocumented functions, and works without them."""
    put(table, 0)
    raise Refusal("NOT_SUPPORTED")


def cuInit(flags: Int):
    _demand(os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0] == "0", "NO_DEVICE")
    _started.set()


def cuDriverGetVersion(version):
    put(version, SETTINGS.driver_version, Int)


def cuGetErrorName(status: Int, text):
    names = {number: f"CUDA_ERROR_{name}" for name, number in STATUSES.items()}
    put(text, constant_text(names.get(status, "CUDA_SUCCESS")))


cuGetErrorString = cuGetErrorName


def cuDeviceGetCount(number):
    put(number, 1, Int)


def cuDeviceGet(device, ordinal: Int):
    _demand(ordinal == 0, "INVALID_DEVICE")
    put(device, 0, Int)


def cuDeviceGetName(text, size: Int, device: Int):
    put_text(text, size, NAME)


def cuDeviceGetPCIBusId(text, size: Int, device: Int):
    put_text(text, size, BUS_ID)


def cuDeviceGetUuid(uuid, device: Int):
    host(uuid, 16)[:] = range(16)


def cuDeviceGetAttribute(value, attribute: Int, device: Int):
    put(value, _ATTRIBUTES.get(attribute, 0), Int)


def cuDeviceTotalMem(size, device: Int):
    put(size, SETTINGS.memory_bytes)


# Contexts


def cuDevicePrimaryCtxRetain(context, device: Int):
    put(context, _CONTEXT)


def cuDevicePrimaryCtxRelease(device: Int):
    """Does nothing, as if another library always held the context too."""


def cuCtxGetCurrent(context):
    put(context, _CONTEXT if _contexts() else 0)


def cuCtxSetCurrent(context):
    _demand(context in (0, _CONTEXT), "INVALID_CONTEXT", "this is no context")
    _contexts()[-1:] = [context] if context else []


def cuCtxPushCurrent(context):
    _demand(context == _CONTEXT, "INVALID_CONTEXT", "this is no context")
    _contexts().append(context)


def cuCtxPopCurrent(context):
    put(context, _contexts().pop())


def cuCtxGetDevice(device):
    put(device, 0, Int)


def cuCtxSynchronize():
    timeline.wait_for_all()


# Memory


def _free_bytes():
    return SETTINGS.memory_bytes - sum(each.size for each in list(memory.allocations.values()))


def cuMemGetInfo(free, total):
    put(free, _free_bytes())
    put(total, SETTINGS.memory_bytes)


def cuMemAlloc(address, size):
    timeline.check_safe()
    _demand(size > 0, "INVALID_VALUE", "no bytes are asked for")
    _demand(size <= _free_bytes(), "OUT_OF_MEMORY")
    put(address, memory.allocate(size))


def cuMemFree(address):
    timeline.check_safe()
    timeline.drain()
    memory.free(address)


def cuMemGetAddressRange(base, size, address):
    allocation, _ = memory.span(address, 0)
    put(base, allocation.base)
    put(size, allocation.size)


def device_address(address):
    """Returns the device address for a device address or a host one from PyTorch's double, or else None."""
    for allocation in list(memory.allocations.values()):
        for start in (allocation.base, allocation.data.ctypes.data):
            if start <= address < start + allocation.size:
                return allocation.base + address - start
    return None


def cuPointerGetAttribute(value, attribute: Int, address):
    _demand(found := device_address(address), "INVALID_VALUE")
    values = {1: (_CONTEXT, ctypes.c_uint64), 2: (2, Int), 3: (found, ctypes.c_uint64)}
    put(value, *values.get(attribute, (0, Int)))


def _transfer_work(address, size, move):
    """Returns the work of a copy or a fill. Its bounds are checked at once, before it is queued."""
    memory.span(address, size)
    return lambda: (move(), (size / SETTINGS.bytes_per_s, None))[1]


def _bytes_at(address, size):
    """Returns these bytes of device memory. Unwritten bytes read as 0xFF, which makes a float NaN."""
    allocation, span = memory.span(address, size)
    return np.where(allocation.written[span], allocation.data[span], np.uint8(0xFF))


def cuMemcpyHtoDAsync(address, source, size, stream):
    data = host(source, size).copy()
    timeline.queue(stream_of(stream), _transfer_work(address, size, lambda: memory.write(address, data)))


def cuMemcpyHtoD(address, source, size):
    """Queues the copy, since the real call may return before a copy from pageable memory has arrived."""
    timeline.wait_for_stream(timeline.legacy)
    cuMemcpyHtoDAsync(address, source, size, 0)


def cuMemcpyDtoHAsync(target, address, size, stream):
    """Copies at once, since the real call returns only when a copy to pageable memory is complete."""
    timeline.wait_for_stream(stream_of(stream))
    host(target, size)[:] = _bytes_at(address, size)


def cuMemcpyDtoH(target, address, size):
    cuMemcpyDtoHAsync(target, address, size, 0)


def cuMemcpyDtoDAsync(target, source, size, stream):
    memory.span(source, size)
    work = _transfer_work(target, size, lambda: memory.write(target, _bytes_at(source, size)))
    timeline.queue(stream_of(stream), work)


def cuMemsetD32Async(address, bits: Int, words, stream):
    _demand(address % 4 == 0, "INVALID_VALUE", "the address is not aligned to 4 bytes")
    work = _transfer_work(address, 4 * words, lambda: memory.write(address, np.full(words, bits, np.int32)))
    timeline.queue(stream_of(stream), work)


def cuMemsetD32(address, bits: Int, words):
    cuMemsetD32Async(address, bits, words, 0)


# Kernels


def cuModuleLoadData(module, image):
    put(module, new_handle(Module(sources.read_image(image))))


def cuLibraryLoadData(library, image):
    cuModuleLoadData(library, image)


def cuModuleUnload(module):
    _destroy(module, Module)


cuLibraryUnload = cuModuleUnload


def cuModuleGetFunction(function, module, name):
    put(function, new_handle(Function(_find(module, Module).image, ctypes.string_at(name).decode())))


cuLibraryGetKernel = cuModuleGetFunction


def cuKernelGetFunction(function, kernel):
    put(function, new_handle(_find(kernel, Function)))


def cuFuncGetAttribute(value, attribute: Int, function):
    put(value, 1024 if attribute == 0 else 0, Int)  # the most threads in a block


cuKernelGetAttribute = cuFuncGetAttribute


def _launch_work(function, shape, parameters):
    """Returns the work of a launch, with its arguments copied. `shape` is (*grid, *block, shared bytes)."""
    function = _find(function, Function)
    (kernel, races), grid, block = sources.decode(function.image, function.entry), shape[:3], shape[3:6]
    pointers = host(parameters, len(kernel.parameters), np.uint64).tolist()
    values = [host(at, each.size).tobytes() for at, each in zip(pointers, kernel.parameters, strict=True)]
    ptx.check_launch(kernel, grid, block, list(map(len, values)), shape[6])

    def work():
        launch = ptx.launch(kernel, memory, grid, block, values, shape[6], races=races)
        return SETTINGS.kernel_s + launch.instructions * SETTINGS.instruction_s, launch

    return work


def cuLaunchKernel(function, x: Int, y: Int, z: Int, i: Int, j: Int, k: Int, shared: Int, stream, parameters):
    work = _launch_work(function, (x, y, z, i, j, k, shared), parameters)
    timeline.queue(stream_of(stream), work, SETTINGS.launch_s)


def cuLaunchKernelEx(config, function, parameters):
    stream = int(host(config + 32, 1, np.uint64)[0])
    cuLaunchKernel(function, *host(config, 7, np.uint32).tolist(), stream, parameters)


# Streams and events


def cuStreamCreate(stream, flags: Int):
    put(stream, new_handle(timeline.new_stream(is_blocking=not flags & 1)))


def cuStreamDestroy(stream):
    _destroy(stream, Stream)


def cuStreamGetCtx(stream, context):
    stream_of(stream)
    put(context, _CONTEXT)


def cuStreamSynchronize(stream):
    timeline.wait_for_stream(stream_of(stream))


def cuStreamWaitEvent(stream, event, flags: Int):
    timeline.follow(stream_of(stream), _find(event, Event))


def cuEventCreate(event, flags: Int):
    put(event, new_handle(Event(has_timing=not flags & 2)))


def cuEventDestroy(event):
    _destroy(event, Event)


def cuEventRecord(event, stream):
    timeline.record(_find(event, Event), stream_of(stream))


def cuEventQuery(event):
    _demand(timeline.end_of(timeline.task_of(_find(event, Event))) <= timeline.now, "NOT_READY")


def cuEventSynchronize(event):
    timeline.wait_for(timeline.task_of(_find(event, Event)))


def cuEventElapsedTime(milliseconds, start, end):
    events = [_find(each, Event) for each in (start, end)]
    _demand(all(each.task and each.has_timing for each in events), "INVALID_HANDLE", "an event has no time")
    cuEventQuery(start)
    cuEventQuery(end)
    put(milliseconds, 1e3 * (events[1].task.ended_at - events[0].task.ended_at), ctypes.c_float)


# Graphs


def cuStreamBeginCapture(stream, mode: Int):
    timeline.begin_capture(stream_of(stream), mode)


def cuThreadExchangeStreamCaptureMode(mode):
    held, thread = host(mode, 1, np.int32), threading.get_ident()
    timeline.modes[thread], held[0] = int(held[0]), timeline.modes.get(thread, 0)


def cuStreamIsCapturing(stream, status):
    capture = stream_of(stream).capture
    put(status, 0 if not capture else 2 if capture.is_invalid else 1, Int)


def cuStreamGetCaptureInfo(stream, status, number, graph):
    cuStreamIsCapturing(stream, status)
    if (capture := stream_of(stream).capture) and not capture.is_invalid:
        put(number, id(capture))
        put(graph, new_handle(capture))


cuStreamGetCaptureInfo_v3 = cuStreamGetCaptureInfo


def cuStreamEndCapture(stream, graph):
    put(graph, 0)
    capture = timeline.end_capture(stream_of(stream))
    put(graph, new_handle(Graph(capture.nodes, capture.after)))


def cuGraphCreate(graph, flags: Int):
    put(graph, new_handle(Graph()))


def cuGraphDestroy(graph):
    _destroy(graph, Graph)


def cuGraphGetNodes(graph, nodes, number):
    _demand(not nodes, "NOT_SUPPORTED", "the stand-in only counts nodes")
    put(number, len(_find(graph, Graph, Capture).nodes))


def cuGraphAddKernelNode(node, graph, waits, number, launch):
    graph, earlier = (
        _find(graph, Graph),
        [_find(each, Node) for each in host(waits, number, np.uint64).tolist()],
    )
    _demand(all(each.graph is graph for each in earlier), "INVALID_VALUE", "a node is of another graph")
    function, *_, parameters = host(launch, 6, np.uint64).tolist()
    graph.nodes.append(_launch_work(function, host(launch + 8, 7, np.uint32).tolist(), parameters))
    graph.after.append([each.number for each in earlier])
    put(node, new_handle(Node(graph, len(graph.nodes) - 1)))


def cuGraphInstantiateWithFlags(executable, graph, flags):
    graph = _find(graph, Graph)
    put(executable, new_handle(Executable(replaying(graph.nodes, graph.after))))


def cuGraphLaunch(executable, stream):
    if capture := stream_of(stream).capture:
        capture.break_off("STREAM_CAPTURE_UNSUPPORTED", "the launch of a graph cannot be captured")
    timeline.queue(stream_of(stream), _find(executable, Executable).work, SETTINGS.launch_s)


def cuGraphExecDestroy(executable):
    _destroy(executable, Executable)
