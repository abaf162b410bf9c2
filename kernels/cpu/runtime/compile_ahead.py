"""Compiles the kernels that a plan lacks on several cores at once, since numba itself uses only one."""

from collections.abc import Callable

from ...forking import share_out
from .compiler import postponed


def compile_missing(plan: Callable[[], object], cores: int) -> None:
    """Calls `plan` to learn which kernels it needs, and compiles them. `plan` must not run any kernel.

    This forks, so call it only in a process whose other threads are idle.
    """
    with postponed() as sizes:
        plan()
    share_out(sorted(sizes, key=sizes.__getitem__, reverse=True), cores)
