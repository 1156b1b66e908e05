"""The aggregator's Prometheus metrics: the fleet's, and each node's as it last reported them."""

from collections.abc import Iterator

from prometheus_client import Metric

from edgedetect_aggregator.incidents import CATEGORIES
from edgedetect_aggregator.view import View
from edgedetect_shared.system.metrics import fact_metrics, family

_ROUND = {
    "seconds": ("duration_seconds", "How long the last round took"),
    "senders": ("senders", "Updates in the last round's sum"),
    "bytes_sent": ("sent_bytes", "Sent by a node in the last round, on average"),
    "bytes_received": ("received_bytes", "Received by a node in the last round, on average"),
    "cpu_seconds": ("cpu_seconds", "A node's CPU time in the last round, on average"),
    "joules": ("energy_joules", "A node's energy in the last round, on average where known"),
    "joules_estimated": ("energy_estimated", "Some of that energy is estimated, not measured"),
    "time": ("end_timestamp_seconds", "When the last round ended"),
}


def fleet_metrics(view: View, notify_failures: int) -> Iterator[Metric]:
    now, status = view.now, view.now.status
    for name, title, value in (
        ("broker_connected", "The aggregator is connected to the broker", now.connected),
        (
            "status_age_seconds",
            "Time since the aggregator last updated these metrics",
            view.age_seconds,
        ),
        ("step", "The number of rounds that made the current model", status.step),
        ("rounds_left", "The most rounds left before training pauses", status.rounds_left),
        ("training_stalled", "Training should be running, but makes no progress", status.stalled),
        (
            "certificate_expiry_timestamp_seconds",
            "When the aggregator's certificate expires",
            status.certificate_expires,
        ),
    ):
        yield family(f"fleet_{name}", title, value)
    arrived = {category: now.arrived.get(category, 0) for category in CATEGORIES}
    yield family("fleet_incidents", "Incidents received", arrived, ["class"], rises=True)
    dropped = "Messages that the aggregator dropped"
    yield family("fleet_dropped_messages", dropped, status.dropped, ["reason"], rises=True)
    yield family("fleet_notification_failures", "Failed notifications", notify_failures, rises=True)
    with view.records() as records:
        for last in records.rounds(1):
            for field, (name, title) in _ROUND.items():
                yield family(f"round_{name}", title, getattr(last, field))
    yield from _node_metrics(view)


def _node_metrics(view: View) -> Iterator[Metric]:
    nodes = view.now.status.nodes
    for name, title, values in (
        ("up", "The node has reported recently", [node.present for node in nodes]),
        ("problems", "Problems in `fleet status`", [len(node.problems) for node in nodes]),
        ("step", "The number of rounds that made the node's model", [node.step for node in nodes]),
        (
            "silence_seconds",
            "Time since the node last reported",
            [node.heard_seconds_ago for node in nodes],
        ),
        (
            "certificate_expiry_timestamp_seconds",
            "When the node's certificate expires",
            [node.facts.get("certificate_expires") for node in nodes],
        ),
    ):
        by_node = {node.name: value for node, value in zip(nodes, values, strict=True)}
        yield family(f"node_{name}", title, by_node, ["node"])
    # A silent node leaves a gap in a graph, not a flat line.
    yield from fact_metrics("node", {(n.name,): n.facts for n in nodes if n.present}, ("node",))
