"""Keeping a long-running process's memory flat."""

import ctypes
import sys


def return_freed_memory() -> None:
    """glibc keeps freed memory that lies between lasting blocks, until it is asked to return it."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
