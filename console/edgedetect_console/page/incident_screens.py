"""The screens that a fleet's page and a node's page have in common."""

import time
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from flask import Flask, g, render_template, request
from msgspec.structs import replace
from werkzeug.exceptions import BadRequest, NotFound

from edgedetect_aggregator.incidents import CATEGORIES, UNLABELLED, VERDICTS, Filter, ListedIncident
from edgedetect_aggregator.summaries import DAY, Summaries
from edgedetect_aggregator.view import View
from edgedetect_console.page.choices import PERIODS, IncidentChoices
from edgedetect_console.page.slow_counts import SlowCounts
from edgedetect_console.page.timeline import Timeline
from edgedetect_shared.model.classes import CLASSES

ROWS, BRIEF_ROWS = 50, 6
ATTACKS = CLASSES[1:]
SERIAL = f"<int(max={2**53}):serial>"
# So few incidents are counted in a moment, so a screen always waits for that.
FEW_INCIDENTS = 20_000


class Counted(NamedTuple):
    """`unlabelled` is counted only for an overview."""

    timeline: Timeline
    unlabelled: int = 0


class Screens:
    """`MENU` holds the path and the name of each entry at the top of the page."""

    MENU: tuple[tuple[str, str], ...]

    def __init__(self, view: View) -> None:
        self.view = view
        self._slow_counts: SlowCounts[Counted] = SlowCounts()

    def register(self, app: Flask) -> None:
        app.get("/incidents")(self.incidents)
        app.jinja_env.globals |= {"menu": self.MENU, "attacks": ATTACKS}

    def incidents(self) -> Any:
        choices = IncidentChoices.of(request)
        names = [node.name for node in self.view.now.status.nodes]
        with self.view.records() as records:
            search = records.incidents
            wanted, notes = choices.search(search, names)
            found = []
            last = search.get(choices.before) if choices.before else None
            # Past an incident that retention has taken, there is nothing older.
            if last or not choices.before:
                found = search.newest(wanted, ROWS + 1, last)
            counted = self._count(
                records,
                replace(choices, before=None),
                lambda records: Counted(Timeline(records.incidents, wanted)),
            )
        return render_template(
            "incidents.html",
            choices=choices,
            timeline=counted and counted.timeline,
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
        today = Filter(start=now - DAY, end=now + 1)

        def count(records: Summaries) -> Counted:
            unlabelled = records.incidents.totals(today._replace(verdicts=[UNLABELLED]))
            return Counted(Timeline(records.incidents, today), sum(unlabelled.values()))

        with self.view.records() as records:
            counted, last_round = self._count(records, "overview", count), records.rounds(1)
            return {
                "status": replace(self.view.now.status, last_round=next(iter(last_round), None)),
                "timeline": counted and counted.timeline,
                "unlabelled": counted and counted.unlabelled,
                "incidents": records.incidents.newest(Filter(), BRIEF_ROWS),
            }

    def _count(
        self, records: Summaries, key: Hashable, count: Callable[[Summaries], Counted]
    ) -> Counted | None:
        """None while a long count is still running."""

        def count_apart() -> Counted:
            with self.view.records() as own_records:
                return count(own_records)

        if records.incidents.last_serial() <= FEW_INCIDENTS:
            return count(records)
        return self._slow_counts.result(key, count_apart, g.asked_at)

    def listed(self, serial: int) -> ListedIncident:
        with self.view.records() as records:
            if not (incident := records.incidents.get(serial)):
                raise NotFound("There is no such incident, or it is older than those kept.")
        return incident


def posted_verdict() -> str:
    if (verdict := request.form.get("verdict", "")) not in ("confirm", "dismiss", *ATTACKS):
        raise BadRequest("That verdict cannot be given on this incident.")
    return verdict
