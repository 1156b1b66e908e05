"""The companion article's rules, in which each client sends its own largest values.

The indices and the range differ from client to client, so these updates cannot be added under
encryption.
"""

import math

import numpy as np

from edgedetect_shared.learning.interfaces import Client, Compression, RoundInfo
from edgedetect_shared.model.arrays import Floats

FIRST_FRACTION, LAST_FRACTION = 0.05, 0.01
# We know of no formula from the article. Above these levels, a client sends its full number.
AMPLE_BATTERY, AMPLE_BANDWIDTH = 0.5, 1e6
# However poor its conditions, a client sends this part of the full number.
LEAST_EFFORT = 0.2
_RANGE = np.dtype("<f4")
_RANGE_BYTES, _TOP_LEVEL = 2 * _RANGE.itemsize, 255


class OwnTopK(Compression):
    """Sends the least and the greatest value, and then an index and a level between them for each.

    What is not sent is kept, and added to the next update.
    """

    reads = ("settling_rounds",)

    def fraction(self, client: Client, this_round: RoundInfo) -> float:
        """Falls evenly, and is half-way after `settling_rounds`."""
        progress = min(this_round.state.step / (2 * this_round.settings.settling_rounds), 1)
        return LAST_FRACTION + (FIRST_FRACTION - LAST_FRACTION) * (1 - progress)

    def encode(self, update: Floats, client: Client, this_round: RoundInfo) -> bytes:
        wanted = update + client.residual
        count = math.ceil(self.fraction(client, this_round) * len(wanted))
        indices = np.argpartition(-np.abs(wanted), count - 1)[:count]
        values = wanted[indices]
        least, greatest = extremes = np.array([values.min(), values.max()], _RANGE)
        entries = np.empty(count, _entry(len(wanted)))
        entries["index"] = indices
        entries["level"] = np.rint((values - least) / (greatest - least or 1) * _TOP_LEVEL)
        payload = extremes.tobytes() + entries.tobytes()
        client.residual = wanted - self.decode(payload, this_round)
        return payload

    def decode(self, payload: bytes, this_round: RoundInfo) -> Floats:
        least, greatest = np.frombuffer(payload, _RANGE, count=2)
        entries = np.frombuffer(payload, _entry(this_round.parameters), offset=_RANGE_BYTES)
        update = np.zeros(this_round.parameters, np.float32)
        update[entries["index"]] = least + entries["level"] * ((greatest - least) / _TOP_LEVEL)
        return update


class AdaptiveTopK(OwnTopK):
    """Sends fewer values, in proportion to its battery or its bandwidth, whichever is scarcer."""

    def fraction(self, client: Client, this_round: RoundInfo) -> float:
        battery = 1 if client.battery is None else client.battery / AMPLE_BATTERY
        bandwidth = 1 if client.bandwidth is None else client.bandwidth / AMPLE_BANDWIDTH
        return super().fraction(client, this_round) * max(min(battery, bandwidth, 1), LEAST_EFFORT)


def _entry(parameters: int) -> np.dtype[np.void]:
    return np.dtype([("index", "<u2" if parameters <= 1 << 16 else "<u4"), ("level", "u1")])
