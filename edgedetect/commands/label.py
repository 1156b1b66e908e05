from pathlib import Path
from typing import TYPE_CHECKING

import click

from edgedetect.commands._site import author, with_site
from edgedetect.commands._verdicts import agree, dismissal_options
from edgedetect_shared.errors import UserError, as_user_error

if TYPE_CHECKING:
    from edgedetect_agent.storage.node_store import NodeStore

INCIDENTS = click.argument("incidents", nargs=-1, required=True, type=click.IntRange(min=1))


@click.group()
def command() -> None:
    """Confirm or dismiss incidents, and label traffic.

    Changes take effect while the agent runs.
    """


@command.command()
@INCIDENTS
@with_site
def confirm(site: "NodeStore", incidents: tuple[int, ...]) -> None:
    """Confirm that the incidents were real attacks."""
    _judge(site, incidents, "confirm")


@command.command()
@INCIDENTS
@dismissal_options
@with_site
def dismiss(site: "NodeStore", incidents: tuple[int, ...], wide: bool, yes: bool) -> None:
    """Dismiss the incidents as false positives.

    The same class, hosts and ports then raise no more incidents on this node.
    """
    from edgedetect_agent.incidents.scope import NOTHING, describe_entry, dismissal_scope
    from edgedetect_shared.protocol.messages import DISMISS_WIDELY

    lines = []
    for number in dict.fromkeys(incidents):
        incident = site.incidents.get(number).incident
        scope, widely = dismissal_scope(incident, wide), dismissal_scope(incident, wide=True)
        lines.append(f"Dismissing incident {number} silences {describe_entry(scope)}.")
        if scope == NOTHING:
            lines.append(f"With --wide it would silence {describe_entry(widely)}.")
    agree("\n".join(lines), yes)
    _judge(site, incidents, DISMISS_WIDELY if wide else "dismiss")


@command.command()
@INCIDENTS
@click.argument("category", metavar="CLASS")
@with_site
def reclassify(site: "NodeStore", incidents: tuple[int, ...], category: str) -> None:
    """Say that the incidents were attacks of another class."""
    from edgedetect_agent.labels.names import parse_class

    with as_user_error():
        verdict = parse_class(category)
    _judge(site, incidents, verdict)


@command.command()
@click.option(
    "--from",
    "start",
    metavar="TIME",
    help="The start of the period in local time, such as '2026-03-31 14:00'.",
)
@click.option("--to", "end", metavar="TIME", help="The end of the period.  [default: now]")
@click.option("--last", metavar="SPAN", help="Instead of --from: 30min, 12h, 7d...")
@with_site
def clean(site: "NodeStore", start: str | None, end: str | None, last: str | None) -> None:
    """Label the traffic of a period as benign.

    Traffic that another label calls an attack stays an attack.
    """
    from edgedetect_agent.labels.label import Label
    from edgedetect_shared.text.times import parse_period

    with as_user_error():
        since, until = parse_period(start, end, last)
    _show(site, site.add_labels([Label("Benign", start=since, end=until)], "clean", author()))


@command.command("import")
@click.argument("file", type=click.Path(path_type=Path))
@with_site
def import_(site: "NodeStore", file: Path) -> None:
    """Import labels from a CSV file or a Suricata EVE log.

    A CSV file has the columns start, end, src_ip, dest_ip and class.
    """
    from edgedetect_agent.labels.files import read_labels

    if not (labels := read_labels(file)):
        raise UserError(f"{file} contains no labels, so nothing was imported.")
    _show(site, site.add_labels(labels, f"import {click.format_filename(file.name)}", author()))


@command.command()
@click.argument("number", type=click.IntRange(min=1))
@with_site
def undo(site: "NodeStore", number: int) -> None:
    """Undo a label, by its number in `label log`."""
    teaches = number in site.labels.attack_entries(0, 2**62)
    site.undo(number)
    _show(site, number)
    if teaches and site.model_revision():
        advice = (
            "The fleet model keeps what it has learnt from this label until you run `edgedetect "
            "fleet withdraw`."
        )
        click.echo(advice, err=True)


@command.command()
@with_site
def log(site: "NodeStore") -> None:
    """List this node's labels, including those that were undone."""
    _show(site)


def _judge(site: "NodeStore", incidents: tuple[int, ...], verdict: str) -> None:
    _show(site, *site.label_incidents(incidents, verdict, author()))


def _show(site: "NodeStore", *numbers: int) -> None:
    from edgedetect_agent.labels.text import describe
    from edgedetect_agent.storage.contradictions import contradictions

    for entry in site.labels.entries(site.samples.counts()):
        if not numbers or entry.number in numbers:
            click.echo(describe(entry))
    for contradiction in contradictions(site):
        if not numbers or contradiction.entry.number in numbers:
            click.echo(contradiction, err=True)
