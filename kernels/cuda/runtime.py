"""Gives planned launches their memory and their code, and runs them."""

import weakref
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .arrays import Allocation
from .compiler import compile_kernel
from .driver import Call, Driver
from .errors import OutOfMemory
from .launch import WORD, Kernel, Launch, Pointer
from .ordering import dependencies, repeated

_functions: weakref.WeakKeyDictionary[Driver, dict[Kernel, Any]] = weakref.WeakKeyDictionary()


class Memory:
    """Allocates named buffers on the device. `borrowed` gives the addresses of those that the caller owns."""

    def __init__(
        self, driver: Driver, sizes: Mapping[str, int], borrowed: Mapping[str, int] | None = None
    ) -> None:
        self.driver = driver
        self._addresses = dict(borrowed or {})
        own = {name: words for name, words in sizes.items() if name not in self._addresses}
        if own:
            require_memory(driver, sum(own.values()) * WORD)
        self.allocations = {name: Allocation(driver, words) for name, words in own.items()}
        self._addresses.update({name: each.address for name, each in self.allocations.items()})

    def address(self, pointer: Pointer) -> int:
        return self._addresses[pointer.buffer] + pointer.offset * WORD if pointer.buffer else 0

    def upload(self, pointer: Pointer, array: NDArray[Any]) -> None:
        if array.itemsize != WORD or pointer.offset + array.size > pointer.size:
            raise ValueError(f"{pointer.buffer} cannot hold a {array.dtype} array of shape {array.shape}")
        if array.size:
            self.driver.upload(self.address(pointer), np.ascontiguousarray(array))

    def download(self, pointer: Pointer, words: int) -> NDArray[np.float32]:
        array = np.empty(words, np.float32)
        if array.size:
            self.driver.download(self.address(pointer), array)
        return array

    def fill(self, pointer: Pointer, value: float) -> None:
        """Fills the buffer with `value`, from the pointer's offset to its size."""
        if pointer.size > pointer.offset:
            self.driver.fill(self.address(pointer), value, pointer.size - pointer.offset)

    def bind(self, launch: Launch, function: Any = None) -> Call:
        """Turns a launch into a call with real addresses. A given `function` replaces the cached kernel."""
        launch.check(self.driver.device)
        arguments = tuple(map(self._scalar, launch.values))
        function = _function(self.driver, launch.kernel) if function is None else function
        return Call(function, launch.grid, launch.block, launch.shared_bytes, arguments)

    def run(self, launches: Sequence[Launch]) -> None:
        """Queues the launches one after another."""
        for launch in launches:
            self.driver.launch(self.bind(launch))

    def _scalar(self, value: Pointer | int | float) -> np.generic:
        if isinstance(value, Pointer):
            return np.uint64(self.address(value))
        return np.float32(value) if isinstance(value, float) else np.int32(value)


class Graph:
    """A CUDA graph that runs the launches `times` times in a row. Independent launches of a run overlap."""

    def __init__(self, memory: Memory, launches: Sequence[Launch], times: int = 1) -> None:
        self._memory = memory
        calls = [memory.bind(launch) for launch in launches]
        self.handle = memory.driver.build_graph(calls * times, repeated(dependencies(launches), times))
        weakref.finalize(self, memory.driver.destroy_graph, self.handle).atexit = False

    def __call__(self) -> None:
        self._memory.driver.replay(self.handle)


def require_memory(driver: Driver, needed: int) -> None:
    if needed > (free := driver.free_bytes()):
        raise OutOfMemory(
            f"too little GPU memory: this needs about {needed / 2**20:,.0f} MiB, "
            f"but {driver.device.name} has {free / 2**20:,.0f} MiB free"
        )


def _function(driver: Driver, kernel: Kernel) -> Any:
    loaded = _functions.setdefault(driver, {})
    if kernel not in loaded:
        loaded[kernel] = driver.load(compile_kernel(kernel, driver.device.capability))
    return loaded[kernel]
