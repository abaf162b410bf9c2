"""Chooses among algorithms and tiles by timing each candidate briefly on the device, which is a trial.

A choice is kept on disk for each GPU model, code version and task, so that repetitions agree and start fast.
Trials run on buffers of their own, and only on a real driver.
"""

import hashlib
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from ..cache import cache_folder
from ..forking import share_out
from . import toolchain
from .compiler import compile_kernel, is_compiled
from .driver import Driver
from .errors import OutOfMemory
from .kept import keep, read_kept
from .launch import Device, Launch, Pointer, buffer_sizes
from .plans import Plan, Planner
from .plans.planner import Candidates, Choose, first
from .runtime import Graph, Memory, require_memory

# A shorter candidate is timed over several runs, or else the cost of launching its graph would dominate.
_SHORT_CANDIDATE_S = 150e-6
_SHORT_CANDIDATE_RUNS = 6
_TRIAL_VALUE = 1e-3  # zeros would draw less power than real data, and so run at higher clocks


def tuned(driver: Driver, plan: Callable[[Planner], Plan], choose: Choose | None = None) -> Plan:
    """Returns the fastest plan that fits in the free memory.

    If even the most frugal plan cannot run, this raises TooLarge or OutOfMemory before any trial.
    """
    device = driver.device
    toolchain.require(device.name, device.capability, device.driver_cuda)
    toolchain.libraries()
    leanest = plan(Planner(device, frugal=True))
    for launch in leanest.launches:
        launch.check(device)
    require_memory(driver, leanest.nbytes)
    choose = choose or (Trials(driver) if driver.real else first)
    for frugal in (False, True):
        try:
            candidate = plan(Planner(device, choose, frugal))
            require_memory(driver, candidate.nbytes)
        except OutOfMemory:
            continue
        return candidate
    return leanest


def compile_missing(driver: Driver, plan: Callable[[Planner], Plan], cores: int) -> None:
    """Compiles in parallel the uncached kernels of the plan, and of the candidates that trials would run."""
    device = driver.device
    toolchain.require(device.name, device.capability, device.driver_cuda)
    toolchain.libraries()
    tried: list[Launch] = []

    def note(task: str, candidates: Candidates) -> str:
        tried.extend(launch for candidate in candidates.values() for launch in candidate())
        return first(task, candidates)

    planned = plan(Planner(device, note if driver.real else first)).launches
    kernels = dict.fromkeys(launch.kernel for launch in (*planned, *tried))
    missing = [kernel for kernel in kernels if not is_compiled(kernel, device.capability)]
    share_out([partial(compile_kernel, kernel, device.capability) for kernel in missing], cores)


class Trials:
    """A `Choose` function that times every candidate, picks the fastest and keeps that choice on disk."""

    def __init__(self, driver: Driver) -> None:
        self._driver, self._folder = driver, _folder(driver.device)

    def __call__(self, task: str, candidates: Candidates) -> str:
        path = self._folder / hashlib.sha256(task.encode()).hexdigest()[:24]
        kept = read_kept(path)
        if kept is None or kept["choice"] not in candidates:
            times = self.times(candidates)
            kept = {"task": task, "choice": min(times, key=times.__getitem__), "seconds": str(times)}
            keep(path, kept)
        return kept["choice"]

    def times(self, candidates: Candidates) -> dict[str, float]:
        """Returns the seconds that each candidate takes."""
        planned = {name: launches() for name, launches in candidates.items()}
        sizes = buffer_sizes(
            pointer for each in planned.values() for launch in each for pointer in launch.pointers
        )
        memory = Memory(self._driver, sizes)
        for name, words in sizes.items():
            memory.fill(Pointer(name, words), _TRIAL_VALUE)
        return {name: self._seconds(memory, launches) for name, launches in planned.items()}

    def _seconds(self, memory: Memory, launches: Sequence[Launch]) -> float:
        once = Graph(memory, launches)
        seconds = min(self._driver.time([once.handle] * 2))
        if seconds > _SHORT_CANDIDATE_S:
            return seconds
        several = Graph(memory, launches, _SHORT_CANDIDATE_RUNS)
        return min(self._driver.time([several.handle] * 3)) / _SHORT_CANDIDATE_RUNS


def _folder(device: Device) -> Path:
    sources = Path(__file__).parent.rglob("*.py")
    return cache_folder("cuda-choices", sources, toolchain.identity(), device.name, device.multiprocessors)
