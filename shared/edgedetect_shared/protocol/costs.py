"""The names of a round's costs. In a message each is a number, or they would outweigh the figures.

docs/measuring.md describes them.
"""

from collections.abc import Mapping

PHASES = "train", "smartify", "blind", "encrypt", "verify", "decrypt", "combine", "apply", "wait"
COUNTS = "retries", "connections", "dropped_messages"
# A name's place is its number in messages, so new ones go at the end.
NAMES = (
    *("round_start", "round_seconds", "cpu_seconds"),
    *(f"{who}_{kind}_bytes" for who in ("daemon", "worker") for kind in ("peak", "resident")),
    "submission_bytes",
    *(f"{on}_bytes_{way}" for on in ("payload", "mqtt", "wire") for way in ("sent", "received")),
    *("upload_seconds", "download_seconds", *COUNTS),
    *(f"{phase}_{kind}" for phase in PHASES for kind in ("seconds", "cpu_seconds", "joules")),
    *(f"{phase}_start" for phase in PHASES[:-1]),
    *("joules", "power_step_seconds", "power_estimated", "temperature_celsius", "throttled"),
    *("inference_median_seconds", "inference_p99_seconds"),
    *("wake_seconds", "wake_cpu_seconds"),
)
_NAMED = {str(place): name for place, name in enumerate(NAMES)}
_NUMBERED = {name: place for place, name in _NAMED.items()}


def numbered(costs: Mapping[str, float]) -> dict[str, float]:
    return {_NUMBERED.get(name, name): value for name, value in costs.items()}


def named(costs: Mapping[str, float]) -> dict[str, float]:
    return {_NAMED.get(place, place): value for place, value in costs.items()}


def peak_bytes(costs: Mapping[str, float]) -> float | None:
    """Of the whole node: its capture daemon and its training worker."""
    return sum(costs.get(f"{who}_peak_bytes", 0) for who in ("daemon", "worker")) or None
