"""Makes and times the single calls by which `remembering.py` judges one pass."""

import random
import time
from dataclasses import dataclass, field
from functools import partial
from math import ceil

from ...kernels.lazy_numpy import Array
from ...kernels.problems import Pass
from ...platforms.load import Load
from ...platforms.noise import BUSY_CPUS
from ..engines.interface import Program
from ..records.schema import Cell, Timing
from ..workloads.definitions import definition_of
from ..workloads.interface import Inputs
from ..workloads.streams import Streams
from .examiner import Examiner
from .remembering import require_no_memory, require_no_rest
from .sampling import LEAD_IN, LONG_CALL_S, Clock

_PAUSE_S = 1e-4
_RANDOM = random.SystemRandom()  # An engine cannot seed this.


@dataclass
class _Draw:
    streams: Streams
    spots: dict[str, Array] = field(default_factory=dict)  # what the first call on these inputs gave


class LoneCalls:
    """Nothing is poisoned here, since that would tell an engine which calls are checked."""

    def __init__(
        self, program: Program, examiner: Examiner, clock: Clock, cell: Cell, name: Pass, timing: Timing
    ) -> None:
        self._program, self._examiner, self._clock = program, examiner, clock
        self._cell, self._name, self._timing = cell, name, timing
        self._once, self._writing_s = program.runner(name, 1), 0.0
        self._held: dict[Streams, Inputs] = {}  # the last two draws at most

    def run(self) -> None:
        known = [self._examiner.unseen]

        def draw() -> _Draw:
            drawn = _Draw(known.pop() if known else Streams(_RANDOM.getrandbits(63)))
            self._held = dict(list(self._held.items())[-1:])
            self._held[drawn.streams] = self._examiner.fresh(self._name, drawn.streams)
            return drawn

        may_branch = definition_of(self._cell.problem).may_branch()
        cleared = require_no_memory(self._timing.value, self._on, draw, may_branch)
        if self._cell.engine.device == "cpu" and self._timing.calls_per_sample > 1:
            for pause_s in {_PAUSE_S, max(_PAUSE_S, self._writing_s)}:
                require_no_rest(pause_s, self._cell.threads or 1, self._after, partial(_is_quiet, Load()))
        inputs = self._held.get(cleared.streams)
        self._held.clear()
        inputs = inputs or self._examiner.fresh(self._name, cleared.streams)
        self._examiner.check_lone_call(self._name, cleared.streams, inputs, cleared.spots)

    def _lead_in(self) -> float:
        """Warms the engine on the inputs that it holds, and returns the time of a call."""
        if self._cell.engine.device != "cpu":  # Another number of calls would need another graph.
            return self._clock.time(self._once)
        most = ceil(LEAD_IN * self._timing.calls_per_sample)
        calls = most + _RANDOM.randrange(min(most, 4) + 1)  # So no engine can count its way to the next call.
        return self._clock.time(self._program.runner(self._name, calls)) / calls

    def _on(self, drawn: _Draw) -> float:
        if self._timing.value < LONG_CALL_S:
            self._lead_in()
        start = time.perf_counter()
        self._examiner.rewrite(self._held[drawn.streams])
        self._writing_s = time.perf_counter() - start
        call_s = self._clock.time(self._once)
        spots = self._examiner.read_spots(self._name)
        drawn.spots = drawn.spots or spots
        return call_s

    def _after(self, pause_s: float) -> tuple[float, float]:
        looped_s, end = self._lead_in(), time.perf_counter() + pause_s
        while time.perf_counter() < end:
            pass
        return looped_s, self._clock.time(self._once)


def _is_quiet(load: Load) -> bool:
    _, others = load.cpus()
    return others is not None and others <= BUSY_CPUS
