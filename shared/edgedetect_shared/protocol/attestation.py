"""A holder's signed word that an encrypted sum is the sum of a set of valid submissions.

Once more holders have attested a sum than may be compromised, an honest one has checked it. The
others can then decrypt it without fetching the submissions.
"""

from collections.abc import Mapping

from edgedetect_shared.crypto.numbers import digest
from edgedetect_shared.crypto.signing import verify
from edgedetect_shared.protocol.envelope import RejectedError
from edgedetect_shared.protocol.roster import Roster


def attestations_needed(roster: Roster) -> int:
    """One holder's word is never enough, even in a fleet whose tolerance is zero."""
    assert roster.key
    return max(roster.key.tolerance + 1, 2)


def attested_statement(selection: bytes, total: bytes) -> bytes:
    """`selection` is the set's digest, which also covers the fleet, the roster and the state."""
    return digest("checked sum", selection, total)


def check_attestations(attestations: Mapping[str, bytes], statement: bytes, roster: Roster) -> None:
    holders = attestations.keys() & roster.holders
    if len(holders) < attestations_needed(roster):
        raise RejectedError("too few holders attest the sum")
    for name in holders:
        verify(roster.nodes[name], attestations[name], statement)
