"""What of an incident leaves the site."""

import hashlib
import hmac
import ipaddress
import re
from collections.abc import Mapping
from typing import Any

# Fields that are not listed stay at home: the Community ID, networks, host and file names, and
# whatever a later release adds.
_TOP = "timestamp", "event_type", "src_ip", "dest_ip", "proto", "src_port", "dest_port"
_NESTED = {
    "alert": ("action", "gid", "signature_id", "rev", "signature", "category", "severity"),
    "incident": (
        *("version", "id", "start", "end", "reason", "verdict", "closed", "confidence"),
        *("flows", "packets", "bytes", "sources", "targets", "ports", "repeats"),
    ),
}
_IPV4 = r"\d{1,3}(?:\.\d{1,3}){3}"
_CANDIDATE = re.compile(rf"(?:[0-9a-fA-F]{{0,4}}:){{2,8}}(?:{_IPV4}|[0-9a-fA-F]{{0,4}})|{_IPV4}")
_TIMES = {"timestamp", "start", "end"}


def pseudonym(key: bytes, address: str) -> str:
    """The same for every spelling of an address, and useless without this node's key."""
    for text in (address, address.rstrip(":")):
        try:
            address = str(ipaddress.ip_address(text))
            break
        except ValueError:
            continue
    return "host-" + hmac.digest(key, address.encode(), hashlib.sha256)[:5].hex()


def for_fleet(eve: Mapping[str, Any], key: bytes | None) -> dict[str, Any]:
    """The listed fields, with a pseudonym for each address unless `key` is None."""

    def copy(source: Mapping[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
        return {name: hide(name, source[name]) for name in names if name in source}

    def hide(name: str, value: object) -> object:
        if key is None or not isinstance(value, str) or name in _TIMES:
            return value
        return _CANDIDATE.sub(lambda found: pseudonym(key, found[0]), value)

    return copy(eve, _TOP) | {part: copy(eve.get(part, {}), _NESTED[part]) for part in _NESTED}
