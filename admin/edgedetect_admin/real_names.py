"""Puts the real addresses and device names back into incidents, on the operator's computer."""

import logging
from typing import Any

from edgedetect_shared.crypto.numbers import CryptoError
from edgedetect_shared.protocol.sealed_hosts import open_hosts
from edgedetect_shared.text.words import printable

log = logging.getLogger(__name__)

_TEXTS = "reason", "dismissal", "wide_dismissal"


def with_real_names(event: dict[str, Any], operator_seed: bytes) -> dict[str, Any]:
    """The pseudonyms that the page shows are kept as `src_pseudonym` and `dest_pseudonym`."""
    if not isinstance(event.get("incident"), dict) or "sealed" not in event["incident"]:
        return event
    details = dict(event["incident"])
    event, node, uid = (
        event | {"incident": details},
        str(event.get("host")),
        str(details.get("uid")),
    )
    try:
        hosts = open_hosts(operator_seed, str(details.pop("sealed")), node, uid)
    except CryptoError:
        log.warning(
            printable(f"The encrypted addresses of incident {uid} of {node} cannot be decrypted.")
        )
        return event
    ends = ("src", hosts.src_ip, hosts.src_host), ("dest", hosts.dest_ip, hosts.dest_host)
    for end, address, device in ends:
        shown = event.get(f"{end}_ip")
        if device:
            details[f"{end}_host"] = device
        if address and isinstance(shown, str) and shown not in ("", address):
            event[f"{end}_ip"], details[f"{end}_pseudonym"] = address, shown
            for name in details.keys() & _TEXTS:
                real = device if device and name == "reason" else address
                details[name] = str(details[name]).replace(shown, real)
    return event
