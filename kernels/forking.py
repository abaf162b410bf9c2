"""Runs compilations in parallel in forked processes, which leave their results in the cache on disk."""

import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress

# A plan seldom has many more kernels than this, and every process compiles their common parts again.
_MAX_PROCESSES = 16


def share_out(compilations: Sequence[Callable[[], object]], cores: int) -> None:
    """Runs the compilations in up to `cores` forked processes, and waits for them.

    Each process takes the next compilation as soon as it is free, by reading its number from a pipe. A number
    is one byte, so only the first 256 compilations are run.

    Errors are not reported. The caller compiles whatever is still missing afterwards, and sees the error
    then.
    """
    if sys.platform != "linux":  # elsewhere, system libraries may crash in a forked process
        return
    numbers, sink = os.pipe()
    os.write(sink, bytes(range(min(len(compilations), 256))))
    os.close(sink)
    children = []
    with suppress(OSError):  # if a fork fails, the processes that did start do all the work
        for _ in range(min(cores, len(compilations), _MAX_PROCESSES)):
            children.append(os.fork())
            if not children[-1]:
                try:
                    while number := os.read(numbers, 1):
                        compilations[number[0]]()
                finally:
                    os._exit(0)
    os.close(numbers)
    for child in children:
        os.waitpid(child, 0)
