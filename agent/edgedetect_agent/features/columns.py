"""The model's inputs: a flow as it stands, its hosts' context, and the signs from names.

None is an address, a name or a mark of an operating system. Ports count only by their kind.
"""

from collections.abc import Sequence

import numpy as np

from edgedetect_agent.batches.arrays import Array, Records, Strides
from edgedetect_agent.batches.decay import STRIDE
from edgedetect_agent.capture.packets import ACK, ARP, ICMP, ICMP6, RST, SYN, UDP
from edgedetect_agent.features.context import DNS_PORT, Columns, HostContext
from edgedetect_agent.features.leftovers import Leftovers
from edgedetect_agent.features.signs.grid import SIGNS
from edgedetect_agent.features.signs.reader import SignReader
from edgedetect_agent.flows.record import packet_count, statistics
from edgedetect_agent.flows.roles import FIRST_UNPRIVILEGED_PORT, Outcomes
from edgedetect_agent.protocols.events import Event

# Models and stored samples rely on each column's place and meaning. New columns go at the end,
# under a new name for the whole set.
HEADER_FEATURE_SET, FEATURE_SET = "flows-1", "flows-2"

LOGIN_PORTS = (21, 22, 23, 25, 110, 143, 445, 587, 1433, 2222, 2323, 3306, 3389, 5432, 5900)
WEB_PORTS = (80, 443, 8000, 8080, 8443)
TRACEROUTE_PORTS = range(33_434, 33_535)

_FLAG = (0, 1)
_SHARE = (10, 35, 65, 85, 100)
_FEW_TO_MANY = (1, 4, 8, 14, 30, 100, 400)
_SOME_TO_FLOOD = (5, 25, 80, 250, 800, 2_500)
# Each column, and the edges between which the encoder lays its ramps. Past the last edge more
# makes no difference, so an attack larger than any in training looks like the largest.
HEADER_GRID: dict[str, tuple[float, ...]] = {
    **dict.fromkeys(("tcp", "udp", "icmp", "arp", "to_group", "icmp_error"), _FLAG),
    **dict.fromkeys(("unsolicited", "opened", "odd_flags", "established", "refused"), _FLAG),
    **dict.fromkeys(("closed", "fragmented", "server_spoke_first", "from_low_port"), _FLAG),
    **dict.fromkeys(("to_low_port", "to_login_port", "to_web_port", "to_dns_port"), _FLAG),
    "to_traceroute_port": _FLAG,
    "duration": (0, 1, 5, 60),
    "sent_packets": (1, 4, 30, 300),
    "received_packets": (0, 1, 8, 100),
    "sent_bytes": (0, 20, 120, 600, 4_000, 20_000),
    "received_bytes": (0, 20, 120, 600, 4_000, 20_000),
    "turns": (0, 1, 3, 8, 14, 30, 300),
    "syn_packets": (3, 12, 60),
    "recent_packets": (20, 100, 500, 2_000, 8_000),
    "packet_rate": (60, 250, 700, 1_500, 3_000, 10_000),
    "size_mean": (0, 30, 200, 600, 1_400),
    "size_std": (0, 30, 300),
    "size_entropy": (0, 1, 2.5),
    "gap_mean": (0, 0.2, 5),
    "gap_std": (0, 0.5, 5),
    "gap_max": (0.2, 1, 5),
    "client_failed_share": (10, 60, 100),
    "client_lookup_share": (30, 75, 100),
    "client_bad_lookups_60s": (5, 30, 100, 300),
    "client_bad_lookup_share": (30, 70, 100),
    "client_snapshots_3600s": (1, 4, 20),
    "contact_gap": (0, 1, 10, 60, 3_600),
    "pair_flows_20s": (2, 15, 100, 600),
    "pair_ports_20s": (1, 4, 12, 40, 200),
    "pair_failed_port_share": (20, 60, 100),
    "pair_failed_low_ports_900s": (1, 4, 8, 14, 30),
    "pair_failed_ports_900s": _FEW_TO_MANY,
    "sweep_hosts_20s": (1, 6, 14, 50, 300),
    "sweep_failed_hosts_20s": (1, 4, 10, 30, 100),
    "sweep_failed_hosts_900s": _FEW_TO_MANY,
    "sweep_hosts_900s": (1, 8, 20, 100),
    "sweep_failed_share": _SHARE,
    "sweep_nearby_share": (20, 60, 100),
    "service_flows_2s": (1, 5, 20, 60, 200, 600),
    "service_flows_30s": (1, 4, 10, 30, 100, 300, 1_000),
    "service_flows_600s": (1, 4, 8, 20, 60, 200, 600),
    "service_turns_30s": (10, 100, 500, 2_000, 8_000),
    "service_bytes_a_flow": (30, 300, 1_500, 5_000, 8_000, 20_000),
    "service_dialogues_180s": (2, 5, 10, 25, 80),
    "service_stalled_600s": (1, 4, 10, 30),
    "service_stalls_600s": (4, 12, 30, 100),
    "service_failed_share": (10, 60, 100),
    "service_held_30s": (2, 10, 30, 100, 300),
    "service_starved_30s": (2, 10, 30, 100),
    "service_trickling_30s": (2, 15, 50, 200),
    "service_same_request_share": _SHARE,
    "service_near_request_share": _SHARE,
    "service_same_answer_share": _SHARE,
    "service_regular_share": (20, 60, 100),
    "server_flows_10s": _SOME_TO_FLOOD,
    "server_clients_10s": (1, 4, 12, 50, 200, 1_000),
    "server_futile_strangers_10s": (1, 4, 12, 50, 200),
    "server_futile_share": (20, 60, 100),
    "server_unanswered_packets_10s": (20, 100, 300, 1_000, 3_000, 15_000),
    "server_unanswered_bytes_10s": (5e3, 5e4, 5e5, 5e6),
}
GRID = HEADER_GRID | SIGNS
HEADER_COLUMNS, COLUMNS = tuple(HEADER_GRID), tuple(GRID)
# Each feature set begins with all the columns of the one before it.
FEATURE_SETS = {HEADER_FEATURE_SET: HEADER_COLUMNS, FEATURE_SET: COLUMNS}


