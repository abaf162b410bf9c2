"""Streams, events and capture, by the rules of the CUDA driver's documentation, on a made-up clock.

Work runs as late as those rules allow: only when the host waits for it, or for something that follows it.
So a missing wait reads old values every time, where a GPU would do so only now and then.
"""

import sys
import threading
from dataclasses import dataclass, field

import ptx

RELAXED = 2


class Refusal(Exception):
    """Makes a driver call return `status`, which is named as in cuda.h but without CUDA_ERROR_."""

    def __init__(self, status, rule=""):
        super().__init__(f"CUDA_ERROR_{status}: {rule}")
        self.status, self.rule = status, rule


@dataclass(eq=False)
class Task:
    """Queued work. `work()` does it, and returns its seconds and the finished `ptx.Launch`, if any."""

    work: object
    queued_at: float
    after: list
    ended_at: float | None = None


@dataclass(eq=False)
class Capture:
    origin: "Stream"
    mode: int
    thread: int = field(default_factory=threading.get_ident)
    nodes: list = field(default_factory=list)
    after: list = field(default_factory=list)
    is_invalid: bool = False

    def break_off(self, status, rule):
        self.is_invalid = True
        raise Refusal(status, rule)


@dataclass(eq=False)
class Stream:
    is_blocking: bool = True  # whether it synchronises with the legacy stream
    last: Task | None = None
    capture: Capture | None = None
    frontier: list = field(default_factory=list)  # the nodes that its next captured work waits for


@dataclass(eq=False)
class Event:
    has_timing: bool = True
    task: Task | None = None
    capture: Capture | None = None
    frontier: list = field(default_factory=list)


def _nothing():
    return 0.0, None


