"""A worker's use of the GPU apart from its engine: the clock and the peaks."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from ... import kernels
from ...kernels.cuda import driver
from ...platforms import nvml
from ..records.caveats import Caveat, Kind
from .cuda_clock import CudaClock, cache_filler
from .messages import Reply
from .sampling import Clock

_IDLE_SHARE = 0.1  # A desktop that only draws its screen stays below this.
_IDLE_WAIT_S = 3.0  # NVML reports on up to a second past, so our own last worker still shows at first.


@contextmanager
def clock(cold_cache: bool) -> Iterator[Clock]:
    gpu = driver.current()
    _forget_our_kernels()
    with nvml.watch(gpu.device.pci_bus_id) as gpu_state:
        yield CudaClock(gpu, gpu_state, cache_filler(gpu) if cold_cache else None)


def peaks() -> Reply:
    """A GPU that other work keeps busy has no peaks to show, and gets a warning instead."""
    from .gpu_peaks import of_gpu  # It loads the compiler's modules, which a repetition does without.

    bus_id, deadline = driver.describe().pci_bus_id, time.monotonic() + _IDLE_WAIT_S
    while (share := nvml.busy_share(bus_id) or 0.0) > _IDLE_SHARE:
        if time.monotonic() > deadline:
            detail = f"other work used {share:.0%} of it; stop that, and run with --again"
            return Reply(status="ok", warnings=(Caveat(Kind.BUSY_GPU, detail),))
        time.sleep(0.1)
    gpu = driver.current()
    return Reply(status="ok", peaks=of_gpu(gpu, CudaClock(gpu, nvml.GpuState).for_graphs()))


def _forget_our_kernels() -> None:
    """Unloads today's `kernels.cuda`, which the clock imported: an engine must get its snapshot's."""
    package = f"{kernels.__name__}.cuda"
    for name in [each for each in sys.modules if f"{each}.".startswith(f"{package}.")]:
        del sys.modules[name]
    vars(kernels).pop("cuda", None)
