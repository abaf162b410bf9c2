"""One repetition of a cell: set up, check, warm up, time, and check again."""

import resource
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_info

from ...kernels.problems import DATA, Pass, Problem
from ...platforms.load import Load
from ..engines.interface import Program
from ..engines.launching import FROM_PYTHON, LAUNCH
from ..records.schema import Cell, Check, Repetition, Settings, Timing
from ..workloads.answers import Answers, Expected
from ..workloads.definitions import definition_of
from ..workloads.interface import Inputs
from ..workloads.network import NetworkDefinition
from ..workloads.network_answers import CHECK_STEP, STEP_SIZE
from ..workloads.streams import Streams
from .canary import Canary
from .checks import MaybeFlipped, WrongAnswer, compare, projections
from .sampling import Clock, warm_up

_DRAWS = 3


class Measurement:
    """Checks and times one cell in this process. `run` raises WrongAnswer, or whatever the engine raises."""

    def __init__(
        self,
        cell: Cell,
        settings: Settings,
        answers: list[Answers],
        clock: Clock,
        announce: Callable[[str], None],
        model: Path | None = None,
    ) -> None:
        self._definition = definition_of(cell.problem, model)
        self._cell, self._settings, self._answers = cell, settings, answers
        self._clock, self._announce = clock, announce
        self._worst: dict[str, Check] = {}
        self._projections: dict[str, tuple[float, ...]] = {}
        self._check_s = 0.0
        self._program: Program

    def run(self, prepare: Callable[[], Program], with_layers: bool) -> Repetition:
        started, passes = datetime.now(UTC), self._cell.passes
        problem, canary = self._cell.problem, Canary(self._cell.threads or 1)
        trains = self._cell.trains
        self._announce("setting up")
        start = time.perf_counter()
        self._program = prepare()
        setup_s = time.perf_counter() - start
        inputs = self._inputs(0)
        start = time.perf_counter()
        # A network's first step has size zero, so the fw after it shows that the update keeps the weights.
        self._program.load(inputs | _step_size(0.0) if trains else inputs)
        setup_s += time.perf_counter() - start

        first_calls = {}
        for name in reversed(passes):
            self._announce(f"making the first call of {name}")
            first_calls[name] = self._call(name)
            self._check(name, 0, "on the first call")
        if trains:
            self._program.load(_step_size(STEP_SIZE))
        else:
            self._check_unaltered(inputs)
        timings = {name: self._time(name, first_calls[name], canary, with_layers) for name in passes}
        pools, peak_memory = _thread_pools(self._cell.threads), _peak_memory()

        self._announce("checking again")
        if isinstance(self._definition, NetworkDefinition) and trains:
            self._check_training(self._definition, inputs)
        else:
            self._check_unaltered(inputs)
            inputs.clear()
            self._check_new_inputs()
        return Repetition(
            started=started,
            finished=datetime.now(UTC),
            setup_s=setup_s,
            check_s=self._check_s,
            timings=timings,
            checks=tuple(self._worst.values()),
            unchecked=_why_unchecked(problem),
            projections=self._projections,
            algorithms=self._program.algorithms(),
            thread_pools=pools,
            peak_memory_bytes=peak_memory,
        )

    def _inputs(self, draw: int) -> Inputs:
        return self._definition.inputs(Streams(self._settings.seed, draw), self._cell.passes)

    def _call(self, name: Pass) -> float:
        """Makes one call on poisoned outputs, and returns its time on the host, with any compilation."""
        self._program.poison()
        start = time.perf_counter()
        self._clock.time(self._program.runner(name, 1))
        return time.perf_counter() - start

    def _time(self, name: Pass, first_call_s: float, canary: Canary, with_layers: bool) -> Timing:
        self._announce(f"timing {name}")
        from_python = self._program.algorithms().get(LAUNCH) == FROM_PYTHON
        clock = self._clock if from_python else self._clock.for_graphs()
        self._program.poison()  # This spoils the answer of an engine that only hands back an earlier one.
        pace = canary.time()
        load = Load()
        warm = warm_up(partial(self._program.runner, name), clock)
        samples = tuple(warm.sample(clock) for _ in range(self._settings.num_batches))
        gpu, (own_cpus, other_cpus) = self._clock.gpu_state(), load.cpus()
        pace = (pace + canary.time()) / 2
        if self._cell.problem.op != "network" or name == "fw":
            self._check(name, 0, "on the last timed call")
        elif not np.isfinite(self._program.read("loss")):  # The timed steps have moved the weights by now.
            raise WrongAnswer("on the last timed call, the loss is NaN or infinite")
        return Timing(
            samples_s=samples,
            calls_per_sample=warm.calls,
            first_call_s=first_call_s,
            warmup_s=warm.warmup_s,
            canary_s=pace,
            other_cpus=other_cpus,
            own_cpus=own_cpus,
            gpu=gpu,
            layers_s=self._program.layer_times(name) if with_layers else {},
        )

    def _check(self, name: Pass, draw: int, when: str) -> None:
        for expected in self._answers[draw].values():
            if expected.kind == "output" and name in ("fwbw", expected.made_by):
                self._compare(expected, when)

    def _compare(self, expected: Expected, when: str) -> None:
        with self._checking():
            try:
                check, folded = compare(expected, self._program.read(expected.name))
            except WrongAnswer as error:
                raise type(error)(f"{when}, {error}") from None
            rival = self._worst.setdefault(check.kind, check)
            self._worst[check.kind] = max(rival, check, key=lambda each: each.rel_error / each.limit)
            if check.kind == "output" and check.name not in self._projections:
                self._projections[check.name] = projections(folded)

    def _check_training(self, network: NetworkDefinition, inputs: Inputs) -> None:
        """Checks the gradients of a training step.

        A close call that went the other way fails again on the same inputs, and passes on others. A faulty
        engine does not do both.
        """
        answers = self._answers[0]
        for draw in range(1, _DRAWS + 1):
            if (doubt := self._check_step(inputs, answers)) is None:
                return
            if draw == _DRAWS or self._check_step(inputs, answers) is None:
                raise doubt
            self._announce("checking the gradients on other inputs")
            inputs.clear()
            with self._checking():
                answers = network.training_answers(Streams(self._settings.seed, draw))
                inputs = self._inputs(draw)

    def _check_step(self, inputs: Inputs, answers: Answers) -> MaybeFlipped | None:
        with self._checking():
            self._program.load(inputs | _step_size(CHECK_STEP))
            self._call("fwbw")
        try:
            for expected in answers.values():
                self._compare(expected, "in a training step after the timing")
        except MaybeFlipped as doubt:
            return doubt
        return None

    def _check_unaltered(self, inputs: Inputs) -> None:
        """Checks that the inputs are intact. Weights are left out: an engine may keep them only packed."""
        with self._checking():
            for name, values in inputs.items():
                if self._cell.problem.op == "network" and name != DATA:
                    continue
                if not np.array_equal(self._program.read(name), values):
                    raise WrongAnswer(f"the engine altered its input {name}")

    def _check_new_inputs(self) -> None:
        with self._checking():
            inputs = self._inputs(1)
            self._program.load(inputs)
        for name in self._cell.passes:
            with self._checking():
                self._call(name)
            self._check(name, 1, "on new inputs")

    @contextmanager
    def _checking(self) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self._check_s += time.perf_counter() - start


def _why_unchecked(problem: Problem) -> str | None:
    lacking = problem.model.lacking if problem.op == "network" and problem.model else ()
    return f"the reference has no layer for {', '.join(lacking)}" if lacking else None


def _step_size(size: float) -> Inputs:
    return {"step_size": np.array(size, np.float32)}


def _thread_pools(threads: int | None) -> dict[str, int]:
    pools = {pool["prefix"]: pool["num_threads"] for pool in threadpool_info()}
    for name, size in pools.items():
        if threads and size > threads:
            raise RuntimeError(
                f"the engine raised the thread pool {name} to {size}, but this row says {threads}"
            )
    return pools


def _peak_memory() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
