"""What is wrong with the fleet that someone should be told of."""

from typing import NamedTuple

from edgedetect_aggregator.health import SILENT_REMEDY, certificate_warning, problems, undecided
from edgedetect_aggregator.view import Moment
from edgedetect_shared.text import remedies

SILENT = "silent"


class Alarm(NamedTuple):
    """People are told again when the headline changes, but not when only the detail does."""

    headline: str
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.headline}. {self.detail}" if self.detail else self.headline


def fleet_alarms(now: Moment) -> dict[str, Alarm]:
    status, alarms = now.status, {}
    if now.settled and not now.connected:
        alarms["broker"] = Alarm(
            "The aggregator cannot reach the broker", "The nodes still detect attacks."
        )
    if status.stalled:
        alarms["training"] = Alarm("Training is stalled", status.explanation)
    if warning := certificate_warning(status.certificate_expires):
        alarms["certificate"] = Alarm(f"The aggregator: {warning}")
    if status.damage:
        alarms["damage"] = Alarm(f"The aggregator's {status.damage}", remedies.DAMAGE)
    return alarms


def alarms(now: Moment) -> dict[str, Alarm]:
    """A node's are under KIND/NAME."""
    found = fleet_alarms(now)
    for node in now.status.nodes:
        if node.overdue:
            said = "is silent" if node.state == "silent" else "has never reported"
            found[f"{SILENT}/{node.name}"] = Alarm(f"{node.name} {said}", SILENT_REMEDY)
        for problem in problems(node.facts):
            if problem.kind:
                alarm = Alarm(f"{node.name}: {problem.text}", problem.remedy)
                found[f"{problem.kind}/{node.name}"] = alarm
    return found


def undecided_alarms(now: Moment) -> set[str]:
    """The keys of those that may or may not stand, since their node has only just started."""
    return {f"{kind}/{node.name}" for node in now.status.nodes for kind in undecided(node.facts)}
