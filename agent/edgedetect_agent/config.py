"""The agent's settings. docs/configuration.md describes each."""

import os
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from edgedetect_agent.batches.addresses import Network
from edgedetect_agent.devices.inventory import KEEP_DAYS, Inventory
from edgedetect_agent.federation import FleetConfig
from edgedetect_agent.incidents.allow_list import AllowEntry
from edgedetect_agent.labels.allow_rule import Allow
from edgedetect_agent.labels.names import parse_network
from edgedetect_agent.power.config import PowerConfig
from edgedetect_agent.threat_lists.config import MAX_LISTS, ThreatListConfig
from edgedetect_shared.errors import as_user_error
from edgedetect_shared.protocol.constants import MAX_ALLOW_ENTRIES
from edgedetect_shared.system.config import load_config, resolve_path
from edgedetect_shared.system.console_config import (
    ConsoleConfig,
    HomeAssistantConfig,
    NotifyConfig,
    PageConfig,
)
from edgedetect_shared.system.listening import Address, ListenConfig

SYSTEM_CONFIG = Path("/etc/edgedetect/agent.yaml")
SYSTEM_STATE_DIR = Path("/var/lib/edgedetect-agent")


class CaptureConfig(msgspec.Struct, frozen=True, kw_only=True):
    interface: str | None = None
    backend: Literal["ring", "scapy"] = "ring"
    buffer_mb: Annotated[int, Meta(ge=1, le=1024)] = 16
    filter: str | None = None
    names: bool = True
    evidence_mb: Annotated[int, Meta(ge=0, le=1024)] = 20
    files: tuple[Path, ...] = ()

    def __post_init__(self) -> None:
        if self.interface and self.files:
            raise ValueError("give an interface or files, not both")


class DevicesConfig(msgspec.Struct, frozen=True, kw_only=True):
    keep_days: Annotated[int, Meta(ge=1, le=366)] = KEEP_DAYS


class HookConfig(msgspec.Struct, frozen=True, kw_only=True):
    command: Annotated[tuple[str, ...], Meta(min_length=1)]
    anomalies: bool = False
    timeout_seconds: Annotated[float, Meta(gt=0, le=600)] = 10


class EveConfig(msgspec.Struct, frozen=True, kw_only=True):
    path: Path | None = None
    max_mb: Annotated[float, Meta(gt=0, le=10_000)] = 10
    keep: Annotated[int, Meta(ge=1, le=100)] = 4


class AgentMetricsConfig(ListenConfig, frozen=True, kw_only=True):
    listen: str = "127.0.0.1:9781"


def default_state_dir() -> Path:
    if given := os.environ.get("STATE_DIRECTORY"):
        return Path(given.split(":")[0])
    if os.geteuid() == 0:
        return SYSTEM_STATE_DIR
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "edgedetect"


class AgentConfig(msgspec.Struct, frozen=True, kw_only=True):
    capture: CaptureConfig = CaptureConfig()
    state_dir: Path = msgspec.field(default_factory=default_state_dir)
    model: Path | None = None
    local_networks: Annotated[tuple[str, ...], Meta(max_length=64)] | None = None
    allow: Annotated[tuple[Allow, ...], Meta(max_length=MAX_ALLOW_ENTRIES)] = ()
    devices: DevicesConfig = DevicesConfig()
    threat_lists: Annotated[tuple[ThreatListConfig, ...], Meta(max_length=MAX_LISTS)] = ()
    eve: EveConfig = EveConfig()
    hook: HookConfig | None = None
    page: PageConfig | None = None
    notify: NotifyConfig = NotifyConfig()
    home_assistant: HomeAssistantConfig | None = None
    metrics: AgentMetricsConfig = AgentMetricsConfig()
    power: PowerConfig = PowerConfig()
    fleet: FleetConfig | None = None

    def __post_init__(self) -> None:
        _ = self.networks

    @property
    def networks(self) -> tuple[Network, ...] | None:
        if self.local_networks is None:
            return None
        networks = tuple(filter(None, map(parse_network, self.local_networks)))
        if len(networks) < len(self.local_networks):
            raise ValueError("local_networks takes networks such as 192.168.1.0/24, not 'any'")
        return networks

    def new_inventory(self) -> Inventory:
        return Inventory(self.networks, self.devices.keep_days, self.capture.names)

    @property
    def console(self) -> ConsoleConfig:
        return ConsoleConfig(
            state_dir=self.state_dir.absolute(),
            page=self.page or PageConfig(enabled=False),
            notify=self.notify,
            home_assistant=self.home_assistant,
        )

    @property
    def allow_list(self) -> list[AllowEntry]:
        return [each.entry for each in self.allow]


def agent_config(
    path: Path | None, state_dir: Path | None = None, interface: str | None = None
) -> AgentConfig:
    """The file's settings or the defaults, and over them those of the command line."""
    config = load_config(path, AgentConfig) if path else AgentConfig()
    if path and config.hook:
        program, *arguments = config.hook.command
        # As in a shell, a bare name is looked up in PATH.
        if "/" in (program := os.path.expandvars(program)):
            program = str(resolve_path(program, path))
        config = replace(config, hook=replace(config.hook, command=(program, *arguments)))
    capture = (
        replace(config.capture, interface=interface, files=()) if interface else config.capture
    )
    return replace(config, capture=capture, state_dir=state_dir or config.state_dir)


def with_page_at(config: AgentConfig, address: str) -> AgentConfig:
    with as_user_error():
        Address.parse(address)
    return replace(config, page=replace(config.page or PageConfig(), enabled=True, listen=address))


def installed_config(path: Path | None, state_dir: Path | None = None) -> AgentConfig:
    """For commands about a running agent: with neither given, the installed service's."""
    if path is None and state_dir is None and os.access(SYSTEM_CONFIG, os.R_OK):
        path = SYSTEM_CONFIG
    return agent_config(path, state_dir)
