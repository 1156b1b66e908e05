"""A fleet's state for a terminal. Whatever a node or the aggregator said stays plain text."""

import time
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

from edgedetect_aggregator.fleet.authority import RENEW_WITHIN
from edgedetect_aggregator.status import FleetStatus, NodeStatus
from edgedetect_shared.protocol.roster import Roster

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
            f"{head} An experiment with the cipher '{roster.baseline.name}': the aggregator can "
            "read each update, so only agents with a `fleet.shard` take part."
        )
    if not roster.key or len(roster.agents) < roster.min_senders:
        return f"{head} They detect, but training needs {roster.min_senders}."
    borne = roster.key.corrupt_borne
    return (
        f"{head} A sum needs {roster.min_senders} senders, and {roster.key.threshold} of the "
        f"{len(roster.holders)} holders ({', '.join(roster.holders)}) to decrypt it. That bears "
        f"{borne or 'no'} corrupt node{'' if borne < 2 else 's'} beside a corrupt aggregator."
    )


def _expiry(expires: object) -> list[str]:
    if not isinstance(expires, int | float):
        return []
    days = (expires - time.time()) / 86_400
    soon = days < RENEW_WITHIN.days / 2
    return [f"its certificate ends in {days:.0f} days: `fleet renew`"] if soon else []


def _node_row(node: NodeStatus) -> list[object]:
    role = "+".join(name for name, has in (("agent", node.sends), ("holder", node.holds)) if has)
    heard = "" if node.heard_seconds_ago is None else f"{node.heard_seconds_ago:.0f} s ago"
    problems = "; ".join(node.problems + _expiry(node.facts.get("certificate_expires")))
    return [node.name, role, node.state, heard, node.step, node.facts.get("model", ""), problems]


def describe_status(status: FleetStatus) -> str:
    header = "NODE", "ROLE", "STATE", "HEARD", "STEP", "DETECTS WITH", "PROBLEMS"
    dropped = ", ".join(f"{count:,} {reason}" for reason, count in status.dropped.items())
    lines = [
        f"Roster {status.roster}, step {status.step}, model {status.model[:DIGEST_DIGITS]}.",
        status.explanation,
        *([f"Messages dropped: {dropped}."] if dropped else []),
        *(f"The aggregator: {warning}." for warning in _expiry(status.certificate_expires)),
    ]
    return "\n".join([*map(plain, lines), "", table(header, map(_node_row, status.nodes))])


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
        first = [str(eve.get("timestamp"))[:19], eve.get("host"), details.get("id")]
        last = [eve.get("src_ip"), details.get("verdict") or "", details.get("reason")]
        return [*first, alert.get("category"), *last]

    header = "TIME (UTC)", "NODE", "ID", "CLASS", "SOURCE", "VERDICT", "REASON"
    return table(header, map(row, reversed(incidents)))
