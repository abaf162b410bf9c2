"""Times work on a GPU with events. The harness waits for the device; no engine is trusted to."""

import time
from collections.abc import Callable

from ...kernels.cuda.arrays import Allocation
from ...kernels.cuda.driver import Driver, Event
from ...kernels.cuda.launch import WORD
from ...platforms.nvml import GpuState
from .sampling import Clock, Run

# Waiting on an idle device takes a few microseconds. A longer wait means that work was still running on
# a stream which the events do not follow.
_IDLE_WAIT_S = 30e-6
# Each attempt at a cold sample queues this many flushes of L2 ahead of it.
_FLUSHES = (4, 16, 64, 256, 512)


def cache_filler(gpu: Driver) -> Allocation:
    """Allocates four times the size of L2, so that writing it all evicts everything else."""
    return Allocation(gpu, 4 * gpu.device.l2_bytes // WORD)


class CudaClock:
    """Times a call from its start on the host until the whole device is idle.

    With a `filler`, a sample is one call on a cold cache: writing the filler beforehand flushes L2.
    """

    def __init__(
        self, gpu: Driver, gpu_state: Callable[[], GpuState], filler: Allocation | None = None
    ) -> None:
        self.least_sample_s = 0.0 if filler else 0.002
        self._gpu, self._gpu_state, self._filler = gpu, gpu_state, filler
        self._start, self._end = Event(), Event()

    def time(self, run: Run) -> float:
        self._flush(1)
        self._gpu.synchronize()
        self._start.record()
        run()
        self._gpu.synchronize()
        self._end.record()
        self._end.wait()
        return self._end.seconds_since(self._start)

    def for_graphs(self) -> Clock:
        return _GraphClock(self._gpu, self._gpu_state, self._filler)

    def gpu_state(self) -> GpuState:
        return self._gpu_state()

    def _flush(self, times: int) -> None:
        if self._filler:
            for _ in range(times):
                self._gpu.fill(self._filler.address, 0.0, self._filler.words)


class _GraphClock(CudaClock):
    """Times a run that only queues work on the default stream, by the device's time for that work.

    A cold sample may be as brief as its launch. So it is queued behind flushes that keep the device busy,
    and counts only if all of it was in the queue before the device came to its start.
    """

    def time(self, run: Run) -> float:
        for flushes in _FLUSHES:
            self._gpu.synchronize()
            self._flush(flushes)
            self._start.record()
            run()
            self._end.record()
            if not (self._filler and self._start.is_reached()):
                return self._finish()
        raise RuntimeError(
            "a cold sample would include its launch, since the GPU starts before the launch has returned; "
            "unset CUDA_LAUNCH_BLOCKING, or turn cold_cache off"
        )

    def _finish(self) -> float:
        self._end.wait()
        ended = time.perf_counter()
        self._gpu.synchronize()
        overhang = time.perf_counter() - ended
        return self._end.seconds_since(self._start) + (overhang if overhang > _IDLE_WAIT_S else 0.0)
