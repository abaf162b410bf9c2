"""Runs one worker under a timeout, and leaves nothing of it behind, even if this process is killed."""

import os
import re
import secrets
import selectors
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial

from ...kernels.cache import cache_root
from ..records.provenance import ALLOCATOR_POLICY
from .messages import STAGE, WAITING, Done, Order, Reply, Request
from .reaper import MARK, groups, reap, signal_groups

LOG_BYTES = 16_000  # This much of the end of a worker's output is kept.
_SUSPENDED_S = 5.0  # A gap this long between two looks at the worker does not count against its timeout.
_TICK_S = 0.2
_THREAD_VARIABLES = ("OMP", "OPENBLAS", "MKL", "GOTO", "BLIS", "NUMEXPR", "NUMBA", "RAYON")
_PYTHON = (sys.executable, "-P", "-m")  # -P keeps a checkout's `kernels` from being imported by that name.


class Worker:
    """A process that starts at once, and that `close` ends. `tick` is called often, and may raise."""

    def __init__(self, request: Request, tick: Callable[[], None]) -> None:
        self._tick, self._timeout_s = tick, request.task.settings.timeout_s
        if request.action in ("reference", "peaks"):
            self._timeout_s = max(self._timeout_s, 3600)  # A tight limit for engines must not cut these off.
        self._left_s, self._is_late = self._timeout_s, False  # Only its own turns use up a worker's time.
        self._ticked = 0.0
        self._token, cpus = secrets.token_hex(8), request.task.settings.cpus
        with ExitStack() as stack:
            self._reply_fd, write_fd = os.pipe()
            stack.callback(os.close, self._reply_fd)
            with os.fdopen(write_fd, "wb"):
                stack.enter_context(_guardian(self._token))
                self._process = stack.enter_context(
                    _spawn(write_fd, _environment(request) | {MARK: self._token}, cpus)
                )
            self._groups = {self._process.pid}
            stack.callback(self._kill)
            assert self._process.stdout is not None
            self._output_fd = self._process.stdout.fileno()
            self._received = {self._output_fd: b"", self._reply_fd: b""}
            self._selector = stack.enter_context(selectors.DefaultSelector())
            for fd in self._received:
                self._selector.register(fd, selectors.EVENT_READ)
            self._send(request)
            self.close = stack.pop_all().close

    def get_ready(self, rivals: int = 0) -> None:
        """Waits until an engine's worker is ready or has ended. Each of its `rivals` adds to the timeout.

        The worker is then suspended, so that no thread of an imported library can disturb a timing.
        """
        signal_line = f"\n{STAGE}{WAITING}\n".encode()
        self._listen(self._timeout_s * (1 + rivals), lambda: signal_line in self._received[self._output_fd])
        signal_groups(self._groups, signal.SIGKILL if self._is_late else signal.SIGSTOP)

    def suspend(self) -> None:
        signal_groups(self._groups, signal.SIGSTOP)

    def resume(self) -> None:
        signal_groups(self._groups, signal.SIGCONT)

    def find_descendants(self) -> None:
        """Makes sure that processes which have left a suspended worker's group are suspended with it."""
        if self._groups:
            self._groups = {self._process.pid} | groups(self._token)
            self.suspend()

    def ask(self, message: Request | Order) -> Done | Reply:
        """Has a running worker take one step. If that is its last, or it fails, the worker is closed."""
        if not self._is_late:
            self._send(message)
            self._left_s = self._listen(self._left_s, lambda: b"\n" in self._received[self._reply_fd])
        line, newline, rest = self._received[self._reply_fd].partition(b"\n")
        if not newline:
            return self.reply()
        self._received[self._reply_fd] = rest
        return Done.model_validate_json(line)

    def reply(self) -> Reply:
        """Lets a running worker finish, and closes it."""
        with closing(self):
            if not self._is_late and self._process.poll() is None:
                self._listen(self._left_s, lambda: False)
            status = None if self._is_late else self._process.poll()
        return _outcome(
            status, self._received[self._output_fd], self._received[self._reply_fd], self._timeout_s
        )

    def fail(self, reason: str) -> Reply:
        """Closes a worker that is not to go on."""
        self.close()
        return Reply(status="failed", reason=reason, log=_log(self._received[self._output_fd]))

    def _send(self, message: Request | Order) -> None:
        assert self._process.stdin is not None
        unsent = message.model_dump_json().encode() + b"\n"
        with suppress(BrokenPipeError):
            while unsent:
                unsent = unsent[os.write(self._process.stdin.fileno(), unsent) :]

    def _listen(self, timeout_s: float, is_enough: Callable[[], bool]) -> float:
        """Keeps the tail of the output, and the reply. Returns what is left of the timeout.

        The pipes may outlive the worker in its children.
        """
        received, selector = self._received, self._selector
        deadline, ended = (last := time.monotonic()) + timeout_s, False
        while not is_enough():
            if (now := time.monotonic()) - last > _SUSPENDED_S:  # Slurm may suspend a job, for example.
                deadline += now - last
            if (last := now) >= deadline:
                self._is_late = self._process.poll() is None
                break
            if now - self._ticked > _TICK_S:  # A tick at each sample's start would take a CPU from it.
                self._tick()
                self._ticked = now
            if not ended and self._process.poll() is not None:
                deadline, ended = time.monotonic() + 0.5, True  # That is time to drain the pipes.
            ready = selector.select(
                0 if ended else _TICK_S if self._reply_fd in selector.get_map() else 0.005
            )
            if ended and not ready:
                break
            for key, _ in ready:
                if not (chunk := os.read(key.fd, 1 << 16)):
                    selector.unregister(key.fd)
                received[key.fd] += chunk
            received[self._output_fd] = received[self._output_fd][-LOG_BYTES:]
        return deadline - last if (now := time.monotonic()) - last > _SUSPENDED_S else deadline - now

    def _kill(self) -> None:
        signal_groups(self._groups, signal.SIGKILL)
        self._groups = set()  # The system may give their numbers to other processes.
        reap(self._token)


