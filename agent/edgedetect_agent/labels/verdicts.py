"""The labels that a verdict on an incident stands for."""

from dataclasses import replace
from ipaddress import ip_network

from edgedetect_agent.incidents.incident import Incident
from edgedetect_agent.incidents.scope import dismissal_scope
from edgedetect_agent.labels.label import Label
from edgedetect_shared.errors import UserError
from edgedetect_shared.model.classes import BENIGN, CLASSES
from edgedetect_shared.protocol.constants import DISMISS_WIDELY

DISMISSALS = "dismiss", DISMISS_WIDELY, CLASSES[BENIGN]


def verdict_labels(incident: Incident, verdict: str) -> tuple[str, list[Label]]:
    """The action for the log, and its labels."""
    src, dest = ip_network(incident.src_net), ip_network(incident.dest_net)
    if verdict in DISMISSALS:
        scope = dismissal_scope(incident, wide=verdict == DISMISS_WIDELY)
        label = Label(CLASSES[BENIGN], src, dest, flagged_as=incident.category, scope=scope)
        return "dismiss", [label]
    category = incident.category if verdict == "confirm" else verdict
    if verdict != "confirm" and category not in CLASSES:
        raise UserError(f"{verdict!r} is not a class. Choose from {', '.join(CLASSES)}.")
    flagged_as = incident.category if incident.category in CLASSES else None
    labels = [Label(category, src, dest, None, incident.start, incident.end, flagged_as)]
    if (start := incident.stamped_start) is not None:
        # The samples from before the clock was set bear its old time.
        labels.append(replace(labels[0], start=start, end=start + incident.end - incident.start))
    return "confirm" if verdict == "confirm" else "reclassify", labels
