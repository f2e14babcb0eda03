"""Keeps the service's memory near what it is using."""

import ctypes
import sys

_MMAP_THRESHOLD, _LARGE_BYTES = -3, 512 * 1024


def give_back_large_blocks() -> None:
    """Left alone, glibc keeps blocks as large as the largest freed so far, such as a model file."""
    if sys.platform == "linux":
        ctypes.CDLL(None).mallopt(_MMAP_THRESHOLD, _LARGE_BYTES)
