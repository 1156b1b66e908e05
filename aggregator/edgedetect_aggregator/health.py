"""What a node's own report says is wrong with it, and what to do about it."""

import time
from enum import IntEnum
from typing import NamedTuple

from edgedetect_shared.system.facts import RECENT_SECONDS, Report, number
from edgedetect_shared.text import remedies
from edgedetect_shared.text.formats import duration, percent
from edgedetect_shared.text.words import counted

# Past this, detection misses enough of a short attack to matter.
TELLING_DROP_FRACTION = 0.01
# The wording changes at each of these days, and each change is notified.
_ENDINGS = (
    (0, "has expired"),
    (7, "expires within a week"),
    (30, "expires within a month"),
    (365 / 2, "expires within six months"),
)
# The fact that decides each problem. A node that has just started does not report it yet.
_DECIDED_BY = {"capture": "capturing", "blind": "blind", "storage": "storing", "damage": "storing"}
_READ_THE_LOG = "`journalctl -u edgedetect-agent`"
SILENT_REMEDY = (
    f"Check its power and its network. If it is reachable, run `sudo edgedetect doctor` and "
    f"{_READ_THE_LOG} on it."
)


class Severity(IntEnum):
    """How much of a node's purpose a problem takes away."""

    NONE = 0
    MINOR = 1
    LOSES_PACKETS = 2
    LOSES_INCIDENTS = 3
    BLIND = 4
    NOT_CAPTURING = 5


class Problem(NamedTuple):
    """A problem without a `kind` comes and goes too often to be notified."""

    text: str
    remedy: str = ""
    severity: Severity = Severity.MINOR
    kind: str = ""


def certificate_warning(expires: object) -> str | None:
    if (end := number(expires)) is None:
        return None
    days = (end - time.time()) / 86_400
    words = next((words for limit, words in _ENDINGS if days < limit), None)
    return words and f"its certificate {words}, so run `fleet renew`"


def problems(facts: Report) -> list[Problem]:
    """The worst first."""
    found, lately = [], f"in the last {duration(RECENT_SECONDS)}"
    if seeing := _capture_problem(facts):
        found.append(seeing)
    if facts.get("storing") is False:
        remedy = f"Free some disk space, or replace the SD card. {_READ_THE_LOG} names the error."
        found.append(
            Problem("cannot write to its disk", remedy, Severity.LOSES_INCIDENTS, "storage")
        )
    if damage := facts.get("damage"):
        found.append(Problem(f"its {damage}", remedies.DAMAGE, Severity.LOSES_INCIDENTS, "damage"))
    if (lost := number(facts.get("recent_incidents_dropped")) or 0) > 0:
        text = f"has dropped {counted(int(lost), 'incident')} {lately}"
        remedy = "Its disk is full or too slow. Free some space, or replace the SD card."
        found.append(Problem(text, remedy, Severity.LOSES_INCIDENTS))
    if (fraction := drop_fraction(facts) or 0) >= TELLING_DROP_FRACTION:
        text = f"has dropped {percent(fraction)} of its packets {lately}"
        found.append(Problem(text, remedies.DROPPING, Severity.LOSES_PACKETS))
    if facts.get("throttled"):
        remedy = "Give it a stronger power supply or better cooling."
        found.append(Problem("throttled: it is too hot, or its power supply is too weak", remedy))
    if failing := number(facts.get("lists_failing")):
        remedy = f"The last good copy stays in use. {_READ_THE_LOG} names the error."
        found.append(Problem(f"cannot renew {counted(int(failing), 'threat list')}", remedy))
    if facts.get("lesson_limit_reached"):
        text = (
            "the fleet model has reached its daily limit of incidents, so further ones are held "
            "back. This is either an outbreak or a wrong lesson"
        )
        found.append(Problem(text, kind="lessons"))
    if label := number(facts.get("contradicted_label")):
        text = (
            f"its label {label:.0f} calls traffic benign that the fleet has learnt is an attack. "
            "Run `edgedetect label log` on the node"
        )
        found.append(Problem(text, kind="label"))
    if warning := certificate_warning(facts.get("certificate_expires")):
        found.append(Problem(warning, kind="certificate"))
    return found


def _capture_problem(facts: Report) -> Problem | None:
    if facts.get("frozen"):
        text = "not capturing: its daemon has stopped responding"
        remedy = f"Run `sudo systemctl restart edgedetect-agent` on it, and read {_READ_THE_LOG}."
        return Problem(text, remedy, Severity.NOT_CAPTURING, "capture")
    if facts.get("capturing") is False:
        remedy = remedies.LINK_DOWN.format(interface="INTERFACE")
        text = "not capturing: its interface is down"
        return Problem(text, remedy, Severity.NOT_CAPTURING, "capture")
    if facts.get("blind"):
        text = "blind: it sees no traffic but its own"
        return Problem(text, remedies.BLIND, Severity.BLIND, "blind")
    return None


def faults(facts: Report) -> dict[str, str]:
    """By kind, the problems that someone should be told of."""
    return {each.kind: each.text for each in problems(facts) if each.kind}


def undecided(facts: Report) -> set[str]:
    """The kinds of problem that this report neither confirms nor rules out."""
    kinds = {kind for kind, fact in _DECIDED_BY.items() if facts.get(fact) is None}
    return kinds | ({"blind"} if facts.get("capturing") is False else set())


def drop_fraction(facts: Report) -> float | None:
    """Of the packets of the last few minutes."""
    fraction = number(facts.get("recent_drop_fraction"))
    return fraction if fraction is not None and 0 <= fraction <= 1 else None
