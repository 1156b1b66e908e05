"""Host context: what a flow's client and server have lately been doing, in bounded memory.

Every count fades by a factor of e over the seconds in its name. A share is a ratio of two counts
that fade alike, so it reads the same after ten flows as after ten thousand.
"""

import numpy as np

from edgedetect_agent.batches.arrays import Array, Mask, Records, select
from edgedetect_agent.batches.decay import NEVER, LastSeen, NamedSums, novelty
from edgedetect_agent.batches.keyed import Keys, hashed
from edgedetect_agent.flows.record import packet_count
from edgedetect_agent.flows.roles import Outcomes
from edgedetect_agent.flows.scoring_times import LOOK_AGES

Columns = dict[str, Array]

# Together about 10 MB when full. A site of a few hundred hosts fills none within an hour.
MAX_KEYS = 8_192
MAX_CONTACTS = 32_768
# A target that was last tried this long ago counts as mostly new again.
FAMILIAR_SECONDS = 3_600
# Sweeps walk a network, while peers and servers lie all over: 1,024 addresses count as one place.
NEARBY_BITS = 10
# Passwords and paths of different lengths change a request by up to about this many bytes.
SLIGHT_BYTES = 24
# Nearly all the services that a scan looks for lie below this port, and ephemeral ports above.
LAST_SERVICE_PORT = 10_000
# Servers make a wrong password wait about this long.
STALL_SECONDS = 0.9, 6
DNS_PORT = 53


def _share(part: Array, whole: Array) -> Array:
    # In percent, since the encoder's log scale is too flat below 1. Faded remnants count as none.
    share: Array = 100 * part / (whole + 0.05)
    return share


def _strangeness(gaps: Array) -> Array:
    """1 for a target never tried, and next to nothing for one that is tried every few minutes."""
    return np.square(novelty(gaps, FAMILIAR_SECONDS))


def _gaps(seen: LastSeen, keys: Keys, clock: Array, chosen: Mask) -> Array:
    """Seconds since each chosen row's key was last chosen, and 0 for the other rows."""
    gaps = np.zeros(len(keys))
    gaps[chosen] = seen.gaps(keys[chosen], clock[chosen])
    return gaps


def recent_turns(flows: Records) -> Array:
    """About how often payload changed direction since the flow's last snapshot."""
    turns: Array = flows["turns"] * (flows["recent_packets"] / packet_count(flows))
    return turns


def _stalls(flows: Records) -> Array:
    """About how often a young dialogue has so far paused as long as a wrong password takes."""
    longest = flows["gap_max"]
    stalled = (longest > STALL_SECONDS[0]) & (longest < STALL_SECONDS[1]) & (flows["turns"] >= 2)
    pauses = flows["gap_squares"] / np.square(longest.clip(min=STALL_SECONDS[0]))
    stalls: Array = pauses * (stalled & (flows["look"] < len(LOOK_AGES)))
    return stalls


