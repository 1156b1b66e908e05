"""Keeps glibc from holding memory that a daemon does not use."""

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
