"""Labels and allow entries as lines of text for the operator."""

import time

from edgedetect_agent.incidents.eve import local_time
from edgedetect_agent.incidents.scope import describe_entry
from edgedetect_agent.labels.allow_rule import Allowed
from edgedetect_agent.labels.label import LabelEntry
from edgedetect_shared.model.classes import CLASSES
from edgedetect_shared.text.words import counted

_VERBS = {
    "confirm": "confirms",
    "dismiss": "dismisses",
    "reclassify": "reclassifies",
    "clean": "marks a period as clean",
    "import": "imports",
}


def describe_allowed(heading: str, allowed: Allowed) -> str:
    entry, origin = allowed.entry, f"added by {allowed.author} on {local_time(allowed.made)}"
    ended = entry.until is not None and entry.until <= time.time_ns() // 1000
    remarks = "".join(f" ({each})" for each in (allowed.note, "expired" * ended) if each)
    return f"{heading} {allowed.number}, {origin}, allows {describe_entry(entry)}{remarks}"


def describe(entry: LabelEntry) -> str:
    label = entry.label
    scope = [
        f"{word} {value if value.num_addresses > 1 else value.network_address}"
        for word, value in (("from", label.src), ("to", label.dest))
        if value is not None
    ]
    if label.flagged_as not in (None, label.category):
        scope.append(f"(raised as {label.flagged_as})")
    scope += [
        f"{word} {local_time(value)}"
        for word, value in (("since", label.start), ("until", label.end))
        if value is not None
    ]
    what = (
        " ".join([label.category, *scope])
        if entry.labels == 1 or entry.incident
        else f"{entry.labels:,} labels"
    )
    verb, _, source = entry.action.partition(" ")
    subject = f"incident {entry.incident}" if entry.incident else source
    action = f"{_VERBS.get(verb, verb)} {subject}".strip()
    state = (
        f"undone on {local_time(entry.undone)}"
        if entry.undone
        else counted(entry.samples, "sample")
    )
    if entry.action == "dismiss":
        what = f"it silences {describe_entry(label.allow_entry)}"
        state = state if entry.undone else "in force"
    elif label.category not in CLASSES and not entry.undone:
        state = "not used for training, since the model has no such class"
    origin = f"given by {entry.author} on {local_time(entry.made)}, {action}"
    return f"Label {entry.number}, {origin}: {what} ({state})"
