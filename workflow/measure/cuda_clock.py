"""Times work on a GPU with events. The harness waits for the device; no engine is trusted to."""

import ctypes
import time
from collections.abc import Callable

from ...platforms.libcuda import Libcuda
from ...platforms.nvml import GpuState
from .sampling import Run

# Waiting on an idle device takes a few microseconds. A longer wait means that work was still running on
# a stream which the events do not follow.
_IDLE_WAIT_S = 30e-6


class CudaClock:
    """With `cold_cache`, L2 is flushed before each sample, and a sample is one call."""

    def __init__(self, cuda: Libcuda, gpu_state: Callable[[], GpuState], cold_cache: bool = False) -> None:
        self._cuda, self._gpu_state = cuda, gpu_state
        cuda.use_primary_context()
        self.least_sample_s = 0.0 if cold_cache else 0.002
        self._start, self._end = (cuda.make("cuEventCreate", ctypes.c_void_p, 0) for _ in range(2))
        self._flush_bytes = 4 * cuda.device().l2_bytes if cold_cache else 0
        self._flush = cuda.allocate(self._flush_bytes) if cold_cache else None

    def time(self, run: Run) -> float:
        call = self._cuda.call
        if self._flush is not None:
            call("cuMemsetD8Async", self._flush, 0, ctypes.c_size_t(self._flush_bytes), None)
        call("cuCtxSynchronize")
        call("cuEventRecord", self._start, None)
        run()
        call("cuEventRecord", self._end, None)
        call("cuEventSynchronize", self._end)
        ended = time.perf_counter()
        call("cuCtxSynchronize")
        overhang = time.perf_counter() - ended
        milliseconds = self._cuda.make("cuEventElapsedTime", ctypes.c_float, self._start, self._end).value
        return float(milliseconds) / 1e3 + (overhang if overhang > _IDLE_WAIT_S else 0.0)

    def gpu_state(self) -> GpuState:
        return self._gpu_state()
