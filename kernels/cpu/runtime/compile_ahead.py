"""Compiles all the kernels that a plan lacks at once, on several cores. numba compiles one at a time."""

from collections.abc import Callable

from ...forking import share_out
from .compiler import postponed


def compile_missing(plan: Callable[[], object], cores: int) -> None:
    """`plan` is called to learn which kernels it uses, and must run none.

    This forks, so it is for a process that has no work going on in other threads.
    """
    with postponed() as sizes:
        plan()
    share_out(sorted(sizes, key=sizes.__getitem__, reverse=True), cores)
