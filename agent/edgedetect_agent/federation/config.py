"""The `fleet` section of an agent's config."""

from pathlib import Path
from typing import Annotated

import msgspec

from edgedetect_agent.power.config import PowerConfig
from edgedetect_shared.protocol.address import Broker


class FleetConfig(msgspec.Struct, frozen=True, kw_only=True):
    """docs/fleet.md describes each key."""

    bundle: Path
    broker: str | None = None
    share: Path | None = None
    share_addresses: bool = False
    share_names: bool = False
    seal_for_operator: bool = True
    page_labels: bool = False
    shard: Path | None = None
    heartbeat_seconds: Annotated[float, msgspec.Meta(ge=0.1, le=60)] = 30
    standby_after_seconds: Annotated[float, msgspec.Meta(ge=1)] | None = 120
    daily_bytes: Annotated[int, msgspec.Meta(ge=1)] | None = None
    min_battery_percent: Annotated[int, msgspec.Meta(ge=0, le=100)] = 20
    # These three are only for experiments. docs/own-methods.md describes them.
    methods: tuple[str, ...] = ()
    battery_percent: Annotated[float, msgspec.Meta(ge=0, le=100)] | None = None
    bandwidth: Annotated[float, msgspec.Meta(gt=0)] | None = None

    def __post_init__(self) -> None:
        if not self.shard and (self.methods or self.bandwidth or self.battery_percent is not None):
            raise ValueError(
                "methods, battery_percent and bandwidth are for experiments, and need shard too"
            )
        if self.share_names and not self.share_addresses:
            raise ValueError(
                "share_names needs share_addresses too, because an incident's reason contains both"
            )
        if self.broker is not None:
            Broker.parse(self.broker)


class HolderConfig(msgspec.Struct, frozen=True, kw_only=True):
    """The config of a server that holds a key share and watches no traffic."""

    state_dir: Path
    fleet: FleetConfig
    power: PowerConfig = PowerConfig()


class WorkerOrders(HolderConfig, frozen=True, kw_only=True):
    """What the daemon tells its worker on starting it."""

    model: Path | None = None
