"""The stand-in refuses what the driver's documentation says that a driver refuses.

Where there is a GPU, the same cases run on the real driver, which checks them against it.
"""

import pytest
from with_gpu import python, use_any_gpu, use_stand_in

SETUP = """
import threading
import numpy as np
from cuda.bindings import driver as d

def ok(returned):
    assert not returned[0], returned
    return returned[-1]

def elsewhere(call):
    results = []
    thread = threading.Thread(target=lambda: results.append(call()))
    thread.start()
    thread.join()
    return results[0]

def begin(stream, mode=0):
    return d.cuStreamBeginCapture(stream, d.CUstreamCaptureMode(mode))

def exchange(mode):
    return d.cuThreadExchangeStreamCaptureMode(d.CUstreamCaptureMode(mode))

def fill(stream, value=1):
    return d.cuMemsetD32Async(memory, value, 1, stream)

def fork(source, target):
    event = ok(d.cuEventCreate(0))
    ok(d.cuEventRecord(event, source))
    return d.cuStreamWaitEvent(target, event, 0)

def read():
    value = np.zeros(1, np.int32)
    ok(d.cuMemcpyDtoH(value, memory, 4))
    return int(value[0])

uninitialised = d.cuDeviceGet(0)
ok(d.cuInit(0))
ok(d.cuCtxSetCurrent(context := ok(d.cuDevicePrimaryCtxRetain(0))))
blocking, free, other = (ok(d.cuStreamCreate(flags)) for flags in (0, 1, 1))
memory, event = ok(d.cuMemAlloc(4)), ok(d.cuEventCreate(0))
end = d.cuStreamEndCapture
"""
SPOILT = "STREAM_CAPTURE_INVALIDATED"
# Calls, and the statuses of those that do not succeed.
RULES = {
    "uninitialised": ["NOT_INITIALIZED"],
    "elsewhere(lambda: d.cuMemAlloc(4))": ["INVALID_CONTEXT"],
    "d.cuMemAlloc(0)": ["INVALID_VALUE"],
    "d.cuEventElapsedTime(event, event)": ["INVALID_HANDLE"],
    "begin(0)": ["STREAM_CAPTURE_UNSUPPORTED"],
    "begin(blocking), fill(0), fill(blocking), end(blocking)": ["STREAM_CAPTURE_IMPLICIT", SPOILT, SPOILT],
    "begin(free), fill(0), fill(free), end(free)": [],
    "begin(free), d.cuMemAlloc(4), end(free)": ["STREAM_CAPTURE_UNSUPPORTED", SPOILT],
    "begin(free, 2), d.cuMemAlloc(4), end(free)": [],
    "begin(free, 1), exchange(2), d.cuMemAlloc(4), exchange(0), end(free)": [],
    "begin(free, 1), d.cuStreamSynchronize(other), end(free)": ["STREAM_CAPTURE_UNSUPPORTED", SPOILT],
    "begin(free, 2), d.cuStreamSynchronize(other), end(free)": [],
    "begin(free, 2), d.cuStreamSynchronize(free), end(free)": ["STREAM_CAPTURE_UNSUPPORTED", SPOILT],
    "begin(free, 2), d.cuCtxSynchronize(), end(free)": ["STREAM_CAPTURE_UNSUPPORTED", SPOILT],
    "begin(free, 2), d.cuEventRecord(event, free), d.cuEventQuery(event), end(free)": [
        "CAPTURED_EVENT",
        SPOILT,
    ],
    "begin(free), fork(free, other), fill(other), fork(other, free), end(free)": [],
    "begin(free), fork(free, other), fill(other), end(free)": ["STREAM_CAPTURE_UNJOINED"],
}


def test_each_rule_gives_its_status(monkeypatch):
    use_any_gpu(monkeypatch)
    cases = ", ".join(f"[{calls}]" for calls in RULES)
    source = f"answer([[r[0].name.removeprefix('CUDA_ERROR_') for r in case if r[0]] for case in [{cases}]])"
    assert dict(zip(RULES, python(SETUP + source), strict=True)) == RULES


@pytest.mark.parametrize(
    ("calls", "value"),
    [
        ("fill(blocking)", 1),
        ("fill(free)", 0),
        ("fill(free), d.cuCtxSynchronize()", 1),
        ("fill(free), fork(free, 0)", 1),
        ("begin(free), fill(free), end(free), d.cuCtxSynchronize()", 0),
        ("begin(free), fill(free), d.cuGraphLaunch(ok(d.cuGraphInstantiate(ok(end(free)), 0)), 0)", 1),
    ],
)
def test_work_is_done_only_once_something_waits_for_it(monkeypatch, calls, value):
    use_stand_in(monkeypatch)
    assert python(f"{SETUP}\nfill(0, 0), read()\n{calls}\nanswer(read())") == value
