"""Bytes that a stranger chose, as text that cannot control a terminal."""

import re

from edgedetect_shared.text import words

MAX_TEXT = 255
_HOST = re.compile(rb"[A-Za-z0-9_*:\-.]{1,255}")


def printable(raw: bytes, limit: int = MAX_TEXT) -> str:
    """Each byte or character that cannot be shown becomes one question mark."""
    return words.printable(raw[:limit].decode(errors="surrogateescape"))


def host_name(raw: bytes) -> str:
    """The name in lower case, or nothing if no host could have it."""
    return raw.lower().decode().removesuffix(".") if _HOST.fullmatch(raw) else ""


def is_name(host: str) -> bool:
    """False for an address, which an HTTP host or a hello may give in place of a name."""
    return bool(host) and not host[-1].isdigit() and ":" not in host
