"""Decides how much freed memory glibc's malloc holds on to."""

import ctypes

_M_ARENA_MAX = -8
_libc = ctypes.CDLL(None)


def share_one_heap() -> None:
    """Call it before any thread starts. Otherwise each gets its own heap, of up to a megabyte."""
    if hasattr(_libc, "mallopt"):
        _libc.mallopt(_M_ARENA_MAX, 1)


def release_freed_memory() -> None:
    """Give back what only the start, a new model or a busy moment needed."""
    if hasattr(_libc, "malloc_trim"):
        _libc.malloc_trim(0)


def keep_freed_memory() -> None:
    """Stop malloc from giving each batch's memory back to the kernel, which is slow to get again.

    malloc keeps up to twice the size of the largest block that was ever freed, so this frees one.
    """
    bytes(3 << 20)
