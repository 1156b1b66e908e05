"""The screens that a fleet's page and a node's page have in common."""

import time
from typing import Any

from flask import Flask, render_template, request
from werkzeug.exceptions import BadRequest, NotFound

from edgedetect_aggregator.incidents import CATEGORIES, VERDICTS, Filter, ListedIncident
from edgedetect_aggregator.summaries import DAY
from edgedetect_aggregator.view import View
from edgedetect_console.page.choices import PERIODS, IncidentChoices
from edgedetect_console.page.timeline import Timeline
from edgedetect_shared.model.classes import CLASSES

ROWS, BRIEF_ROWS = 50, 6
ATTACKS = CLASSES[1:]
SERIAL = f"<int(max={2**53}):serial>"


class Screens:
    """`MENU` holds the path and the name of each entry at the top of the page."""

    MENU: tuple[tuple[str, str], ...]

    def __init__(self, view: View) -> None:
        self.view = view

    def register(self, app: Flask) -> None:
        app.get("/incidents")(self.incidents)
        app.jinja_env.globals |= {"menu": self.MENU, "attacks": ATTACKS}

    def incidents(self) -> Any:
        choices = IncidentChoices.of(request)
        names = [node.name for node in self.view.now.status.nodes]
        with self.view.records() as records:
            search = records.incidents
            wanted, notes = choices.search(search, names)
            timeline, found = Timeline(search, wanted), []
            last = search.get(choices.before) if choices.before else None
            # Past an incident that retention has taken, there is nothing older.
            if last or not choices.before:
                found = search.newest(wanted, ROWS + 1, last)
        return render_template(
            "incidents.html",
            choices=choices,
            timeline=timeline,
            incidents=found[:ROWS],
            more=len(found) > ROWS,
            names=names,
            notes=notes,
            categories=CATEGORIES,
            verdicts=VERDICTS,
            periods=PERIODS,
        )

    def last_day(self) -> dict[str, object]:
        """What every overview shows."""
        now = int(time.time())
        with self.view.records() as records:
            return {
                "status": records.completed(self.view.now.status),
                "timeline": Timeline(records.incidents, Filter(start=now - DAY, end=now + 1)),
                "incidents": records.incidents.newest(Filter(), BRIEF_ROWS),
            }

    def listed(self, serial: int) -> ListedIncident:
        with self.view.records() as records:
            if not (incident := records.incidents.get(serial)):
                raise NotFound("There is no such incident, or it is older than those kept.")
        return incident


def posted_verdict() -> str:
    if (verdict := request.form.get("verdict", "")) not in ("confirm", "dismiss", *ATTACKS):
        raise BadRequest("That verdict cannot be given on this incident.")
    return verdict
