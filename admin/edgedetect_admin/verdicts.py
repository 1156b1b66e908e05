"""Finding the one incident that the operator means, and saying what a verdict on it does."""

import re
from typing import Any, NamedTuple

from edgedetect_admin.display import describe_incidents, plain
from edgedetect_admin.remote import Remote
from edgedetect_shared.errors import UserError
from edgedetect_shared.model.classes import BENIGN, CLASSES
from edgedetect_shared.protocol.incident_uid import incident_uid
from edgedetect_shared.protocol.messages import DISMISS_WIDELY

_REFERENCE = re.compile(r"#?(\d{1,15})(-[0-9a-f]{8})?")


class FleetIncident(NamedTuple):
    node: str
    instance: str
    number: int
    uid: str
    event: dict[str, Any]

    def describe(self, verdict: str) -> str:
        """The incident and, for a dismissal, the traffic that it would silence."""
        details = self.event["incident"]
        lines = [describe_incidents([self.event])]
        if verdict in ("dismiss", DISMISS_WIDELY):
            scope = details.get("dismissal" if verdict == "dismiss" else "wide_dismissal")
            scope = scope or "that class between the smallest networks that hold its hosts"
            lines.append(f"Dismissing it silences this traffic on {self.node}: {plain(scope)}.")
        return "\n".join(lines)

    def bears(self, verdict: str) -> bool:
        category = self.event["alert"].get("category")
        outcomes = {"confirm": category, "dismiss": "dismissed", DISMISS_WIDELY: "dismissed"}
        return bool(self.event["incident"].get("verdict") == outcomes.get(verdict, verdict))


def parse_verdict(text: str, wide: bool) -> str:
    verdicts = {each.lower(): each for each in ("confirm", "dismiss", *CLASSES)}
    if (verdict := verdicts.get(text.lower())) is None:
        raise UserError(f"'{text}' is not a verdict. Choose from {', '.join(verdicts.values())}.")
    if verdict in ("dismiss", CLASSES[BENIGN]):
        return DISMISS_WIDELY if wide else "dismiss"
    if wide:
        raise UserError("--wide works only with the verdict dismiss.")
    return verdict


def find_incident(remote: Remote, node: str, reference: str) -> FleetIncident:
    """`reference` is a number or a uid. A node uses numbers again after its card was replaced."""
    if not (match := _REFERENCE.fullmatch(reference.strip().lower())):
        raise UserError(f"'{reference}' is not an incident ID. `fleet incidents` lists the IDs.")
    instance = {each.name: each.instance for each in remote.status().nodes}.get(node)
    if not instance:
        raise UserError(
            f"The aggregator has not heard from a node called '{node}'. `fleet status` lists the "
            "nodes."
        )
    number = int(match[1])
    found = [
        FleetIncident(node, event.get("instance", instance), number, uid, event)
        for event in remote.incidents(node, number)
        if all(isinstance(event.get(part), dict) for part in ("alert", "incident"))
        and event["incident"].get("id") == number
        and (uid := incident_uid(number, str(event.get("timestamp")))).endswith(match[2] or "")
    ]
    if not found:
        raise UserError(
            f"The aggregator has no incident {reference} of {node}. See `fleet incidents`."
        )
    if len(found) > 1:
        raise UserError(
            f"{node} has used the number {number} more than once, because its state folder was "
            "replaced or restored. Give one of these "
            f"IDs:\n{describe_incidents([e.event for e in found])}"
        )
    if found[0].instance != instance:
        raise UserError(
            f"The state folder of {node} was replaced after incident {found[0].uid}, so that "
            "incident can no longer be labelled. To silence such traffic, use `fleet allow add`."
        )
    return found[0]