class Timeline:
    def __init__(self):
        self.now = 0.0  # the host's clock
        self.legacy = Stream()
        self.streams = [self.legacy]
        self.modes = {}  # the capture mode of each thread that has set one
        self.fault = None  # once a kernel has faulted, the context stays unusable

    def new_stream(self, is_blocking):
        self.streams.append(Stream(is_blocking))
        return self.streams[-1]

    def queue(self, stream, work, host_s=0.0, after=()):
        self.check_usable(stream)
        if capture := stream.capture:
            capture.nodes.append(work)
            capture.after.append(stream.frontier)
            stream.frontier = [len(capture.nodes) - 1]
            return None
        self.now += host_s
        if stream is self.legacy:
            followed = [each for each in self.streams if each.is_blocking]
        else:
            followed = [stream, self.legacy] if stream.is_blocking else [stream]
        earlier = [each for each in (*(each.last for each in followed), *after) if each]
        stream.last = Task(work, self.now, earlier)
        return stream.last

    def check_usable(self, stream):
        if stream.capture and stream.capture.is_invalid:
            raise Refusal("STREAM_CAPTURE_INVALIDATED", "an earlier error has spoiled this capture")
        if stream is self.legacy:
            for other in (each for each in self.streams if each.capture and each.is_blocking):
                rule = "the legacy stream cannot be used while a blocking stream is captured"
                other.capture.break_off("STREAM_CAPTURE_IMPLICIT", rule)

    def check_safe(self):
        """Refuses a call that no graph could repeat, such as an allocation, unless captures are relaxed."""
        if self.modes.get(threading.get_ident()) == RELAXED:
            return
        for capture in self._captures():
            if capture.mode != RELAXED and (capture.mode == 0 or capture.thread == threading.get_ident()):
                capture.break_off("STREAM_CAPTURE_UNSUPPORTED", "only a relaxed capture allows this call")

    def record(self, event, stream):
        self.check_usable(stream)
        event.capture, event.frontier = stream.capture, stream.frontier
        event.task = None if stream.capture else self.queue(stream, _nothing)

    def follow(self, stream, event):
        """Makes later work on the stream wait for the event. That is how another stream joins a capture."""
        self.check_usable(stream)
        if not event.capture:
            if stream.capture and event.task:
                stream.capture.break_off("STREAM_CAPTURE_ISOLATION", "a capture cannot wait for other work")
            self.queue(stream, _nothing, after=[event.task])
        elif stream is self.legacy:
            event.capture.break_off("STREAM_CAPTURE_IMPLICIT", "the legacy stream cannot join a capture")
        elif stream.capture not in (None, event.capture):
            stream.capture.break_off("STREAM_CAPTURE_MERGE", "two captures cannot be merged")
        else:
            stream.capture, stream.frontier = event.capture, sorted({*stream.frontier, *event.frontier})

    def begin_capture(self, stream, mode):
        if stream is self.legacy:
            raise Refusal("STREAM_CAPTURE_UNSUPPORTED", "the legacy stream cannot be captured")
        if stream.capture:
            raise Refusal("ILLEGAL_STATE", "the stream is being captured already")
        stream.capture = Capture(stream, mode)

    def end_capture(self, stream):
        if not (capture := stream.capture):
            raise Refusal("ILLEGAL_STATE", "the stream is not being captured")
        if capture.origin is not stream:
            capture.break_off("STREAM_CAPTURE_UNMATCHED", "a capture ends on the stream where it began")
        if capture.mode != RELAXED and capture.thread != threading.get_ident():
            raise Refusal("STREAM_CAPTURE_WRONG_THREAD", "a capture ends on the thread where it began")
        joined = set(stream.frontier).union(*capture.after)
        for each in self.streams:
            if each.capture is capture:
                each.capture, each.frontier = None, []
        if capture.is_invalid:
            raise Refusal("STREAM_CAPTURE_INVALIDATED", "an earlier error has spoiled this capture")
        if len(joined) < len(capture.nodes):
            raise Refusal("STREAM_CAPTURE_UNJOINED", "a stream that joined the capture was not waited for")
        return capture

    def wait_for_stream(self, stream):
        if stream.capture:
            stream.capture.break_off("STREAM_CAPTURE_UNSUPPORTED", "a captured stream cannot be waited for")
        self.check_usable(stream)
        self.check_safe()
        self.wait_for(self.queue(stream, _nothing))

    def wait_for_all(self):
        for capture in self._captures():
            capture.break_off("STREAM_CAPTURE_UNSUPPORTED", "the device cannot be waited for in a capture")
        self.drain()

    def drain(self):
        for stream in self.streams:
            self.wait_for(stream.last)

    def task_of(self, event):
        if event.capture:
            event.capture.break_off("CAPTURED_EVENT", "a captured event cannot be asked or waited for")
        self.check_safe()
        return event.task

    def wait_for(self, task):
        self.now = max(self.now, self.end_of(task))

    def end_of(self, task):
        """Runs the task and all unfinished work that it waits for, and returns the time at which it ends."""
        pending = [task] if task else []
        while pending:
            if waiting := [each for each in pending[-1].after if each.ended_at is None]:
                pending += waiting
            elif (ready := pending.pop()).ended_at is None:
                start = max([ready.queued_at, *(each.ended_at for each in ready.after)])
                ready.ended_at, ready.after = start + self._run(ready.work), []
        if self.fault:
            raise Refusal("LAUNCH_FAILED", "a kernel has faulted")
        return task.ended_at if task else 0.0

    def _run(self, work):
        try:
            return 0.0 if self.fault else work()[0]
        except ptx.Fault as fault:
            self.fault = fault
            print(f"stand-in: {type(fault).__name__}: {fault}", file=sys.stderr)
            return 0.0

    def _captures(self):
        return {stream.capture for stream in self.streams} - {None}


def replaying(nodes, after):
    """Returns the work of replaying a graph. Its time is the sum of its nodes' times."""
    graph = ptx.Graph(nodes, after)

    def work():
        times = []

        def run(node):
            seconds, launch = node()
            times.append(seconds)
            return launch

        graph.replay(run)
        return sum(times), None

    return work
