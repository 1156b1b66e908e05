"""The aggregator's config. docs/fleet.md and docs/monitoring.md describe each key."""

from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta

from edgedetect_shared.protocol.address import Broker
from edgedetect_shared.system.console_config import ConsoleConfig
from edgedetect_shared.system.listening import ListenConfig

_Seconds = Annotated[float, Meta(ge=0.1, le=86_400)]
_Rounds = Annotated[int, Meta(ge=0, le=100_000)]
_Rows = Annotated[int, Meta(ge=1)]


class Schedule(msgspec.Struct, frozen=True, kw_only=True):
    """When to train, and how long to wait. None of this bears on privacy: the roster does."""

    max_rounds: _Rounds = 200
    wake_on_labels: bool = True
    every_hours: Annotated[float, Meta(gt=0)] = 168
    scheduled_rounds: _Rounds = 20
    deadline_seconds: _Seconds = 120
    retry_seconds: _Seconds = 10
    silent_seconds: _Seconds = 150


class Retention(msgspec.Struct, frozen=True, kw_only=True):
    """The newest so many are kept."""

    incidents: _Rows = 1_000_000
    rounds: _Rows = 100_000
    costs: _Rows = 1_000_000
    models: Annotated[int, Meta(ge=1, le=1000)] = 100


class FleetMetricsConfig(ListenConfig, frozen=True, kw_only=True):
    listen: str = "127.0.0.1:9782"


class AggregatorConfig(ConsoleConfig, frozen=True, kw_only=True):
    bundle: Path
    broker: str | None = None
    training: Schedule = Schedule()
    keep: Retention = Retention()
    metrics: FleetMetricsConfig = FleetMetricsConfig()
    # These two are only for experiments. docs/own-methods.md describes them.
    methods: tuple[str, ...] = ()
    public_shard: Path | None = None

    def __post_init__(self) -> None:
        if self.broker is not None:
            Broker.parse(self.broker)
