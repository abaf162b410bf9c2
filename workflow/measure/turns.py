"""Hands out the samples of one repetition among workers that are all alive. Only one runs at a time."""

import random
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from statistics import median

from ...kernels.problems import Pass
from ...platforms.load import Load
from .child import Worker
from .messages import Done, Order, Reply, Request

# The supervisor's time for a sample includes two messages, so it is a little longer than the
# worker's. If it is always longer than this, after this many further samples, the worker's clock is false.
_CLOCK_MARGIN, _CLOCK_MARGIN_S, _CLOCK_TRIES = 1.05, 1.5e-3, 40


@dataclass(frozen=True)
class Extra:
    """Asks for more samples than `num_batches`: up to `most` of each pass, if they fit in `seconds`."""

    most: int = 0
    seconds: float = 0.0


@dataclass
class Side:
    """An engine's worker, ready and suspended. `reply` is set once it has ended."""

    worker: Worker
    request: Request
    reply: Reply | None = None
    cpu_s: float = 0.0
    other_cpus: dict[Pass, float | None] = field(default_factory=dict)
    # Each sample of the present pass has the worker's time for it, and the supervisor's.
    samples: list[tuple[float, float]] = field(default_factory=list)

    @contextmanager
    def turn(self) -> Iterator[None]:
        self.worker.resume()
        yield
        self.worker.suspend()

    def ask(self, message: Order | Request) -> Done:
        answer = self.reply or self.worker.ask(message)
        if isinstance(answer, Reply):
            self.reply = answer
            return Done()
        self.cpu_s = answer.cpu_s
        return answer

    def sample(self) -> None:
        with self.turn():
            self.ask(Order(step="lead_in"))
            start = time.perf_counter()
            done = self.ask(Order(step="sample"))
            self.samples.append((done.timed_s, time.perf_counter() - start))


def take_turns(sides: Sequence[Side], extra: Extra) -> list[Reply]:
    """Runs each side's repetition to its end. One that fails drops out, and the others go on."""
    for side in sides:
        with side.turn():
            side.ask(side.request)
        side.worker.find_descendants()
    # A network's fw comes before its fwbw, which moves the weights.
    for name in sorted({name for side in sides for name in side.request.task.cell.passes}):
        _time_pass(name, [side for side in _alive(sides) if name in side.request.task.cell.passes], extra)
    for side in _alive(sides):
        with side.turn():
            side.ask(Order(step="finish"))
    return [_with_load(side) for side in sides]


def _time_pass(name: Pass, sides: Sequence[Side], extra: Extra) -> None:
    if not sides:
        return
    load, cpu_s = Load(sides[0].request.task.settings.cpus), sum(side.cpu_s for side in sides)
    for side in sides:
        side.samples.clear()
        with side.turn():
            side.ask(Order(step="warm_up", name=name))
        side.worker.find_descendants()
    deadline = time.monotonic() + extra.seconds
    while True:
        most = extra.most if time.monotonic() < deadline else 0
        due = [s for s in _alive(sides) if len(s.samples) < max(most, s.request.task.settings.num_batches)]
        if not due:
            break
        for side in random.sample(due, len(due)):
            side.sample()
    _, others = load.cpus(sum(side.cpu_s for side in sides) - cpu_s)
    for side in _alive(sides):
        side.other_cpus[name], count = others, len(side.samples)
        if side.request.task.cell.engine.device == "cpu":  # A GPU's events leave the host's share out.
            _audit_clock(side)
        with side.turn():
            side.ask(Order(step="close", keep=count))


def _audit_clock(side: Side) -> None:
    """A busy machine delays messages, so it is enough that the supervisor finds one sample that short."""
    for _ in range(_CLOCK_TRIES):
        claimed, seen = median(own for own, _ in side.samples), min(ours for _, ours in side.samples)
        if side.reply or seen <= _CLOCK_MARGIN * claimed + _CLOCK_MARGIN_S:
            return
        side.sample()
    times = (
        f"{claimed * 1e3:.3g} ms by the worker's clock, but at least {seen * 1e3:.3g} ms by the supervisor's"
    )
    side.reply = side.reply or side.worker.fail(
        f"false time: a sample took {times}, so the engine altered the clock"
    )


def _alive(sides: Sequence[Side]) -> list[Side]:
    return [side for side in sides if not side.reply]


def _with_load(side: Side) -> Reply:
    assert side.reply, "a worker answers its last step with a reply"
    if not (repetition := side.reply.repetition):
        return side.reply
    timings = {
        name: each.changed(other_cpus=side.other_cpus[name]) for name, each in repetition.timings.items()
    }
    return side.reply.changed(repetition=repetition.changed(timings=timings))
