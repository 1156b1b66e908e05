"""FedAvg in Flower, on EdgeDetect's network and with the same local steps.

Its arguments are `simulation`, `server PORT` or `client PORT NUMBER`. It is also a Flower App for
`flwr run`. FLOWER_WORK names a folder with job.json, start.npy and the encoded rows of each client.
The server marks each finished round there, and leaves the final weights.
"""

import json
import os
import sys
from pathlib import Path
from typing import Any

import numpy as np
from flwr.client import ClientApp, NumPyClient
from flwr.common import ndarrays_to_parameters

WORK = Path(os.environ["FLOWER_WORK"])
JOB = json.loads((WORK / "job.json").read_text())


class Client(NumPyClient):  # type: ignore[misc]
    def __init__(self, number: int) -> None:
        if JOB["shared_folder"] not in sys.path:
            sys.path.append(JOB["shared_folder"])
        from edgedetect_shared.model.network import Network

        self._network = Network(*JOB["network"])
        with np.load(WORK / f"{number}.npz") as shard:
            self._inputs, self._labels = shard["inputs"], shard["labels"]

    def fit(self, parameters: Any, config: Any) -> Any:
        weights, limit = parameters[0].astype(np.float32), JOB["gradient_limit"]
        shape = JOB["local_steps"], JOB["batch_rows"]
        for batch in np.random.default_rng().choice(len(self._labels), shape):
            step = self._network.gradient(weights, self._inputs[batch], self._labels[batch])
            step /= len(batch)
            weights -= JOB["local_rate"] * limit / max(float(np.linalg.norm(step)), limit) * step
        return [weights], 1, {}


def strategy() -> Any:
    from flwr.server.strategy import FedAvg

    def keep(done: int, parameters: Any, _config: Any) -> None:
        if done == JOB["rounds"]:
            np.save(WORK / "final.npy", parameters[0])
        (WORK / f"round-{done}").touch()

    return FedAvg(
        fraction_evaluate=0,
        min_fit_clients=JOB["clients"],
        min_available_clients=JOB["clients"],
        accept_failures=False,
        initial_parameters=ndarrays_to_parameters([np.load(WORK / "start.npy")]),
        evaluate_fn=keep,
    )


def client_app() -> Any:
    mods = []
    if JOB["secure"]:
        from flwr.client.mod import secaggplus_mod

        mods.append(secaggplus_mod)
    return ClientApp(
        lambda context: Client(context.node_config["partition-id"]).to_client(), mods=mods
    )


def server_app() -> Any:
    from flwr.server import LegacyContext, ServerApp, ServerConfig
    from flwr.server.workflow import DefaultWorkflow, SecAggPlusWorkflow

    def run(grid: Any, context: Any) -> None:
        # The fewest shares that SecAgg+ allows, which is the least work.
        secure = SecAggPlusWorkflow(3, 2, max_weight=1) if JOB["secure"] else None
        DefaultWorkflow(secure)(
            grid, LegacyContext(context, ServerConfig(JOB["rounds"]), strategy())
        )

    app = ServerApp()
    app.main()(run)
    return app


def main(role: str, port: str = "", number: str = "") -> None:
    if role == "simulation":
        from flwr.simulation import run_simulation

        # By default a client takes two cores, and half as many run at once.
        resources = {"client_resources": {"num_cpus": 1, "num_gpus": 0}}
        run_simulation(server_app(), client_app(), JOB["clients"], backend_config=resources)
    elif role == "server":
        from flwr.server import ServerConfig, start_server

        config = ServerConfig(JOB["rounds"])
        start_server(server_address=f"127.0.0.1:{port}", config=config, strategy=strategy())
    else:
        from flwr.client import start_client

        client = Client(int(number)).to_client()
        start_client(server_address=f"127.0.0.1:{port}", client=client, insecure=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
