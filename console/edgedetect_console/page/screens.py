"""The screens of a fleet's page."""

import logging
import os
import shlex
from collections.abc import Iterator

from flask import Flask, g, redirect, render_template, request, url_for
from werkzeug import Response
from werkzeug.exceptions import Conflict, NotFound

from edgedetect_aggregator import exports
from edgedetect_aggregator.incidents import UNLABELLED, Filter, ListedIncident
from edgedetect_aggregator.page_labels import WaitingLabels
from edgedetect_aggregator.status import NodeStatus, worst_first
from edgedetect_aggregator.view import View
from edgedetect_console.page.choices import NodeChoices, RoundChoices
from edgedetect_console.page.incident_screens import (
    BRIEF_ROWS,
    ROWS,
    SERIAL,
    Screens,
    posted_verdict,
)

log = logging.getLogger(__name__)

NODE_ROWS = 100


class FleetScreens(Screens):
    MENU = (
        ("/", "Overview"),
        ("/incidents", "Incidents"),
        ("/nodes", "Nodes"),
        ("/rounds", "Rounds"),
    )

    def __init__(self, view: View, labels: WaitingLabels) -> None:
        super().__init__(view)
        self._labels = labels

    def register(self, app: Flask) -> None:
        super().register(app)
        app.get("/")(self.overview)
        app.get("/nodes")(self.nodes)
        app.get("/nodes/<name>")(self.node)
        app.get(f"/incidents/{SERIAL}")(self.incident)
        app.post(f"/incidents/{SERIAL}")(self.label)
        app.get("/rounds")(self.rounds)
        app.get(f"/rounds/{SERIAL}")(self.round)
        app.get("/costs.<any(csv, json):form>")(self.costs)
        app.jinja_env.globals["waiting"] = self._waiting

    def overview(self) -> str:
        nodes = worst_first(self.view.now.status.nodes)[:BRIEF_ROWS]
        return render_template("overview.html", nodes=nodes, **self.last_day())

    def nodes(self) -> str:
        choices = NodeChoices.of(request)
        nodes = [
            node
            for node in worst_first(self.view.now.status.nodes)
            if choices.name.lower() in node.name.lower()
            and (choices.show == "all" or not node.well)
        ]
        end = choices.page * NODE_ROWS
        shown, more = nodes[end - NODE_ROWS : end], len(nodes) > end
        return render_template(
            "nodes.html", choices=choices, nodes=shown, total=len(nodes), more=more
        )

    def node(self, name: str) -> str:
        if not (node := self._node(name)):
            raise NotFound("No node of that name is on the roster.")
        with self.view.records() as records:
            incidents = records.incidents.newest(Filter(node=name), BRIEF_ROWS)
            costs = records.costs_of(name, 2 * BRIEF_ROWS)
        return render_template("node.html", node=node, incidents=incidents, costs=costs)

    def incident(self, serial: int) -> str:
        incident, node = self._incident(serial)
        look_up = f"sudo edgedetect incidents {incident.id}"
        # The demo's nodes are no installed services, and keep their state beside the aggregator's.
        beside = self.view.state_dir.absolute().parent / incident.node
        if os.access(beside / "site.db", os.F_OK):
            folder = shlex.quote(str(beside))
            look_up = f"edgedetect incidents {incident.id} --state-dir {folder}"
        return render_template("incident.html", incident=incident, node=node, look_up=look_up)

    def label(self, serial: int) -> Response:
        incident, node = self._incident(serial)
        verdict = posted_verdict()
        if not (node and node.takes_page_labels and node.instance == incident.instance):
            raise Conflict(
                f"{incident.node} does not accept a label from this page for that incident."
            )
        self._labels.give(node.name, incident.instance, incident.id, verdict, incident.uid)
        who = g.visitor
        log.info(
            "From the page at %s: %s, for incident %d of %s.", who, verdict, incident.id, node.name
        )
        return redirect(url_for("incident", serial=serial), 303)

    def rounds(self) -> str:
        status, before = self.view.now.status, RoundChoices.of(request).before
        with self.view.records() as records:
            found = records.rounds(ROWS + 1, before)
            above = records.rounds(1, before + 1) if before else []
        return render_template(
            "rounds.html",
            status=status,
            rounds=found[:ROWS],
            lineage_above=above[0].lineage if above else status.lineage,
            more=len(found) > ROWS,
        )

    def round(self, serial: int) -> str:
        with self.view.records() as records:
            found = records.rounds(1, serial + 1)
            if not found or found[0].serial != serial:
                raise NotFound("There is no such round, or it is older than those kept.")
            return render_template("round.html", round=found[0], costs=records.costs_in(found[0]))

    def costs(self, form: str) -> Response:
        def lines() -> Iterator[str]:
            with self.view.records() as records:
                rows = exports.rows(records.database, "costs")
                if form == "csv":
                    yield from exports.csv_lines(rows, exports.COLUMNS["costs"])
                else:
                    yield from exports.json_lines(rows, "costs")

        kind = "text/csv" if form == "csv" else "application/json"
        return Response(lines(), mimetype=kind, headers={"Content-Disposition": "attachment"})

    def _waiting(self, incident: ListedIncident) -> str | None:
        """What has become of a verdict from this page that its node has yet to take."""
        if not (verdict := self._labels.verdict_on(incident.node, incident.instance, incident.id)):
            return None
        if (node := self._node(incident.node)) and (node.takes_page_labels or not node.present):
            return f"{verdict}: waiting for the node"
        return f"{verdict}: refused by the node" if incident.verdict == UNLABELLED else None

    def _node(self, name: str) -> NodeStatus | None:
        return next((node for node in self.view.now.status.nodes if node.name == name), None)

    def _incident(self, serial: int) -> tuple[ListedIncident, NodeStatus | None]:
        incident = self.listed(serial)
        return incident, self._node(incident.node)
