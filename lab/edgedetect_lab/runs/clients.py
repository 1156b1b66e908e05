"""Sums over the rounds of each client."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from edgedetect_lab.runs.record import Figures, Run


def natural_order(name: object) -> str:
    """A sort key that puts site-2 before site-10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), str(name))


def by_client(costs: Iterable[Figures]) -> dict[str, list[Figures]]:
    rows = defaultdict(list)
    for row in costs:
        rows[str(row.get("node", ""))].append(row)
    return {name: rows[name] for name in sorted(rows, key=natural_order)}


def known(rows: Iterable[Figures], name: str) -> list[float]:
    return [value for row in rows if isinstance(value := row.get(name), int | float)]


def most(rows: Iterable[Figures], name: str) -> float | None:
    return max(known(rows, name), default=None)


def mean(rows: Iterable[Figures], name: str) -> float | None:
    """Over the rounds that have the figure."""
    values = known(rows, name)
    return sum(values) / len(values) if values else None


def mean_of_all(rows: Sequence[Figures], name: str) -> float | None:
    """For a figure whose absence from a round means none of it, as with a holder's work."""
    values = known(rows, name)
    return sum(values) / len(rows) if values else None


def client_summaries(run: Run) -> list[Figures]:
    """Each client's scores and, where they were measured, its peak memory and a round's costs."""
    summaries = {str(client.get("client")): dict(client) for client in run.clients}
    for name, rows in by_client(run.costs).items():
        figures = {
            "daemon_peak_bytes": most(rows, "daemon_peak_bytes"),
            "worker_peak_bytes": most(rows, "worker_peak_bytes"),
            "submission_bytes": mean(rows, "submission_bytes"),
            "wire_bytes_sent": mean_of_all(rows, "wire_bytes_sent"),
            "wire_bytes_received": mean_of_all(rows, "wire_bytes_received"),
            "cpu_seconds": mean(rows, "cpu_seconds"),
        }
        measured = {key: value for key, value in figures.items() if value is not None}
        summaries.setdefault(name, {"client": name}).update(measured)
    return list(summaries.values())
