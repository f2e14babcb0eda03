"""Makes glibc return freed memory, which it would otherwise keep for the life of the process."""

import ctypes
import sys

_MMAP_THRESHOLD, _LARGE_BYTES = -3, 512 * 1024


def map_large_blocks() -> None:
    """Left alone, glibc keeps blocks as large as the largest freed so far, such as a model file."""
    if sys.platform == "linux":
        ctypes.CDLL(None).mallopt(_MMAP_THRESHOLD, _LARGE_BYTES)


def give_back() -> None:
    """Return the heap's free pages to the system."""
    if sys.platform == "linux":
        ctypes.CDLL(None).malloc_trim(0)
