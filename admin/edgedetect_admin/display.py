"""A fleet's state for a terminal. Whatever a node or the aggregator said stays plain text."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

from edgedetect_aggregator.health import certificate_warning, drop_fraction
from edgedetect_aggregator.status import FleetStatus, NodeStatus, RoundSummary, worst_first
from edgedetect_shared.protocol.incident_uid import incident_uid
from edgedetect_shared.protocol.roster import Roster
from edgedetect_shared.text import formats
from edgedetect_shared.text.words import UNSPECIFIED_ADDRESSES

DIGEST_DIGITS = 12


def plain(value: object) -> str:
    return "".join(each if each.isprintable() else "?" for each in str(value))


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    cells = [list(header), *([plain(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
    return "\n".join(lines)


def describe_roster(roster: Roster) -> str:
    head = f"Roster {roster.counter}: {len(roster.agents)} agents."
    if roster.baseline:
        return (
            f"{head} This is an experiment with the cipher '{roster.baseline.name}'. The "
            "aggregator can read each update, so only agents whose config sets `fleet.shard` take "
            "part."
        )
    if len(roster.agents) < roster.min_senders:
        return f"{head} They detect attacks, but training needs {roster.min_senders} agents."
    if not roster.key:
        return (
            f"{head} They detect attacks, but they do not train, because they are too few to "
            "share a key."
        )
    tolerance = roster.key.tolerance
    who = f"the aggregator and {tolerance} node{'s' * (tolerance > 1)} are"
    return (
        f"{head} A round needs updates from {roster.min_senders} agents, and it takes "
        f"{roster.key.threshold} of the {len(roster.holders)} key holders "
        f"({', '.join(roster.holders)}) to decrypt their sum. Updates stay private even if "
        f"{who if tolerance else 'the aggregator is'} "
        f"compromised{'' if tolerance else ', but not if a node is too'}."
    )


def _node_row(node: NodeStatus) -> list[object]:
    facts, heard = node.facts, formats.ago(node.heard_seconds_ago)
    packets = formats.count(facts.get("packets")), formats.percent(drop_fraction(facts))
    model = node.step, facts.get("model", "")
    first = node.name, node.role, node.state, heard, facts.get("version", "")
    return [*first, *packets, *model, "; ".join(node.problems)]


def _describe_remedies(nodes: Sequence[NodeStatus]) -> list[str]:
    """Each remedy once, however many nodes need it."""
    needing: dict[str, list[str]] = {}
    for node in nodes:
        for _, remedy in node.advice:
            needing.setdefault(remedy, []).append(node.name)
    return [
        plain(f"{names[0]}{f' and {len(names) - 1:,} more' * (len(names) > 1)}: {remedy}")
        for remedy, names in needing.items()
        if remedy
    ]


def _describe_round(last: RoundSummary) -> str:
    costs = [
        f"{amount} {what}"
        for amount, what in (
            (formats.size(last.bytes_sent), "sent"),
            (formats.size(last.bytes_received), "received"),
            (formats.duration(last.cpu_seconds), "of CPU"),
            (formats.size(last.peak_bytes), "of memory at the most"),
        )
        if amount
    ]
    took = (
        f"The last round took {formats.duration(last.seconds)}, and {last.senders:,} agents sent "
        "updates."
    )
    energy = formats.energy(last.joules, last.joules_estimated)
    return f"{took} For each node: {', '.join(costs)}. Energy: {energy}." if costs else took


def _describe_day(status: FleetStatus) -> str:
    counts = [f"{amount:,} {name}" for name, amount in status.incidents_last_day.items() if amount]
    unlabelled = f"; {status.unlabelled_last_day:,} without a verdict" if counts else "none"
    return f"Incidents in the last 24 hours: {', '.join(counts)}{unlabelled}."


def describe_training(status: FleetStatus) -> str:
    return f"Training is stalled. {status.explanation}" if status.stalled else status.explanation


def describe_status(status: FleetStatus) -> str:
    header = "NODE", "ROLE", "STATE", "HEARD", "VERSION", "PACKETS", "DROPPED", "STEP"
    dropped = ", ".join(f"{count:,} {reason}" for reason, count in status.dropped.items())
    expiry = certificate_warning(status.certificate_expires)
    lines = [
        f"Roster {status.roster}, step {status.step}, model {status.model[:DIGEST_DIGITS]}.",
        describe_training(status),
        status.last_round and _describe_round(status.last_round),
        _describe_day(status),
        f"Healthy nodes: {sum(node.well for node in status.nodes):,} of {len(status.nodes):,}.",
        dropped and f"Messages dropped: {dropped}.",
        expiry and f"The aggregator: {expiry}.",
        status.damage and f"The aggregator's {status.damage}.",
    ]
    nodes = worst_first(status.nodes)
    rows = table((*header, "DETECTS WITH", "PROBLEMS"), map(_node_row, nodes))
    parts = [*map(plain, filter(None, lines)), "", rows, "", *_describe_remedies(nodes)]
    return "\n".join(parts).rstrip()


def describe_history(status: FleetStatus) -> str:
    rows = [
        (
            model.digest[:DIGEST_DIGITS],
            datetime.fromtimestamp(model.time).strftime("%Y-%m-%d %H:%M"),
            model.lineage,
            model.step,
            "current" if model.digest == status.model else "",
        )
        for model in status.history
    ]
    return table(("MODEL", "STORED", "SINCE ROSTER", "STEP", ""), rows)


def describe_incidents(incidents: Sequence[dict[str, Any]]) -> str:
    def row(eve: dict[str, Any]) -> list[object]:
        alert, details = (
            part if isinstance(part := eve.get(name), dict) else {}
            for name in ("alert", "incident")
        )
        name = details.get("id")
        if isinstance(name, int):
            name = incident_uid(name, str(eve.get("timestamp")))
        first = [str(eve.get("timestamp"))[:19], eve.get("host"), name]
        source = details.get("src_host") or eve.get("src_ip", "forged")
        source = "forged" if source in UNSPECIFIED_ADDRESSES else source
        last = [source, details.get("verdict") or "", details.get("reason")]
        return [*first, alert.get("category"), *last]

    header = "TIME (UTC)", "NODE", "ID", "CLASS", "SOURCE", "VERDICT", "REASON"
    return table(header, map(row, reversed(incidents)))
