"""The device inventory: what the rest of the agent asks about the hosts of its network.

Addresses and MACs are numbers. A look-up that is given a `clock` answers as of that moment, and so
gives the same answer for any size of batch. Only the capture loop's thread may use an inventory.
"""

import heapq
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from ipaddress import ip_address
from itertools import islice, product

import msgspec
import numpy as np

from edgedetect_agent.batches.addresses import Network, numbers, to_number
from edgedetect_agent.batches.arrays import SECOND, Array, Mask, Records, select
from edgedetect_agent.batches.keyed import Groups, Runs, changes
from edgedetect_agent.capture.packets import ARP
from edgedetect_agent.devices import upkeep
from edgedetect_agent.devices.destinations import DESTINATION, Destination, Destinations
from edgedetect_agent.devices.device import DAY, HOUR, MAX_NAME_LENGTH, Device, DeviceIdentity, Role
from edgedetect_agent.devices.learner import IN_USE, Learner, telling_events
from edgedetect_agent.devices.macs import mac_text, parse_mac
from edgedetect_agent.devices.networks import LearntNetwork, LocalNetworks
from edgedetect_agent.devices.orders import Forget, Merge, Name, Order
from edgedetect_agent.devices.register import LearntAt, Register
from edgedetect_agent.devices.server_names import ServerNames
from edgedetect_agent.devices.sightings import PERIOD, Sighting, Sightings
from edgedetect_agent.flows.roles import Outcomes
from edgedetect_agent.protocols.events import Event
from edgedetect_shared.errors import UserError

# What the inventory knew of a flow's two ends. Ages are in seconds, and NaN without a device.
HOSTS = np.dtype(
    [
        ("src_device", "u8"),
        ("dest_device", "u8"),
        ("device_age", "f4"),
        ("destination_age", "f4"),  # 0 in the client's first flow to that domain or address
        ("port_age", "f4"),  # the same for that port on any outside host; NaN for a local one
        ("src_local", "?"),
        ("dest_local", "?"),
    ]
)


KEEP_DAYS = 30


class InventoryState(msgspec.Struct, kw_only=True):
    """A copy of all that outlives a restart."""

    watched: int = 0
    devices: list[Device] = []
    networks: list[LearntNetwork] = []
    # Records of DESTINATION.
    destinations: bytes = b""