class Featurizer:
    """Give it every snapshot, in order. How they are batched makes no difference."""

    def __init__(self) -> None:
        self._context = HostContext()
        self._leftovers = Leftovers()
        self._signs = SignReader()
        self._strides = Strides(STRIDE)

    def rows(self, flows: Records, events: Sequence[Event], hosts: Records) -> Array:
        """A row of COLUMNS for each snapshot, which must have the client as `src`.

        The events are those of the same step, and `hosts` is what the inventory knew of each flow.
        """
        self._signs.hear(events)
        columns, done = np.empty((len(COLUMNS), len(flows)), dtype=np.float32), 0
        for piece, stride_ends in self._strides.cut(flows):
            part, outcomes = slice(done, done := done + len(piece)), Outcomes(piece)
            if (marked := self._leftovers.as_answers(piece, outcomes)) is not piece:
                outcomes = Outcomes(marked)
            headers = _of_flow(marked, outcomes) | self._context.columns(marked, outcomes)
            if stride_ends:
                self._leftovers.evict()
                self._context.evict()
            signs, expected = self._signs.signs(piece, outcomes, headers, hosts[part])
            # Mending these two columns keeps models of every feature set quiet on such look-ups.
            for name in ("client_bad_lookups_60s", "client_bad_lookup_share"):
                headers[name] = headers[name] * ~expected
            for place, name in enumerate(HEADER_COLUMNS):
                columns[place, part] = headers[name]
            columns[len(HEADER_COLUMNS) :, part] = signs.T
        self._signs.catch_up()
        return columns.T


def _port_set(ports: Sequence[int]) -> Array:
    return np.isin(np.arange(2**16), ports)


_IS_LOGIN, _IS_WEB, _IS_TRACEROUTE = map(_port_set, (LOGIN_PORTS, WEB_PORTS, TRACEROUTE_PORTS))


def _of_flow(flows: Records, outcomes: Outcomes) -> Columns:
    client_port, port, proto = flows["src_port"], flows["dest_port"], flows["proto"]
    opening = flows["first_flags"] & (SYN | ACK)
    measured = statistics(flows)
    return measured | {
        # A few packets back to back are no rate.
        "packet_rate": packet_count(flows) / (measured["duration"] + 0.1),
        "tcp": outcomes.tcp,
        "udp": proto == UDP,
        "icmp": (proto == ICMP) | (proto == ICMP6),
        "arp": proto == ARP,
        "to_group": outcomes.to_group,
        "icmp_error": outcomes.icmp_error,
        "unsolicited": outcomes.unsolicited,
        "opened": opening & SYN != 0,
        "odd_flags": outcomes.tcp & (opening == 0) & (flows["first_flags"] & RST == 0),
        "established": outcomes.established,
        "refused": outcomes.failed & (flows["bwd_flags"] & RST != 0),
        "closed": outcomes.closed,
        "fragmented": flows["fragments"] > 0,
        "server_spoke_first": flows["speaker"] == np.where(flows["turns"] & 1, 1, -1),
        "from_low_port": (client_port > 0) & (client_port < FIRST_UNPRIVILEGED_PORT),
        "to_low_port": (port > 0) & (port < FIRST_UNPRIVILEGED_PORT),
        "to_login_port": _IS_LOGIN[port],
        "to_web_port": _IS_WEB[port],
        "to_dns_port": port == DNS_PORT,
        "to_traceroute_port": _IS_TRACEROUTE[port] & (proto == UDP),
        "sent_packets": flows["fwd_packets"],
        "received_packets": flows["bwd_packets"],
        "sent_bytes": flows["fwd_bytes"],
        "received_bytes": flows["bwd_bytes"],
        "turns": flows["turns"],
        "syn_packets": flows["syn_packets"],
        "recent_packets": flows["recent_packets"],
    }