class HostContext:
    """Feed it snapshots in order, and call `evict` after every `decay.STRIDE` of them."""

    def __init__(self) -> None:
        self._clients = NamedSums(MAX_KEYS, keep_by="snapshots")
        self._pairs = NamedSums(MAX_KEYS, keep_by="snapshots")
        self._sweeps = NamedSums(MAX_KEYS, keep_by="strange")
        self._services = NamedSums(MAX_KEYS, keep_by="flows")
        self._servers = NamedSums(MAX_KEYS, keep_by="flows")
        self._contacts = LastSeen(MAX_CONTACTS)
        self._visitors, self._places = LastSeen(MAX_KEYS), LastSeen(MAX_KEYS)
        self._likeness = LastSeen(MAX_KEYS, values=3)

    def columns(self, flows: Records, outcomes: Outcomes) -> Columns:
        """The context of each snapshot, itself included."""
        columns = self._of_client(flows, outcomes)
        # A forged source is seen once. Kept out of the other tables, it cannot flush them.
        returning = columns["client_snapshots_3600s"] > 1.01
        if returning.all():
            columns |= self._of_targets(flows, outcomes)
        else:
            known = select(flows, returning)
            for name, values in self._of_targets(known, Outcomes(known)).items():
                columns[name] = np.zeros(len(flows))
                columns[name][returning] = values
        visit_gaps = np.where(returning, columns.pop("visit_gap"), NEVER)
        return columns | self._of_server(flows, outcomes, visit_gaps)

    def evict(self) -> None:
        for memory in vars(self).values():
            memory.evict()

    def _of_client(self, flows: Records, outcomes: Outcomes) -> Columns:
        asked = outcomes.new & ~outcomes.unsolicited & ~outcomes.to_group
        lookups = asked & (flows["dest_port"] == DNS_PORT)
        sums = self._clients.add(
            hashed(flows["src"]),
            flows["clock"],
            flows=(asked, 60),
            failed=(asked & outcomes.failed, 60),
            lookups=(lookups, 60),
            bad_lookups=(lookups & (flows["dns_failures"] > 0), 60),
            snapshots=(np.ones(len(flows)), FAMILIAR_SECONDS),
        )
        return {
            "client_failed_share": _share(sums["failed"], sums["flows"]),
            "client_lookup_share": _share(sums["lookups"], sums["flows"]),
            "client_bad_lookups_60s": sums["bad_lookups"],
            "client_bad_lookup_share": _share(sums["bad_lookups"], sums["lookups"]),
            "client_snapshots_3600s": sums["snapshots"],
        }

    def _of_targets(self, flows: Records, outcomes: Outcomes) -> Columns:
        # Where a protocol has no ports, its number is what a scan runs through.
        clock, port = flows["clock"], np.where(outcomes.rare, flows["proto"], flows["dest_port"])
        # Answers, such as a scanned host's errors, are tallied apart from its own questions.
        client = hashed(flows["src"], (flows["proto"] * ~outcomes.rare) << 1 | outcomes.unsolicited)
        pair, sweep = hashed(client, flows["dest"]), hashed(client, port)
        service = hashed(pair, port)
        back = hashed(hashed(flows["dest"], flows["proto"] << 1), flows["src"])
        gaps = _gaps(self._contacts, service, clock, outcomes.new)
        return {
            **self._across_ports(flows, outcomes, np.where(outcomes.unsolicited, back, pair), gaps),
            **self._across_hosts(flows, outcomes, sweep, gaps),
            **self._of_service(flows, outcomes, service, gaps),
            "contact_gap": np.minimum(gaps, FAMILIAR_SECONDS),
            "visit_gap": _gaps(self._visitors, pair, clock, outcomes.new),
        }

    def _across_ports(self, flows: Records, outcomes: Outcomes, pair: Keys, gaps: Array) -> Columns:
        """One client and one server: is it trying port after port?

        An answer whose question was missed reads its asker's tally, and adds nothing. So the
        resets of a scanned host differ from a flood of them.
        """
        asked = outcomes.new & ~outcomes.unsolicited
        ports, strange = novelty(gaps, 20) * asked, _strangeness(gaps) * outcomes.failed
        sums = self._pairs.add(
            pair,
            flows["clock"],
            flows=(asked, 20),
            ports=(ports, 20),
            failed=(ports * outcomes.failed, 20),
            low=(strange * (flows["dest_port"] <= LAST_SERVICE_PORT), 900),
            strange=(strange, 900),
            snapshots=(np.ones(len(flows)), 900),
        )
        return {
            "pair_flows_20s": sums["flows"],
            "pair_ports_20s": sums["ports"],
            "pair_failed_port_share": _share(sums["failed"], sums["ports"]),
            "pair_failed_low_ports_900s": sums["low"],
            "pair_failed_ports_900s": sums["strange"],
        }

    def _across_hosts(
        self, flows: Records, outcomes: Outcomes, sweep: Keys, gaps: Array
    ) -> Columns:
        """One client and one port: is it trying host after host?"""
        clock, strange = flows["clock"], _strangeness(gaps)
        # In IPv6 the subnet's number takes the place of the bits above the host's.
        high, low = flows["dest"].T
        place = hashed(sweep, high >> 2, (low >> NEARBY_BITS) * (high == 0))
        nearby = _gaps(self._places, place, clock, outcomes.new) < 300
        sums = self._sweeps.add(
            sweep,
            clock,
            hosts=(novelty(gaps, 20), 20),
            lately_failed=(strange * outcomes.failed, 20),
            nearby=(strange * nearby, 900),
            failed=(strange * outcomes.failed, 900),
            strange=(strange, 900),
        )
        return {
            "sweep_hosts_20s": sums["hosts"],
            "sweep_failed_hosts_20s": sums["lately_failed"],
            "sweep_failed_hosts_900s": sums["failed"],
            "sweep_hosts_900s": sums["strange"],
            "sweep_failed_share": _share(sums["failed"], sums["strange"]),
            "sweep_nearby_share": _share(sums["nearby"], sums["strange"]),
        }

    def _of_service(
        self, flows: Records, outcomes: Outcomes, service: Keys, gaps: Array
    ) -> Columns:
        """One client and one service: how often, how alike, and how many are held open?"""
        new, sent, received = outcomes.new, flows["fwd_bytes"], flows["bwd_bytes"]
        # A flow is compared with the last one that had got as far.
        stage = np.where(outcomes.closed, -1, flows["look"].astype(np.int64))
        now = np.column_stack([sent, received, gaps]).astype(np.float32)
        since, before = self._likeness.exchange(hashed(service, stage), flows["clock"], now)
        request_change, answer_change, gap_change = abs(now - before).T
        compared = (since < FAMILIAR_SECONDS) & (sent > 0)
        held = outcomes.tcp & outcomes.established & ~outcomes.closed
        stalls = _stalls(flows)
        sums = self._services.add(
            service,
            flows["clock"],
            burst=(new, 2),
            lately=(new, 30),
            turns=(recent_turns(flows), 30),
            failed=(new & outcomes.failed, 30),
            held=(new & held, 30),
            starved=(new & held & (received == 0), 30),
            trickling=(held & ~new & (flows["recent_bytes"] < 1_500), 30),
            compared=(compared, 600),
            same=(compared & (request_change == 0), 600),
            near=(compared & (request_change > 0) & (request_change <= SLIGHT_BYTES), 600),
            same_answer=(compared & (answer_change <= SLIGHT_BYTES + 0.02 * received), 600),
            regular=(new & (gap_change < 0.2 * gaps) & (gaps < FAMILIAR_SECONDS), 600),
            bytes=(flows["recent_bytes"], 180),
            dialogues=(new & (flows["turns"] >= 2), 180),
            stalled=(outcomes.closed & (stalls > 0), 600),
            stalls=(stalls * (flows["recent_bytes"] < 1_500), 600),
            lately_flows=(new, 180),
            flows=(new, 600),
        )
        return {
            "service_flows_2s": sums["burst"],
            "service_flows_30s": sums["lately"],
            "service_flows_600s": sums["flows"],
            "service_turns_30s": sums["turns"],
            "service_bytes_a_flow": sums["bytes"] / (sums["lately_flows"] + 0.05),
            "service_dialogues_180s": sums["dialogues"],
            "service_stalled_600s": sums["stalled"],
            "service_stalls_600s": sums["stalls"],
            "service_failed_share": _share(sums["failed"], sums["lately"]),
            "service_held_30s": sums["held"],
            "service_starved_30s": sums["starved"],
            "service_trickling_30s": sums["trickling"],
            "service_same_request_share": _share(sums["same"], sums["compared"]),
            "service_near_request_share": _share(sums["near"], sums["compared"]),
            "service_same_answer_share": _share(sums["same_answer"], sums["compared"]),
            "service_regular_share": _share(sums["regular"], sums["flows"]),
        }

    def _of_server(self, flows: Records, outcomes: Outcomes, visit_gaps: Array) -> Columns:
        """Everyone who sends to one host: how many, and how much of it leads nowhere?"""
        new, one_way = outcomes.new, flows["bwd_packets"] == 0
        wordless = outcomes.tcp & (flows["fwd_bytes"] + flows["bwd_bytes"] == 0)
        futile = wordless | ~outcomes.established
        visitors = novelty(visit_gaps, 10) * new
        sums = self._servers.add(
            hashed(flows["dest"], outcomes.tcp),
            flows["clock"],
            clients=(visitors, 10),
            strangers=(_strangeness(visit_gaps) * (new & futile), 10),
            futile=(new & futile, 10),
            packets=(flows["recent_packets"] * one_way, 10),
            bytes=(flows["recent_bytes"] * one_way, 10),
            flows=(new, 10),
        )
        return {
            "server_flows_10s": sums["flows"],
            "server_clients_10s": sums["clients"],
            "server_futile_strangers_10s": sums["strangers"],
            "server_futile_share": _share(sums["futile"], sums["flows"]),
            "server_unanswered_packets_10s": sums["packets"],
            "server_unanswered_bytes_10s": sums["bytes"],
        }