def _spawn(
    reply_fd: int, variables: dict[str, str], cpus: tuple[int, ...] | None
) -> "subprocess.Popen[bytes]":
    return subprocess.Popen(
        [*_PYTHON, f"{__package__}.worker", str(reply_fd)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        pass_fds=[reply_fd],
        env=variables,
        start_new_session=True,
        preexec_fn=partial(os.sched_setaffinity, 0, cpus)
        if cpus
        else None,  # It pins before any thread starts.
    )


def _outcome(status: int | None, output: bytes, reply: bytes, timeout_s: float) -> Reply:
    """Turns a worker's end into a reply. A `status` of None means that the time ran out."""
    log = _log(output)
    if status == 0 and reply:
        return Reply.model_validate_json(reply).changed(log=log)
    stage = "".join(f" while {each}" for each in re.findall(f"^{STAGE}(.*)", log, re.MULTILINE)[-1:])
    if status is None:
        reason = f"timed out after {timeout_s:g} s{stage}; raise timeout_s if it needs longer"
    elif status < 0:
        reason = f"the worker was ended by {_signal_name(-status)}{stage}"
        reason += "; the system may have run out of memory" if status == -signal.SIGKILL else ""
    else:
        reason = f"the worker exited with status {status}{stage}"
    return Reply(status="failed", reason=reason, timed_out=status is None, log=log)


def _log(output: bytes) -> str:
    if len(output) >= LOG_BYTES:  # The cut may have left half a path, which would not be scrubbed.
        output = output.partition(b"\n")[2]
    text = output.decode(errors="replace").replace(f"\n{STAGE}{WAITING}\n\n{STAGE}setting up\n", "\n", 1)
    return re.sub(r"\n+", "\n", text).strip()


def _environment(request: Request) -> dict[str, str]:
    variables = os.environ | ALLOCATOR_POLICY | request.task.variables | {"PYTHONUNBUFFERED": "1"}
    variables |= {f"{name}_NUM_THREADS": str(request.threads) for name in _THREAD_VARIABLES}
    variables["ORT_DISABLE_TELEMETRY"] = "1"  # Older snapshots and users' engines do not set it themselves.
    variables |= {"VECLIB_MAXIMUM_THREADS": str(request.threads), "OMP_DYNAMIC": "false"}
    for name in ("OMP_THREAD_LIMIT", "NUMBA_ENABLE_CUDASIM"):  # Either would make the row's labels untrue.
        variables.pop(name, None)
    if request.code and (request.code / "user").is_dir():
        # A user's `cache=True` would miss an edit to a helper, so each version of the code gets its own.
        variables["NUMBA_CACHE_DIR"] = str(cache_root() / f"user-{request.code.name}")
    return variables


@contextmanager
def _guardian(token: str) -> Iterator[None]:
    """Starts a shell that waits on a pipe from this process, and runs the reaper if this process dies."""
    script = 'read word || exec "$@"'
    command = ["/bin/sh", "-c", script, "sh", *_PYTHON, f"{__package__}.reaper", token]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as guardian:
        yield
        guardian.communicate(b"done\n")


def _signal_name(number: int) -> str:
    try:
        return f"{signal.Signals(number).name} ({signal.strsignal(number)})"
    except ValueError:
        return f"signal {number}"
