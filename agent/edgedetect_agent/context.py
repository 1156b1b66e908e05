"""What the hosts of each flow have been doing lately."""

import numpy as np

from edgedetect_agent.arrays import Array, Records
from edgedetect_agent.decay import NEVER, FadingSums, LastSeen, novelty
from edgedetect_agent.flows.record import is_refused, is_unanswered
from edgedetect_agent.keyed import Keys, hashed

SHORT, LONG = 5.0, 120.0
# Keys of one kind. A full context takes about 15 MB.
CAPACITY = 16_384


class Tally:
    """Named fading sums by key. The last one decides which keys outlast a flood."""

    def __init__(self, **seconds: float) -> None:
        self._names = list(seconds)
        self._sums = FadingSums(list(seconds.values()), CAPACITY)

    def add(self, keys: Keys, clock: Array, **amounts: Array) -> dict[str, Array]:
        sums = self._sums.add(keys, clock, np.column_stack([amounts[n] for n in self._names]))
        return dict(zip(self._names, sums.T, strict=True))

    def evict(self) -> None:
        self._sums.evict()


class HostContext:
    """Feed it snapshots in order, and call `evict` after every `decay.STRIDE` of them."""

    def __init__(self) -> None:
        self._pair_seen, self._service_seen, self._rhythm = (LastSeen(CAPACITY) for _ in range(3))
        self._source = Tally(hosts_now=SHORT, hosts=LONG, failed=LONG, dns=LONG, flows=LONG)
        self._pair = Tally(ports_now=SHORT, ports=LONG, refused=LONG, failed=LONG, flows=LONG)
        self._service = Tally(now=SHORT, alike=LONG, regular=LONG, held=LONG, flows=LONG)
        self._sweep = Tally(hosts_now=SHORT, failed=LONG, hosts=LONG, flows=LONG)
        self._target = Tally(
            now=SHORT, sources=SHORT, packets=SHORT, failed=LONG, held=LONG, flows=LONG
        )

    def observe(self, flows: Records) -> dict[str, Array]:
        clock, src, dest = flows["clock"], hashed(flows["src"]), hashed(flows["dest"])
        port = flows["proto"].astype(np.uint32) << 16 | flows["dest_port"]
        pair, sweep, service = hashed(src, dest), hashed(src, port), hashed(src, dest, port)
        new = (flows["look"] == 0).astype(float)
        refused = new * is_refused(flows)
        failed = refused + new * is_unanswered(flows)
        held = (flows["look"] >= 2) & (flows["fin_packets"] + flows["rst_packets"] == 0)

        pair_gap, service_gap = (
            self._pair_seen.gaps(pair, clock),
            self._service_seen.gaps(service, clock),
        )
        size = flows["fwd_bytes"]
        gap, size_before = self._rhythm.exchange(hashed(service, flows["look"]), clock, size)
        alike = new * (gap < NEVER) * (abs(size - size_before) <= 0.1 * size)
        hosts_now, hosts = novelty(pair_gap, SHORT), novelty(pair_gap, LONG)
        ports_now, ports = novelty(service_gap, SHORT), novelty(service_gap, LONG)
        groups = {
            "source": self._source.add(
                src, clock, hosts_now=hosts_now, hosts=hosts, failed=failed,
                dns=flows["dns_failures"] > 0, flows=new,
            ),
            "pair": self._pair.add(
                pair, clock, ports_now=ports_now, ports=ports, refused=refused, failed=failed,
                flows=new,
            ),
            "service": self._service.add(
                service, clock, now=new, alike=alike, regular=new * (gap < LONG), held=held, flows=new
            ),
            "sweep": self._sweep.add(
                sweep, clock, hosts_now=ports_now, failed=failed, hosts=ports, flows=new
            ),
            "target": self._target.add(
                dest, clock, now=new, sources=hosts_now, packets=flows["recent_packets"],
                failed=failed, held=held, flows=new,
            ),
        }  # fmt: skip
        columns = {"service_gap": np.minimum(gap, 3600)}
        for scope, sums in groups.items():
            for name, values in sums.items():
                is_share = name in ("failed", "refused", "alike", "regular")
                columns[f"{scope}_{name}"] = (
                    100 * values / (sums["flows"] + 1) if is_share else values
                )
        return columns

    def evict(self) -> None:
        for memory in vars(self).values():
            memory.evict()
