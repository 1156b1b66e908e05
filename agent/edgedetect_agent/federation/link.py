"""The capture process's end of the fleet: it keeps a worker running and never waits for it."""

from collections.abc import Mapping
from pathlib import Path

from edgedetect_agent.federation.config import FleetConfig, WorkerOrders
from edgedetect_agent.federation.handover import WORKER_MODULE
from edgedetect_agent.power.config import PowerConfig
from edgedetect_shared.protocol.address import Broker
from edgedetect_shared.protocol.membership import read_membership
from edgedetect_shared.system.child import Child


class FleetLink(Child):
    def __init__(
        self, config: FleetConfig, state_dir: Path, model_path: Path | None, power: PowerConfig
    ) -> None:
        membership = read_membership(config.bundle)
        self._broker = Broker.parse(config.broker or membership.broker)
        self._endpoints: list[tuple[str, int]] = []
        orders = WorkerOrders(state_dir=state_dir, fleet=config, model=model_path, power=power)
        super().__init__(WORKER_MODULE, "fleet worker", orders, self._note_endpoints)

    def broker_endpoints(self) -> list[tuple[str, int]]:
        """The broker's addresses and port, as last resolved. Empty until then."""
        return self._endpoints

    def report_incident(self, eve: Mapping[str, object]) -> None:
        """The worker reads incidents from the site's store; this only spares it the wait."""
        self.tell(None)

    def _note_endpoints(self, addresses: str) -> None:
        self._endpoints = [(host, self._broker.port) for host in addresses.split()]
