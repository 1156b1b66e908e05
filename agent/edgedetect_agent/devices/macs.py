"""MAC addresses as 48-bit numbers, and the makers that they are registered to."""

import re
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path

from edgedetect_agent.batches.arrays import Array, Mask

_GROUP_BIT, _LOCAL_BIT = 1 << 40, 1 << 41
_WRITTEN = re.compile(
    r"[0-9a-f]{2}([:-]?)[0-9a-f]{2}(\1[0-9a-f]{2}){4}|[0-9a-f]{4}(\.[0-9a-f]{4}){2}"
)
_PLACE = re.compile(r"^(beijing|guangdong|guangzhou|hangzhou|shanghai|shenzhen|zhejiang) ", re.I)
_COMPANY_WORDS = re.compile(
    r"(,| \(|[ ,](ab|ag|b\.?v|co|communications?|company|computer|corp|corporate|corporation"
    r"|digital|electronics?|foundation|gmbh|group|inc|incorporated|incorporated|ind|international|limited|llc|ltd|networks"
    r"|s\.?a|sas|systems|tech|technolog(y|ies)|trading)\b).*",
    re.I,
)


def mac_text(mac: int) -> str:
    return mac.to_bytes(6).hex(":")


def parse_mac(text: str) -> int | None:
    """Takes colons, dashes, Cisco's dots or bare digits, in either letter case."""
    text = text.strip().lower()
    return int(re.sub("[:.-]", "", text), 16) if _WRITTEN.fullmatch(text) else None


def is_unicast(mac: int) -> bool:
    return mac != 0 and not mac & _GROUP_BIT


def are_unicast(macs: Array) -> Mask:
    mask: Mask = (macs != 0) & (macs & _GROUP_BIT == 0)
    return mask


def is_private(mac: int) -> bool:
    """Whether software chose it, as in phones and virtual machines, so that it has no maker."""
    return bool(mac & _LOCAL_BIT)


def maker(mac: int) -> str | None:
    """The name in the IEEE's register. This reads a file, so capture code never calls it."""
    return _registered_to(mac >> 24) if mac and not is_private(mac) else None


def short_maker(mac: int) -> str | None:
    """Such as "Hikvision" for "Hangzhou Hikvision Digital Technology Co.,Ltd."."""
    name = maker(mac)
    return name and " ".join(_COMPANY_WORDS.sub("", _PLACE.sub("", name)).split()[:2])


def prefixes_of_makers(text: str) -> set[int]:
    """The first three bytes of the MACs of every maker with this text in its name."""
    wanted = text.lower().encode()
    with _register("oui.txt").open("rb") as register:
        entries = (line for line in register if b"(base 16)" in line)
        return {int(line[:6], 16) for line in entries if wanted in line[20:].lower()}


@cache
def _register(name: str) -> Path:
    package = find_spec("netaddr")
    return Path(str(package and package.origin)).parent / "eui" / name


# Room for a different maker for each device in a full list.
@lru_cache(4096)
def _registered_to(prefix: int) -> str | None:
    # netaddr's own look-up would keep its index in memory for good, where it takes 16 MB.
    index = b"\n" + _register("oui.idx").read_bytes()
    if (start := index.find(b"\n%d," % prefix)) < 0:
        return None
    with _register("oui.txt").open("rb") as register:
        register.seek(int(index[start : start + 32].split(b",")[1]))
        name = " ".join(register.readline().decode().partition("(hex)")[2].split())
    # These two stand for blocks whose owners the register does not name.
    return None if name in ("", "Private", "IEEE Registration Authority") else name
