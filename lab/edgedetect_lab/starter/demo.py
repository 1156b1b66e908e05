"""Traffic for the demo's sites, and the attack that the starter model was never taught."""

from edgedetect_lab import traffic
from edgedetect_lab.traffic import Traffic

WITHHELD_SCENARIO = "bot-heartbeat"
WITHHELD_CLASS = "Bot"
WITHHELD_NOTE = (
    "The starter model was trained without bots' check-ins, which by their headers pass for an "
    "app that polls."
)
_KNOWN_ATTACKS = (
    "syn-scan",
    "spoofed-syn-flood",
    "text-login-guessing",
    "slow-headers",
    "udp-scan",
)
_BACKGROUND_PACKETS = 20_000


def site_traffic(site: int) -> Traffic:
    """A site's own benign traffic, with one attack that the starter model knows."""
    attack = _KNOWN_ATTACKS[site % len(_KNOWN_ATTACKS)]
    return traffic.compose([attack], site, _BACKGROUND_PACKETS)


def withheld_attack(site: int) -> Traffic:
    """The withheld attack, between hosts of that site's own."""
    return traffic.generate(WITHHELD_SCENARIO, site, ipv6=False)
