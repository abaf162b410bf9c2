"""Compiles all the kernels that a plan lacks at once, on several cores. numba compiles one at a time."""

from collections.abc import Callable
from typing import TypeVar

from ..forking import CAN_FORK, share_out
from .compiler import postponed

T = TypeVar("T")


def with_kernels(plan: Callable[[], T], cores: int) -> T:
    """Gives `plan()`, which must run no kernel. If any were missing from the cache, it is called twice.

    This forks, so it is for a process that has no work going on in other threads.
    """
    if cores < 2 or not CAN_FORK:
        return plan()
    with postponed() as sizes:
        result = plan()
    if not sizes:
        return result
    del result
    share_out(sorted(sizes, key=sizes.__getitem__, reverse=True), cores)
    return plan()
