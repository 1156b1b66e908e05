"""Carries out an operator's command: changes the folder, tells the fleet, and reports."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from edgedetect_admin.display import DIGEST_DIGITS, describe_roster, describe_training, plain
from edgedetect_admin.folder import BRIDGE_SUFFIX, Folder
from edgedetect_admin.holders import too_small
from edgedetect_admin.remote import Remote, UnreachableError
from edgedetect_admin.verdicts import FleetIncident, find_incident
from edgedetect_aggregator.status import FleetStatus
from edgedetect_shared.errors import UserError
from edgedetect_shared.model.classifier import Model, load_model
from edgedetect_shared.protocol.roster import BROKER
from edgedetect_shared.system.progress import progress_bar

log = logging.getLogger(__name__)

POLL_SECONDS = 0.5
# Once a round has lasted this long, a waiting command says what the round waits for.
EXPLAIN_SECONDS = 10.0
VERDICT_POLLS = 20


class Report(msgspec.Struct):
    """`changed` names the bundles that were rewritten, and `shares` those with a share to deliver.

    `waiting` names who has not acknowledged the roster; it is None if that was not published.
    """

    roster: int
    agents: list[str]
    holders: list[str]
    changed: list[str]
    shares: list[str]
    waiting: list[str] | None
    text: str


class Operator(msgspec.Struct):
    """Runs the `fleet` commands, with the options that they all share."""

    path: Path
    broker: str | None = None
    patience: float = 15

    @contextmanager
    def remote(self, folder: Folder | None = None) -> Iterator[Remote]:
        with Remote(folder or Folder.open(self.path), self.broker, self.patience) as remote:
            yield remote

    def change(self, edit: Callable[[Folder], object], offline: bool) -> Report:
        """If the broker cannot be reached, the change is saved and a warning says so."""
        with Folder.editing(self.path) as folder:
            before, waiting = folder.roster.counter, None
            edit(folder)
            if not offline and folder.roster.counter != before:
                try:
                    with self.remote(folder) as remote:
                        waiting = sorted(remote.publish())
                except UnreachableError as error:
                    log.warning(
                        "%s The change is saved. Send it later with `fleet publish`.", error
                    )
            return report(folder, waiting)

    def publish(self) -> Report:
        with Folder.editing(self.path) as folder, self.remote(folder) as remote:
            return report(folder, sorted(remote.publish()))

    def sync(self) -> Report:
        with Folder.editing(self.path) as folder, self.remote(folder) as remote:
            remote.status()
            folder.recover(remote.newer_roster)
            return report(folder, None)

    def model_named(self, name: str, starter: Model) -> Model:
        """A file, "start" (the fleet's first), "starter", or a digest from the history."""
        folder = Folder.open(self.path)
        if name == "start":
            return load_model(folder.model_path(bytes.fromhex(folder.book.first_model)))
        if name == "starter":
            return starter
        if Path(name).exists() or set(name.lower()) - set("0123456789abcdef"):
            model, current = load_model(Path(name)), folder.model_path(folder.roster.origin.model)
            # Feature sets only grow, so nodes can score a model of an earlier one too.
            if model.columns == starter.columns[: len(model.columns)] or not current.exists():
                return model
            return load_model(Path(name), load_model(current).feature_set)
        with self.remote(folder) as remote:
            return remote.model(name)

    def incident(self, node: str, reference: str) -> FleetIncident:
        with self.remote() as remote:
            return find_incident(remote, node, reference)

    def label(self, incident: FleetIncident, verdict: str) -> str:
        """Returns a sentence that says whether the node has the label."""
        node, instance, number, uid, _ = incident
        with Folder.editing(self.path) as folder, self.remote(folder) as remote:
            if not remote.label(node, instance, number, uid, verdict):
                return f"{node} has not answered. The broker keeps the label until it comes back."
            for _ in range(VERDICT_POLLS):
                if find_incident(remote, node, uid).bears(verdict):
                    return f"{node} has the label."
                time.sleep(POLL_SECONDS)
        raise UserError(
            f"{node} received the label, but does not report that verdict. A node keeps the "
            "verdict with the later time, so it may have a newer one. Its log gives the reason."
        )

    def change_allow_list(self, change: Callable[[Folder], str]) -> str:
        return self._change_list(change, Remote.allow)

    def change_threat_list(self, change: Callable[[Folder], str]) -> str:
        return self._change_list(change, Remote.list_threats)

    def _change_list(
        self, change: Callable[[Folder], str], send: Callable[[Remote], list[str]]
    ) -> str:
        """The folder changes only once the broker has answered."""
        with Folder.editing(self.path) as folder:
            text = change(folder)
            with self.remote(folder) as remote:
                waiting = ", ".join(send(remote))
        if waiting:
            return (
                f"{text}\nNot acknowledged yet by {waiting}. The broker keeps the list until they "
                "come back."
            )
        return f"{text}\nEvery node has received it."

    def train(self, rounds: int | None, wait: bool) -> FleetStatus:
        with Folder.editing(self.path) as folder, self.remote(folder) as remote:
            status = remote.train(rounds)
        if wait:
            with self.remote() as remote, _progress(status) as show:
                status = wait_for_rest(remote, show)
        return status


def wait_for_rest(remote: Remote, on_step: Callable[[FleetStatus], object]) -> FleetStatus:
    step, explained, due = None, "", 0.0
    while (status := remote.status()).phase != "resting":
        if status.phase in ("stalled", "spoiled"):
            raise UserError(plain(status.explanation))
        now, news = time.monotonic(), describe_training(status)
        if status.step != step:
            step, due = status.step, now + (0 if status.stalled else EXPLAIN_SECONDS)
            on_step(status)
        if now >= due and news != explained:
            explained, due = news, now + EXPLAIN_SECONDS
            log.warning("%s", plain(news))
        time.sleep(POLL_SECONDS)
    return status


@contextmanager
def _progress(first: FleetStatus) -> Iterator[Callable[[FleetStatus], None]]:
    """A bar on a terminal, and elsewhere a line for each step."""
    with progress_bar("Rounds") as update:

        def show(status: FleetStatus) -> None:
            done = status.step - first.step
            update(completed=done, total=done + status.rounds_left)
            if not sys.stderr.isatty():
                log.info(
                    "Training is at step %d, with at most %d rounds to go.",
                    status.step,
                    status.rounds_left,
                )

        yield show


def report(folder: Folder, waiting: list[str] | None) -> Report:
    roster, shares = folder.roster, folder.undelivered_shares()
    lines = [describe_roster(roster)]
    if folder.book.tolerance and not roster.key:
        lines.append(too_small(folder.book.tolerance, folder.book.aggregator_host))
    if roster.origin.lineage == roster.counter:
        lines.append(f"Training starts from model {roster.origin.model.hex()[:DIGEST_DIGITS]}.")
    if folder.changed:
        lines.append(f"Wrote {len(folder.changed)} bundles in {folder.path / 'bundles'}.")
    if shares:
        lines.append(
            f"Move bundles/NAME/share to each of {', '.join(shares)}, and keep no copy. Together, "
            "these key shares can decrypt any update."
        )
    for party in sorted(folder.changed):
        if party == BROKER or party.endswith(BRIDGE_SUFFIX):
            lines.append(f"Copy bundles/{party} to the broker's host, and restart the broker.")
    if waiting is not None:
        lines.append(
            f"Not acknowledged yet by {', '.join(waiting)}."
            if waiting
            else "Every node has received it."
        )
    names = list(roster.agents), list(roster.holders), sorted(folder.changed)
    return Report(roster.counter, *names, shares, waiting, "\n".join(lines))
