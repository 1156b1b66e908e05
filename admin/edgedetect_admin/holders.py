"""Chooses who holds a share of the key, so that no change lowers the fleet's tolerance.

The tolerance is the number of compromised nodes that updates stay private from, even if the
aggregator is compromised too.
"""

from collections.abc import Sequence

from edgedetect_shared.crypto.threshold import MAX_HOLDERS, tolerance_of
from edgedetect_shared.errors import UserError
from edgedetect_shared.protocol.roster import THRESHOLDS, Roster, default_holders

MIN_HOLDERS = min(THRESHOLDS)


def choose_holders(
    roster: Roster, chosen: Sequence[str], tolerance: int, aggregator_host: str
) -> list[str]:
    """The servers, the chosen agents, and as many other agents as the tolerance calls for.

    The agent on the aggregator's host is passed over unless it is among the chosen.
    The list is empty if the fleet has too few nodes for a key with that tolerance.
    """
    named = list(dict.fromkeys([*roster.servers, *chosen]))
    if len(named) > MAX_HOLDERS:
        raise UserError(f"A fleet can have at most {MAX_HOLDERS} key holders, including servers.")
    eligible = [name for name in roster.nodes if name != aggregator_host or name in named]
    possible = [
        count
        for count, threshold in THRESHOLDS.items()
        if len(named) <= count <= len(eligible) and tolerance_of(threshold, count) >= tolerance
    ]
    if not possible or roster.baseline:
        return []
    # A more tolerant key needs more senders, which servers do not supply.
    most = len(roster.agents) - MIN_HOLDERS
    possible = [n for n in possible if tolerance_of(THRESHOLDS[n], n) <= most] or possible
    wanted = len(named)
    if wanted < MIN_HOLDERS:
        wanted = max(default_holders(len(roster.agents)), len(roster.holders))
    count = next((each for each in possible if each >= wanted), possible[-1])
    sitting = [name for name in roster.holders if name in eligible]
    picked = list(dict.fromkeys([*named, *sitting, *eligible]))[:count]
    return sitting if set(picked) == set(sitting) else picked


def too_small(tolerance: int, aggregator_host: str = "") -> str:
    """Says why a fleet has no key, or too few senders, and what the operator can do."""
    if aggregator_host:
        return (
            f"{too_small(tolerance)} {aggregator_host} runs on the aggregator's host and holds no "
            "key share, so it does not count."
        )
    if not tolerance:
        return (
            f"A fleet needs at least {MIN_HOLDERS} nodes to share a key. Enroll more nodes first."
        )
    return (
        f"To tolerate {tolerance} compromised node{'s' * (tolerance > 1)}, training needs "
        f"{tolerance + MIN_HOLDERS} agents. Enroll more agents, or accept a lower tolerance with "
        f"`fleet rotate --tolerate {tolerance - 1}`."
    )