class Inventory:
    def __init__(
        self,
        local_networks: Sequence[Network] | None = None,
        keep_days: int | None = KEEP_DAYS,
        keep_names: bool = True,
    ) -> None:
        """Without `keep_days` nothing expires, which suits the list of a capture's devices."""
        self._configured, self._keep_days, self._keep_names = local_networks, keep_days, keep_names
        # New devices that nobody has been told of yet.
        self.notices: deque[Device] = deque(maxlen=100)
        # Each is called with the id of a device that the operator has forgotten.
        self.on_forget: list[Callable[[int], None]] = []
        self.restore(InventoryState())

    def empty_copy(self) -> "Inventory":
        return Inventory(self._configured, self._keep_days, self._keep_names)

    def __iter__(self) -> Iterator[Device]:
        return iter(self._register.devices.values())

    def __len__(self) -> int:
        return len(self._register.devices)

    @property
    def revision(self) -> int:
        """It rises when a device comes or goes, or gains an address, a name or a role."""
        return self._register.revision

    @property
    def refused(self) -> int:
        """How often a new device found the table full."""
        return self._register.refused

    def watch_time(self, clock: int) -> int:
        """How long this node had watched its network, over all its runs, at a clock of this run."""
        return clock + (self._offset or 0)

    def device(self, device_id: int) -> Device | None:
        """Also by the id that it had before a merge."""
        return self._register.with_id(device_id)

    def named_now(self, identity: DeviceIdentity | None) -> DeviceIdentity | None:
        """A stored identity, under the name that its device has now."""
        if identity and (device := self.device(identity.id)) and device.name:
            return msgspec.structs.replace(identity, name=device.name)
        return identity

    def current_id(self, device_id: int) -> int:
        return device.id if (device := self.device(device_id)) else 0

    def device_with_mac(self, mac: int) -> Device | None:
        return self._register.with_mac(mac)

    def device_at(self, address: int, clock: int | None = None) -> Device | None:
        if clock is None:
            return self._register.holder(address)
        return self.device(self._register.id_at(address, self.watch_time(clock)))

    def device_ids(self, addresses: Array, clocks: Array) -> Array:
        """The id that each address's device had at each clock, or 0."""
        return self._register.tenures_at(addresses, clocks + self.watch_time(0), "now")[0]

    def is_local(self, addresses: Array, clocks: Array) -> Mask:
        in_network = self.networks.hold(addresses, clocks + self.watch_time(0))
        local: Mask = in_network | (self.device_ids(addresses, clocks) != 0)
        return local

    def is_local_address(self, address: int, clock: int | None = None) -> bool:
        now = self._moment.now if clock is None else self.watch_time(clock)
        return self.networks.holds(address, now) or self._register.id_at(address, now) != 0

    def has_role(self, address: int, role: Role, clock: int | None = None) -> bool:
        device = self.device_at(address, clock)
        if device is None or role not in device.roles:
            return False
        return clock is None or device.roles[role] <= self.watch_time(clock)

    def find(self, text: str) -> list[Device]:
        """By MAC, by address, or by name in any letter case. The operator's names come first."""
        text = text.strip().lower()
        if (mac := parse_mac(text)) and (device := self.device_with_mac(mac) or self.device(mac)):
            return [device]
        if (address := _parse_address(text)) is not None:
            holder = self.device_at(address)
            return [holder] if holder else [d for d in self if address.to_bytes(16) in d.uses]
        named = [device for device in self if text and device.given_name.lower() == text]
        own = text, text.removesuffix(".local")
        return named or [d for d in self if any(name.lower() in own for name in d.names)]

    def one(self, text: str) -> Device:
        """The device that an operator means."""
        match self.find(text):
            case [device]:
                return device
            case []:
                raise UserError(
                    f"No device has the name, MAC or address {text!r}. `edgedetect devices` lists "
                    "them."
                )
            case several:
                choices = (mac_text(each.mac) if each.mac else each.describe() for each in several)
                raise UserError(
                    f"{text!r} matches {len(several)} devices. Give the MAC of the one that you "
                    f"mean, such as {' or '.join(islice(choices, 5))}."
                )

    def naming(self, device: Device, name: str) -> Name:
        """The order to give it this name, if the name can stand for that device alone."""
        name = name.strip()
        if not name.isprintable() or len(name) > MAX_NAME_LENGTH:
            raise UserError(f"A name must be one line of at most {MAX_NAME_LENGTH} characters.")
        if parse_mac(name) is not None or _parse_address(name) is not None:
            raise UserError(f"{name} looks like a MAC or an address. Choose another name.")
        for other in self:
            if name and other is not device and other.given_name.lower() == name.lower():
                raise UserError(
                    f"{other.describe()} already has that name. If the two are one device, use "
                    "`edgedetect devices merge`."
                )
        return Name(device.id, name)

    def usual_destinations(self, device: Device) -> list[Destination]:
        return self._destinations.of(device.ids)

    def observe(self, flows: Records, events: Sequence[Event] = ()) -> Records:
        """Learn from one step, whose flows have the client as `src`. Returns their HOSTS."""
        self._register.shorten_histories()
        self.servers.add(events)
        hosts = np.zeros(len(flows), dtype=HOSTS)
        events = telling_events(events)
        if not len(flows):
            self._learn(flows, [], events)
            return hosts
        self._start_at(min([int(flows["clock"][0]), *(event.clock for event in events[:1])]))
        now, outcomes = flows["clock"] + self.watch_time(0), Outcomes(flows)
        ordinals = self._flows + np.arange(len(flows))
        self._learn(flows, self._sightings.of(flows, outcomes, now), events)
        self._flows += len(flows)
        hosts["dest_device"], _ = self._register.tenures_at(flows["dest"], ordinals, "flow")
        hosts["src_device"], born = self._register.tenures_at(flows["src"], ordinals, "flow")
        for end in ("src", "dest"):
            in_network = self.networks.hold(flows[end], now)
            hosts[f"{end}_local"] = in_network | (hosts[f"{end}_device"] != 0)
        known = hosts["src_device"] != 0
        hosts["device_age"] = np.where(known, (now - born) / SECOND, np.nan)
        hosts["destination_age"] = hosts["port_age"] = np.nan
        counted = flows["proto"] != ARP
        self._count_traffic(flows, hosts, counted)
        rows = np.flatnonzero(known & counted & ~outcomes.to_group & ~outcomes.unsolicited)
        self._note_destinations(flows, hosts, rows)
        self.advance(int(flows["clock"][-1]))
        return hosts

    def advance(self, clock: int) -> None:
        """All traffic up to `clock` has been observed."""
        self._start_at(clock)
        now, last = max(self.watch_time(clock), self._moment.now), self._moment
        self._reach(LearntAt(now, last.stamp + now - last.now, self._flows))
        self._tidy_destinations(now)

    def apply(self, order: Order) -> None:
        """Repeating an order is harmless."""
        register, device = self._register, self.device(order.device)
        moment = self._moment._replace(flow=self._flows)
        match order:
            case Name(name=name) if device:
                device.given_name, device.newcomer = name, False
                register.revision += 1
            case Merge(other=other_id) if device and (other := self.device(other_id)):
                device = device if other is device else register.merge(device, other, moment)
                device.merged_by_operator, device.newcomer = True, False
            case Forget():
                for forget, device_id in product(
                    self.on_forget, device.ids if device else [order.device]
                ):
                    forget(device_id)
                if device:
                    register.remove(device, moment)
                    self._sightings.reset()
        self._destinations.tidy(self.current_id, moment.now - self._retention)

    def state(self) -> InventoryState:
        encoded = msgspec.msgpack.encode(
            InventoryState(
                watched=self._moment.now,
                devices=list(self),
                networks=list(self.networks.learnt.values()),
            )
        )
        state = msgspec.msgpack.decode(encoded, type=InventoryState)
        state.destinations = self._destinations.rows().tobytes()
        return state

    def restore(self, state: InventoryState) -> None:
        """Go on from a stored state, in place of all that was learnt."""
        self.networks = LocalNetworks(self._configured)
        self.networks.restore(state.networks)
        self._register, self._destinations = Register(), Destinations()
        self._learner = Learner(self._register, self.networks, self._keep_names)
        self._sightings = Sightings(self.networks)
        self._offset: int | None = None
        self._flows, self._tidied_hour = 0, state.watched // HOUR
        stamp = max((device.last_seen for device in state.devices), default=0)
        self._moment = LearntAt(state.watched, stamp, 0)
        destinations = np.frombuffer(state.destinations, dtype=DESTINATION)
        if not self._keep_names:
            destinations = select(destinations, destinations["domain"] == b"")
        self._destinations.replace(destinations)
        # A gadget may go on using an address that it looked up before the restart.
        named = select(destinations, destinations["domain"] != b"")
        domains = [domain.decode(errors="replace") for domain in named["domain"].tolist()]
        self.servers = ServerNames(zip(numbers(named["address"]), domains, strict=True))
        for device in state.devices:
            if not self._keep_names:
                device.names, device.dhcp_vendor_class = (), ""
            for packed, use in device.uses.items():
                use.held &= self.networks.may_hold(int.from_bytes(packed))
            self._register.add(device, LearntAt(0, 0, 0))

    def pause(self) -> None:
        """Another recording follows, with a clock of its own. Its hosts may reuse any address."""
        self._moment = self._moment._replace(now=self._moment.now + IN_USE)
        self._offset, self.servers = None, ServerNames()

    @property
    def _retention(self) -> int:
        return self._keep_days * DAY if self._keep_days else self._moment.now + DAY

    def _start_at(self, clock: int) -> None:
        if self._offset is None:
            self._offset = self._moment.now - clock

    def _learn(self, flows: Records, sightings: list[Sighting], events: list[Event]) -> None:
        if events:
            self._start_at(events[0].clock)
        clocks, offset = flows["clock"], self.watch_time(0)
        rows = [sighting.row for sighting in sightings]
        stamps = flows["end_time"][rows].tolist()
        seen = zip(clocks[rows].tolist(), rows, stamps, sightings, strict=True)
        places = clocks.searchsorted([event.clock for event in events], "right").tolist()
        heard = ((e.clock, row, e.time, e) for e, row in zip(events, places, strict=True))
        for clock, row, stamp, item in heapq.merge(seen, heard, key=lambda each: each[0]):
            moment = LearntAt(max(clock + offset, self._moment.now), stamp, self._flows + row)
            self._reach(moment)
            if isinstance(item, Sighting):
                self._learner.from_sighting(item, moment)
            elif isinstance(item, Event):
                self._learner.from_event(item, moment)

    def _reach(self, moment: LearntAt) -> None:
        before, self._moment = self._moment.now, moment
        if moment.now // PERIOD == before // PERIOD:
            return
        start = moment.now // PERIOD * PERIOD
        boundary = LearntAt(start, moment.stamp - (moment.now - start), moment.flow)
        self.notices += upkeep.give_notices(self._register, boundary)
        upkeep.make_room(self._register, boundary)
        if self._keep_days and moment.now // HOUR != before // HOUR:
            upkeep.expire(self._register, boundary, self._retention)
            self.networks.expire(start - self._retention)

    def _count_traffic(self, flows: Records, hosts: Records, counted: Mask) -> None:
        share = flows["fwd_bytes"] / np.maximum(flows["fwd_bytes"] + flows["bwd_bytes"], 1)
        forward: Array = np.rint(flows["recent_bytes"] * share).astype(np.int64)
        backward: Array = flows["recent_bytes"] - forward
        new: Array = flows["look"] == 0
        ended = flows["end_time"]
        for end, sent, received, seen in (
            ("src", forward, backward, ended),
            ("dest", backward, forward, ended * (flows["bwd_packets"] > 0)),
        ):
            rows = np.flatnonzero(counted & (hosts[f"{end}_device"] != 0))
            groups = Groups(hosts[f"{end}_device"][rows])
            rows = rows[groups.order]
            totals = [
                np.add.reduceat(values[rows], groups.first, dtype=np.int64).tolist()
                for values in (sent, received, new)
            ]
            totals.append(np.maximum.reduceat(seen[rows], groups.first).tolist())
            for device_id, *amounts in zip(groups.keys.tolist(), *totals, strict=True):
                if device := self.device(device_id):
                    device.count(*amounts)

    def _note_destinations(self, flows: Records, hosts: Records, rows: Array) -> None:
        now = flows["clock"][rows] + self.watch_time(0)
        hours = Runs(changes(now // HOUR))
        for first, last in zip(hours.first, hours.last + 1, strict=True):
            self._tidy_destinations(int(now[first]))
            chosen, times = rows[first:last], now[first:last]
            part = flows.take(chosen)
            domains = self.servers.domains_of(part)
            since = self._destinations.add(part, hosts.take(chosen), domains, times)
            hosts["destination_age"][chosen], hosts["port_age"][chosen] = (times - since) / SECOND
        hosts["port_age"][hosts["dest_local"]] = np.nan

    def _tidy_destinations(self, now: int) -> None:
        if now // HOUR > self._tidied_hour:
            self._tidied_hour = now // HOUR
            self._destinations.tidy(self.current_id, self._tidied_hour * HOUR - self._retention)


def _parse_address(text: str) -> int | None:
    try:
        return to_number(ip_address(text))
    except ValueError:
        return None
