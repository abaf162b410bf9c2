"""A stand-in for `benchbook.kernels.cuda.driver.Driver` that runs the compiled PTX in the interpreter."""

import os
from dataclasses import replace
from functools import cache

import numpy as np
import ptx
import pytest
from benchbook.kernels.cuda import driver
from benchbook.kernels.cuda.errors import OutOfMemory, Unavailable
from benchbook.kernels.cuda.launch import Device

DEVICE = Device("PTX interpreter", capability=(9, 0), multiprocessors=4, memory_bytes=2**32)

decoded = cache(ptx.load)


class InterpretedDriver:
    """Work runs at once, so a kernel's `ptx.Fault` comes straight out of `launch` or `replay`."""

    real = False

    def __init__(self, device=DEVICE):
        self.device = device
        self.memory = ptx.GlobalMemory()

    def activate(self):
        """There is no context to make current."""

    def synchronize(self):
        """Nothing is ever queued."""

    def free_bytes(self):
        return self.device.memory_bytes - sum(each.size for each in list(self.memory.allocations.values()))

    def allocate(self, nbytes):
        if nbytes < 1:
            raise ValueError(f"a driver refuses to allocate {nbytes} bytes")
        if nbytes > self.free_bytes():
            raise OutOfMemory(
                f"the GPU ran out of memory: {nbytes:,} bytes wanted, {self.free_bytes():,} free"
            )
        return self.memory.allocate(int(nbytes))

    def free(self, address):
        self.memory.free(int(address))

    def upload(self, address, array):
        self.memory.write(int(address), _raw(array))

    def download(self, address, array):
        _raw(array)[:] = self.memory.read(int(address), array.nbytes)

    def copy(self, target, source, nbytes):
        self.memory.write(int(target), self.memory.read(int(source), nbytes))

    def fill(self, address, value, count):
        if address % 4:
            raise ptx.Misaligned(f"fills words from address {address:#x}")
        self.memory.write(int(address), np.full(count, value, np.float32))

    def load(self, compiled):
        return decoded(compiled.ptx, compiled.entry)

    def launch(self, call):
        self._run(call)

    def build_graph(self, calls, after):
        for call in calls:
            sizes = [each.nbytes for each in call.arguments]
            ptx.check_launch(call.function, call.grid, call.block, sizes, call.shared_bytes)
        return ptx.Graph(calls, after)

    def replay(self, graph):
        self._replay(graph)

    def destroy_graph(self, graph):
        graph.destroyed = True

    def time(self, graphs):
        """Not times, but counts of executed instructions. They are good for choosing a tile, and no more."""
        return [float(self._replay(graph)) for graph in graphs]

    def _run(self, call):
        return ptx.launch(
            call.function, self.memory, call.grid, call.block, call.arguments, call.shared_bytes
        )

    def _replay(self, graph):
        return sum(launch.instructions for launch in graph.replay(self._run))


def interpreting(capability):
    return InterpretedDriver(replace(DEVICE, capability=capability))


def real_or_interpreted():
    """The real driver where a GPU works. With BENCHBOOK_REQUIRE_GPU=1, the lack of one fails the test."""
    try:
        return driver.current()
    except Unavailable as error:
        reason = error.args[0]
    if os.environ.get("BENCHBOOK_REQUIRE_GPU") == "1":
        pytest.fail(f"BENCHBOOK_REQUIRE_GPU is set, but {reason}", pytrace=False)
    return InterpretedDriver()


def _raw(array):
    """The array's own bytes, which is all that a real driver sees of it."""
    if not array.flags.c_contiguous:
        raise ValueError("a driver copies only C-contiguous arrays")
    return array.reshape(-1).view(np.uint8)
