"""Gives freed memory back to the system."""

import ctypes


def release_freed_memory() -> None:
    """The C library otherwise keeps what a start-up or a busy minute once needed."""
    # Only glibc has this call.
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
