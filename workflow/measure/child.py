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
from contextlib import contextmanager, suppress
from functools import partial

from ...kernels.cache import cache_root
from ..records.provenance import ALLOCATOR_POLICY
from .messages import STAGE, Reply, Request
from .reaper import MARK, reap

LOG_BYTES = 16_000  # the tail that is kept
_SUSPENDED_S = 5.0  # a gap this long between two looks at the worker does not count against its timeout
_THREAD_VARIABLES = ("OMP", "OPENBLAS", "MKL", "GOTO", "BLIS", "NUMEXPR", "NUMBA", "RAYON")
_PYTHON = (sys.executable, "-P", "-m")  # -P: a checkout's `kernels` must not be importable by its bare name


def run_worker(request: Request, tick: Callable[[], None]) -> Reply:
    """`tick` is called a few times a second, and may raise to call the work off."""
    timeout_s = request.task.settings.timeout_s
    if request.action in ("reference", "peaks"):
        timeout_s = max(timeout_s, 3600)  # a tight limit for engines must not cut off the reference
    token, cpus = secrets.token_hex(8), request.task.settings.cpus
    read_fd, write_fd = os.pipe()
    with (
        os.fdopen(read_fd, "rb") as replies,
        _guardian(token),
        subprocess.Popen(
            [*_PYTHON, f"{__package__}.worker", str(write_fd)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            pass_fds=[write_fd],
            env=_environment(request) | {MARK: token},
            start_new_session=True,
            preexec_fn=partial(os.sched_setaffinity, 0, cpus) if cpus else None,  # before any thread starts
        ) as worker,
    ):
        try:
            os.close(write_fd)
            assert worker.stdin is not None and worker.stdout is not None
            with suppress(BrokenPipeError), worker.stdin:
                worker.stdin.write(request.model_dump_json().encode())
            output, reply = _listen(worker, worker.stdout.fileno(), replies.fileno(), timeout_s, tick)
            status = worker.poll()
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(worker.pid, signal.SIGKILL)
            reap(token)
    if len(output) >= LOG_BYTES:  # the cut may have left half a path, which would not be scrubbed
        output = output.partition(b"\n")[2]
    log = re.sub(r"\n+", "\n", output.decode(errors="replace")).strip()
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


def _environment(request: Request) -> dict[str, str]:
    variables = os.environ | ALLOCATOR_POLICY | request.task.variables | {"PYTHONUNBUFFERED": "1"}
    variables |= {f"{name}_NUM_THREADS": str(request.threads) for name in _THREAD_VARIABLES}
    variables |= {"VECLIB_MAXIMUM_THREADS": str(request.threads), "OMP_DYNAMIC": "false"}
    for name in ("OMP_THREAD_LIMIT", "NUMBA_ENABLE_CUDASIM"):  # either would make the row's labels untrue
        variables.pop(name, None)
    if request.code and (request.code / "user").is_dir():
        # A user's `cache=True` would miss an edit to a helper, so each version of the code gets its own.
        variables["NUMBA_CACHE_DIR"] = str(cache_root() / f"user-{request.code.name}")
    return variables


def _listen(
    worker: "subprocess.Popen[bytes]",
    output_fd: int,
    reply_fd: int,
    timeout_s: float,
    tick: Callable[[], None],
) -> tuple[bytes, bytes]:
    """The tail of the output, and the reply. The pipes may outlive the worker in its children."""
    received = {output_fd: b"", reply_fd: b""}
    deadline, ended = (last := time.monotonic()) + timeout_s, False
    with selectors.DefaultSelector() as selector:
        for fd in received:
            selector.register(fd, selectors.EVENT_READ)
        while True:
            if (now := time.monotonic()) - last > _SUSPENDED_S:  # as Slurm does to make room for another job
                deadline += now - last
            if (last := now) >= deadline:
                break
            tick()
            if not ended and worker.poll() is not None:
                deadline, ended = time.monotonic() + 0.5, True  # time to drain the pipes
            ready = selector.select(0 if ended else 0.2 if reply_fd in selector.get_map() else 0.005)
            if ended and not ready:
                break
            for key, _ in ready:
                if not (chunk := os.read(key.fd, 1 << 16)):
                    selector.unregister(key.fd)
                received[key.fd] += chunk
            received[output_fd] = received[output_fd][-LOG_BYTES:]
    return received[output_fd], received[reply_fd]


@contextmanager
def _guardian(token: str) -> Iterator[None]:
    """A shell that waits on a pipe from this process, and runs the reaper if that closes without a word."""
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
