"""Runs and comparisons as a terminal shows them."""

from collections.abc import Sequence

from edgedetect_admin.display import table
from edgedetect_lab.report.comparison import Comparison, with_spread
from edgedetect_lab.report.tables import for_people
from edgedetect_lab.runs.record import Figures

# The report has every client.
MAX_SHOWN_CLIENTS = 20
_CLIENT_COLUMNS = {
    "client": "CLIENT",
    "group": "GROUP",
    "role": "ROLE",
    "daemon_peak_bytes": "DAEMON PEAK",
    "worker_peak_bytes": "WORKER PEAK",
    "submission_bytes": "UPDATE",
    "wire_bytes_sent": "SENT",
    "wire_bytes_received": "RECEIVED",
    "cpu_seconds": "CPU",
    "accuracy": "ACCURACY",
}
_METHOD_COLUMNS = {
    "method": "METHOD",
    "runs": "RUNS",
    "accuracy": "ACCURACY",
    "macro_f1": "MACRO F1",
    "update_bytes": "UPDATE",
    "wire_bytes_sent": "SENT",
    "wire_bytes_received": "RECEIVED",
    "peak_memory_bytes": "MEMORY",
}


def describe_clients(clients: Sequence[Figures], most: int = MAX_SHOWN_CLIENTS) -> str:
    names = [name for name in _CLIENT_COLUMNS if any(name in client for client in clients)]
    rows = ([for_people(name, client.get(name)) for name in names] for client in clients[:most])
    rest = f"\nThe report has all {len(clients):,} clients." if clients[most:] else ""
    return table([_CLIENT_COLUMNS[name] for name in names], rows) + rest


def describe_comparison(comparison: Comparison) -> str:
    names = [name for name in _METHOD_COLUMNS if name in comparison.summary[0]]
    rows = ([with_spread(name, row) for name in names] for row in comparison.summary)
    text = table([_METHOD_COLUMNS[name] for name in names], rows)
    if tests := comparison.tests:
        differences = ([each["method"], each["score"], each["in_words"]] for each in tests)
        text += f"\n\nDifferences from {tests[0]['baseline']}:\n"
        text += table(["METHOD", "SCORE", "DIFFERENCE (95% INTERVAL)"], differences)
    return text
