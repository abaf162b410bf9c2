"""A stand-in for `benchbook.kernels.cuda.driver.Driver` that runs the compiled PTX in the interpreter."""

import os
from dataclasses import dataclass
from functools import cache

import numpy as np
import ptx
import pytest
from benchbook.kernels.cuda import driver
from benchbook.kernels.cuda.errors import OutOfMemory, Unavailable
from benchbook.kernels.cuda.launch import Device

DEVICE = Device("PTX interpreter", capability=(9, 0), multiprocessors=4, memory_bytes=2**32)

decoded = cache(ptx.load)


class MissingEdge(ptx.Race):
    """Two nodes of a graph touch the same memory, and the graph lets them run at once."""


@dataclass
class Graph:
    calls: tuple
    unordered: list[list[int]]  # for each call, the earlier ones from which no path leads to it
    destroyed: bool = False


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

    def fill(self, address, value, count):
        if address % 4:
            raise ptx.Misaligned(f"fills words from address {address:#x}")
        self.memory.write(int(address), np.full(count, value, np.float32))

    def load(self, compiled):
        return decoded(compiled.ptx, compiled.entry)

    def launch(self, call):
        self._run(call)

    def build_graph(self, calls, after):
        ancestors = []
        for node, (call, earlier) in enumerate(zip(calls, after, strict=True)):
            sizes = [each.nbytes for each in call.arguments]
            ptx.check_launch(call.function, call.grid, call.block, sizes, call.shared_bytes)
            if len(set(earlier)) < len(earlier) or not all(0 <= each < node for each in earlier):
                raise ptx.BadLaunch(f"node {node} must wait for distinct earlier nodes, not {list(earlier)}")
            ancestors.append(set(earlier).union(*(ancestors[each] for each in earlier)))
        unordered = [sorted(set(range(node)) - before) for node, before in enumerate(ancestors)]
        return Graph(tuple(calls), unordered)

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
        """Runs the nodes in order, and checks by what they touched that no other order could differ."""
        if graph.destroyed:
            raise ptx.BadLaunch("the graph has been destroyed")
        watched = {node for node, others in enumerate(graph.unordered) if others}.union(*graph.unordered)
        footprints, instructions = {}, 0
        for node, call in enumerate(graph.calls):
            run = self._run(call)
            instructions += run.instructions
            if node in watched:
                footprints[node] = ptx.Footprint(run.log)
            for other in graph.unordered[node]:
                if found := footprints[node].conflict(footprints[other]):
                    first, second = (f"node {i} ({graph.calls[i].function.name})" for i in (other, node))
                    raise MissingEdge(
                        f"no path leads from {first} to {second}, "
                        f"but both touch byte {found[1]} of {found[0]}, and one writes it"
                    )
        return instructions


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
