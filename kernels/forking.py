"""Shares compilations out among forked processes, which leave their results in the cache."""

import gc
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress

_MOST_HELPERS = 16  # a plan has few more kernels than this, and each helper repeats their shared parts


def share_out(compilations: Sequence[Callable[[], object]], cores: int) -> None:
    """Each helper takes the next compilation as soon as it is free, by reading its number from a pipe.

    Nothing is reported. The caller compiles whatever is still missing afterwards, and so meets any error.
    """
    if sys.platform != "linux":  # elsewhere, system libraries may crash in a forked process
        return
    numbers, sink = os.pipe()
    os.write(sink, bytes(range(min(len(compilations), 256))))
    os.close(sink)
    helpers = []
    with suppress(OSError):  # with no room for another process, fewer do the work
        for _ in range(min(cores, len(compilations), _MOST_HELPERS)):
            helpers.append(os.fork())
            if not helpers[-1]:
                gc.disable()  # the helper ends before its garbage matters
                try:
                    while number := os.read(numbers, 1):
                        compilations[number[0]]()
                finally:
                    os._exit(0)
    os.close(numbers)
    for helper in helpers:
        os.waitpid(helper, 0)
