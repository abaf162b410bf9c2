"""Decides where a worker's next arrays will lie.

NumPy aligns to only 16 bytes, and where in a cache line an engine's array starts can change its time by 10%.
Left alone, that would follow from such things as the length of the engine's path, so two copies of one engine
would differ every time. Instead the workers of a round share an offset, which changes with each round.
"""

import ctypes
import platform

_PAGE = 4096
_HEADER = 16  # glibc puts this much between two blocks.
_LARGE, _SMALL, _MOST_BLOCKS = 1 << 20, 2048, 2048


def start_next_array_at(offset: int) -> None:
    """Fills the gaps in glibc's heap for good, and ends it `offset` bytes into a page."""
    if platform.libc_ver()[0] != "glibc":
        return
    libc = ctypes.CDLL(None)
    libc.malloc.restype = libc.sbrk.restype = ctypes.c_size_t
    libc.malloc.argtypes = libc.sbrk.argtypes = libc.malloc_trim.argtypes = [ctypes.c_size_t]
    libc.malloc_trim(0)  # This gives the gaps' pages back, so filling them takes little memory.
    for size in _LARGE, _SMALL:
        end = libc.sbrk(0)
        for _ in range(_MOST_BLOCKS):
            block = libc.malloc(size)
            if libc.sbrk(0) != end:  # The heap has grown, so no gap of this size is left.
                break
    libc.malloc(_PAGE + (offset - block - _SMALL - 2 * _HEADER) % _PAGE)
