"""Run one round of Flower's SecAgg+ in this process, and print a client's mean bytes each way.

It counts the messages alone, without gRPC's framing, and takes the fewest shares that SecAgg+
allows. Both favour Flower.
"""

import json
import sys
from collections import Counter
from types import SimpleNamespace
from typing import Any

import numpy as np
from flwr.app import Context, RecordDict
from flwr.client import ClientApp, NumPyClient
from flwr.client.mod import secaggplus_mod
from flwr.common import ndarrays_to_parameters
from flwr.common.serde import message_from_proto, message_to_proto
from flwr.server import LegacyContext, ServerConfig
from flwr.server.strategy import FedAvg
from flwr.server.workflow import DefaultWorkflow, SecAggPlusWorkflow
from flwr.supercore.task_identity import TaskIdentity


class Client(NumPyClient):  # type: ignore[misc]
    def fit(self, parameters: Any, config: Any) -> Any:
        return [each + np.float32(0.01) for each in parameters], 1, {}


class CountingGrid:
    """Delivers each message straight to its client, by way of its wire form."""

    run = SimpleNamespace(run_id=1)

    def __init__(self, clients: int) -> None:
        self.sent: Counter[str] = Counter()
        self._app = ClientApp(lambda context: Client().to_client(), mods=[secaggplus_mod])
        self._nodes = {
            node: Context(1, node, {}, RecordDict(), {}) for node in range(2, clients + 2)
        }

    def get_node_ids(self) -> list[int]:
        return list(self._nodes)

    def send_and_receive(self, messages: Any, timeout: float | None = None) -> list[Any]:
        delivered = [self._carry(message, "down") for message in messages]
        replies = [self._app(each, self._nodes[each.metadata.dst_node_id]) for each in delivered]
        return [self._carry(reply, "up") for reply in replies]

    def _carry(self, message: Any, way: str) -> Any:
        wire_form = message_to_proto(message)
        self.sent[way] += wire_form.ByteSize()
        return message_from_proto(wire_form)


if __name__ == "__main__":
    clients, parameters = map(int, sys.argv[1:])
    TaskIdentity.run_id = TaskIdentity.node_id = TaskIdentity.task_id = 1
    start = ndarrays_to_parameters([np.zeros(parameters, dtype=np.float32)])
    strategy = FedAvg(fraction_evaluate=0, min_available_clients=clients, initial_parameters=start)
    context = LegacyContext(Context(1, 1, {}, RecordDict(), {}), ServerConfig(1), strategy)
    grid = CountingGrid(clients)
    DefaultWorkflow(SecAggPlusWorkflow(num_shares=3, reconstruction_threshold=2))(grid, context)
    (learned,) = context.state.array_records["parameters"].to_numpy_ndarrays()
    if not np.allclose(learned, 0.01, atol=0.005):
        sys.exit("the round did not complete")
    print(json.dumps({way: size / clients for way, size in grid.sent.items()}))
