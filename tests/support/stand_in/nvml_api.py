"""The functions of NVIDIA's management library that the probe and the harness call, as in nvml.h."""

import ctypes
from functools import cache

import numpy as np

from .abi import Int, c_function, host, put, put_text
from .settings import NAME, SETTINGS

_NOT_FOUND = 6


@cache
def address_of(symbol):
    function = globals()[symbol.removesuffix("_v2")]
    return c_function(function, function)


def nvmlInitWithFlags(flags: Int):
    """There is nothing to start."""


def nvmlShutdown():
    """There is nothing to end."""


def nvmlSystemGetDriverVersion(text, size: Int):
    put_text(text, size, "0.0")


def nvmlDeviceGetCount(number):
    put(number, 1, Int)


def nvmlDeviceGetHandleByIndex(index: Int, device):
    put(device, 1)


def nvmlDeviceGetHandleByPciBusId(text, device):
    put(device, 1)
    return 0 if ctypes.string_at(text).endswith(b":01:00.0") else _NOT_FOUND


def nvmlDeviceGetName(device, text, size: Int):
    put_text(text, size, NAME)


def nvmlDeviceGetMemoryInfo(device, total_free_used):
    host(total_free_used, 3, np.uint64)[:] = SETTINGS.memory_bytes, SETTINGS.memory_bytes, 0


def nvmlDeviceGetCudaComputeCapability(device, major, minor):
    put(major, SETTINGS.capability[0], Int)
    put(minor, SETTINGS.capability[1], Int)


def nvmlDeviceGetUtilizationRates(device, gpu_and_memory):
    host(gpu_and_memory, 2, np.uint32)[:] = SETTINGS.busy_percent


def nvmlDeviceGetCurrentClocksEventReasons(device, reasons):
    put(reasons, 0)


def nvmlDeviceGetClockInfo(device, kind: Int, megahertz):
    put(megahertz, 1000, Int)


def nvmlDeviceGetTemperature(device, sensor: Int, celsius):
    put(celsius, 40, Int)
