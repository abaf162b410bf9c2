"""Reads NVIDIA GPUs through NVML, which sees all that are installed, even those hidden from CUDA."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, TypeVar

import pynvml

from .facts import Gpu

T = TypeVar("T")

# Bits of nvmlDeviceGetCurrentClocksEventReasons that mean the GPU was held below its usual clock.
_THROTTLES = {
    0x04: "power cap",
    0x08: "hardware slowdown",
    0x20: "thermal slowdown",
    0x40: "hardware thermal slowdown",
    0x80: "power brake",
}


@dataclass(frozen=True)
class GpuState:
    sm_mhz: int | None = None
    memory_mhz: int | None = None
    celsius: int | None = None
    throttled_by: tuple[str, ...] | None = None


class Nvml:
    """Has one method for each GPU fact in `Machine`, like `Linux`."""

    def gpus(self) -> tuple[Gpu, ...]:
        with _session():
            return tuple(
                _gpu(pynvml.nvmlDeviceGetHandleByIndex(i)) for i in range(pynvml.nvmlDeviceGetCount())
            )

    def gpu_driver(self) -> str:
        with _session():
            return str(pynvml.nvmlSystemGetDriverVersion())


@contextmanager
def watch(pci_bus_id: str) -> Iterator[Callable[[], GpuState]]:
    """Yields a function that reads the GPU's clocks and throttling. What NVML cannot tell is None."""
    try:
        pynvml.nvmlInit()
        handle = pynvml.nvmlDeviceGetHandleByPciBusId(pci_bus_id)
    except pynvml.NVMLError:
        yield GpuState
        return
    try:
        yield lambda: _state(handle)
    finally:
        pynvml.nvmlShutdown()


def busy_share(pci_bus_id: str) -> float | None:
    """Returns the share of the last second or less in which any kernel ran, or None if NVML cannot tell."""
    with suppress(LookupError), _session():
        handle = pynvml.nvmlDeviceGetHandleByPciBusId(pci_bus_id)
        return float(pynvml.nvmlDeviceGetUtilizationRates(handle).gpu) / 100
    return None


def _state(handle: Any) -> GpuState:
    reasons = _optional(lambda: pynvml.nvmlDeviceGetCurrentClocksEventReasons(handle))
    return GpuState(
        _optional(lambda: pynvml.nvmlDeviceGetClockInfo(handle, pynvml.NVML_CLOCK_SM)),
        _optional(lambda: pynvml.nvmlDeviceGetClockInfo(handle, pynvml.NVML_CLOCK_MEM)),
        _optional(lambda: pynvml.nvmlDeviceGetTemperature(handle, pynvml.NVML_TEMPERATURE_GPU)),
        None if reasons is None else tuple(name for bit, name in _THROTTLES.items() if reasons & bit),
    )


def _gpu(handle: Any) -> Gpu:
    return Gpu(
        pynvml.nvmlDeviceGetName(handle),
        _optional(lambda: int(pynvml.nvmlDeviceGetMemoryInfo(handle).total)),  # refused under MIG
        _optional(lambda: ".".join(map(str, pynvml.nvmlDeviceGetCudaComputeCapability(handle)))),
    )


def _optional(query: Callable[[], T]) -> T | None:
    try:
        return query()
    except pynvml.NVMLError:
        return None


@contextmanager
def _session() -> Iterator[None]:
    try:
        pynvml.nvmlInit()
        try:
            yield
        finally:
            pynvml.nvmlShutdown()
    except pynvml.NVMLError as error:
        raise LookupError(f"NVML: {error}") from None
