"""One repetition of a cell, in the steps that the supervisor orders: set up, warm up, sample, check again."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from math import ceil
from statistics import median
from typing import Any

from threadpoolctl import threadpool_info

from ...kernels.problems import Pass
from ..engines.interface import Program
from ..engines.launching import FROM_PYTHON, LAUNCH
from ..records.schema import Cell, Repetition, Settings, Timing
from ..workloads.answers import Reference
from ..workloads.interface import Definition
from .canary import Canary
from .draws import examiner_for
from .examiner import Examiner
from .heap import start_next_array_at
from .lone_calls import LoneCalls
from .memory import peak_resident_bytes
from .messages import Done, Order
from .sampling import LEAD_IN, LONG_CALL_S, Clock, Run, Warm, warm_up

# Layers are timed for this long before a sample, and for this long in all, but at least once.
_LAYERS_AT_A_TIME_S, _LAYERS_S = 0.02, 0.15


@dataclass
class _Pass:
    """A pass that is being timed."""

    name: Pass
    clock: Clock
    warm: Warm
    lead: Run | None  # It wakes the threads and fills the caches. A long call needs none.
    canary_s: float
    samples: list[float] = field(default_factory=list)
    layers: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    layers_left_s: float = _LAYERS_S


class Measurement:
    """Checks and times one cell here. It raises WrongAnswer, FalseTime, or whatever the engine raises."""

    def __init__(
        self,
        cell: Cell,
        settings: Settings,
        definition: Definition[Any],
        reference: Reference,
        clock: Clock,
        announce: Callable[[str], None],
    ) -> None:
        self._cell, self._settings, self._definition, self._reference = cell, settings, definition, reference
        self._clock, self._announce = clock, announce
        self._started, self._canary = datetime.now(UTC), Canary(cell.threads or 1)
        self._first_calls: dict[Pass, float] = {}
        self._timings: dict[Pass, Timing] = {}
        self._setup_s = self._wall_s = self._cpu_s = 0.0
        self._program: Program
        self._examiner: Examiner
        self._pass: _Pass

    def begin(self, prepare: Callable[[], Program], heap_offset: int | None = None) -> None:
        """Sets the engine up, and makes and checks the first call of each pass."""
        self._announce("setting up")
        start = time.perf_counter()
        self._program = prepare()
        self._setup_s = time.perf_counter() - start
        cell, seed = self._cell, self._settings.seed
        kind = examiner_for(self._definition)
        self._examiner = kind(self._program, self._definition, cell, seed, self._reference.draws, self._call)
        if heap_offset is not None and cell.problem.op != "network":  # Networks' engines align their memory.
            start_next_array_at(heap_offset)
        start = time.perf_counter()
        self._examiner.load()
        self._setup_s += time.perf_counter() - start
        for name in reversed(cell.passes):
            self._announce(f"making the first call of {name}")
            self._first_calls[name] = self._call(name)
            self._examiner.check_first_call(name)
        self._examiner.get_ready()

    def obey(self, order: Order) -> Done:
        """Takes any step but the last."""
        timed_s = 0.0
        match order.step:
            case "warm_up":
                assert order.name
                self._warm_up(order.name)
            case "lead_in":
                self._lead_in()
            case "sample":
                timed_s = self._sample()
            case "close":
                self._close(order.keep)
        return Done(timed_s=timed_s, cpu_s=time.process_time())

    def finish(self) -> Repetition:
        pools, peak_memory = _thread_pools(self._cell.threads), peak_resident_bytes()
        self._announce("timing lone calls on new inputs")
        for name in ("fw",) if self._cell.trains else self._cell.passes:  # A training step repeats nothing.
            timing, clock = self._timings[name], self._sample_clock()
            LoneCalls(self._program, self._examiner, clock, self._cell, name, timing).run()
        self._announce("checking again")
        self._examiner.check_again(self._announce)
        return Repetition(
            started=self._started,
            finished=datetime.now(UTC),
            setup_s=self._setup_s,
            compile_s=getattr(self._program, "compile_s", None),
            check_s=self._examiner.spent_s,
            timings=self._timings,
            checks=self._examiner.checks,
            unchecked=self._reference.unchecked,
            projections=self._examiner.projections,
            algorithms=self._examiner.algorithms(),
            thread_pools=pools,
            peak_memory_bytes=peak_memory,
        )

    def _call(self, name: Pass) -> float:
        """Makes one call on poisoned outputs, and returns its time on the host, with any compilation."""
        self._program.poison()
        start = time.perf_counter()
        self._clock.time(self._program.runner(name, 1))
        return time.perf_counter() - start

    def _sample_clock(self) -> Clock:
        from_python = self._program.algorithms().get(LAUNCH) == FROM_PYTHON
        return self._clock if from_python else self._clock.for_graphs()

    def _warm_up(self, name: Pass) -> None:
        self._announce(f"timing {name}")
        clock, pace = self._sample_clock(), self._canary.time()
        self._wall_s = self._cpu_s = 0.0
        self._program.poison()  # This spoils the answer of an engine that only hands back an earlier one.
        with self._counting_cpu():
            warm = warm_up(partial(self._program.runner, name), clock)
        self._examiner.check_spots(name, "on a repeated call")
        lead: Run | None = warm.run  # On a GPU, another number of calls would need another graph.
        if self._cell.engine.device == "cpu":
            lead = self._program.runner(name, ceil(LEAD_IN * warm.calls))
        self._pass = _Pass(name, clock, warm, lead if warm.call_s < LONG_CALL_S else None, pace)

    def _lead_in(self) -> None:
        """Does all that comes between two samples, so that neither clock counts it."""
        current = self._pass
        if current.samples:
            self._examiner.check_spots(current.name, "on a timed call")
        is_varied = self._examiner.vary(current.name)
        if current.lead:
            current.clock.time(current.lead)
        if self._cell.problem.op == "network" and current.layers_left_s > 0:
            self._time_layers(current)
        if not is_varied:  # An answer from before would still be right, so it is spoilt.
            self._program.poison()

    def _time_layers(self, current: _Pass) -> None:
        start, spent_s = time.perf_counter(), 0.0
        while spent_s < _LAYERS_AT_A_TIME_S and (step := self._program.layer_times(current.name)):
            for layer, seconds in step.items():
                current.layers[layer].append(seconds)
            spent_s = time.perf_counter() - start
        current.layers_left_s -= spent_s

    def _sample(self) -> float:
        current = self._pass
        with self._counting_cpu():
            timed_s = current.clock.time(current.warm.run)
        current.samples.append(timed_s / current.warm.calls)
        return timed_s

    def _close(self, keep: int | None) -> None:
        current, gpu = self._pass, self._clock.gpu_state()
        pace = (current.canary_s + self._canary.time()) / 2
        self._examiner.check_last_call(current.name)
        self._timings[current.name] = Timing(
            samples_s=tuple(current.samples[:keep]),
            calls_per_sample=current.warm.calls,
            first_call_s=self._first_calls[current.name],
            warmup_s=current.warm.warmup_s,
            canary_s=pace,
            own_cpus=self._cpu_s / self._wall_s if self._wall_s >= LONG_CALL_S else None,
            gpu=gpu,
            layers_s={layer: median(times) for layer, times in current.layers.items()},
        )

    @contextmanager
    def _counting_cpu(self) -> Iterator[None]:
        wall, cpu = time.perf_counter(), time.process_time()
        yield
        self._wall_s += time.perf_counter() - wall
        self._cpu_s += time.process_time() - cpu


def _thread_pools(threads: int | None) -> dict[str, int]:
    pools = {pool["prefix"]: pool["num_threads"] for pool in threadpool_info()}
    for name, size in pools.items():
        if threads and size > threads:
            raise RuntimeError(
                f"the engine raised the thread pool {name} to {size}, but this row says {threads}"
            )
    return pools
