"""What the demo's rounds cost each agent, from the aggregator's records."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from statistics import fmean

from edgedetect_aggregator.fleet.display import table
from edgedetect_aggregator.records import DATABASE_FILE
from edgedetect_aggregator.status import NodeStatus

MB = 1e6


class Costs:
    def __init__(self, state_dir: Path) -> None:
        self._rounds: defaultdict[str, list[dict[str, float]]] = defaultdict(list)
        with closing(sqlite3.connect(state_dir / DATABASE_FILE)) as database:
            for node, costs in database.execute("SELECT node, costs FROM costs"):
                self._rounds[node].append(json.loads(costs))

    @property
    def mean_submission_bytes(self) -> float:
        rounds = (costs for each in self._rounds.values() for costs in each)
        return fmean(costs["submission_bytes"] for costs in rounds if "submission_bytes" in costs)

    def _mean(self, node: str, name: str) -> float:
        return fmean([costs.get(name, 0) for costs in self._rounds[node]] or [0])

    def as_table(self, nodes: Sequence[NodeStatus]) -> str:
        header = (
            "AGENT",
            "HOLDER",
            "DAEMON PEAK",
            "WORKER PEAK",
            "UPDATE",
            "SENT",
            "RECEIVED",
            "CPU",
        )
        sizes = "submission_bytes", "mqtt_bytes_sent", "mqtt_bytes_received"
        return table(
            header,
            (
                [
                    node.name,
                    "yes" if node.holds else "no",
                    *(_peak(node, process) for process in ("daemon", "worker")),
                    *(f"{self._mean(node.name, name):,.0f} B" for name in sizes),
                    f"{self._mean(node.name, 'cpu_seconds') * 1000:,.0f} ms",
                ]
                for node in nodes
            ),
        )


def _peak(node: NodeStatus, process: str) -> str:
    size = node.facts.get(f"{process}_peak_bytes")
    return f"{size / MB:.0f} MB" if isinstance(size, int | float) else "unknown"
