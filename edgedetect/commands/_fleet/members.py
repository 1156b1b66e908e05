"""The commands that make a fleet and change its nodes, keys and certificates."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from edgedetect.commands._fleet.options import (
    FILE,
    aggregator_host_option,
    broker_names_option,
    directory_option,
    holders_option,
    json_option,
    key_bits_option,
    min_senders_option,
    offline_option,
    print_report,
    tolerate_option,
    training_option,
    training_settings,
    with_operator,
)
from edgedetect.commands._numbers import FiniteRange

if TYPE_CHECKING:
    from edgedetect_admin.orders import Operator
    from edgedetect_shared.protocol.roster import CipherName

group = click.Group()


@group.command()
@click.argument("agents", metavar="[AGENT]...", nargs=-1)
@directory_option
@click.option(
    "--broker",
    metavar="HOST[:PORT]",
    required=True,
    help="The address at which the nodes reach the broker.",
)
@broker_names_option
@click.option(
    "--name",
    default="main",
    show_default=True,
    help="The fleet's name, which tells fleets on one broker apart.",
)
@click.option(
    "--model", type=FILE, help="The model to start training from.  [default: the starter model]"
)
@click.option(
    "--server",
    "servers",
    metavar="NAME",
    multiple=True,
    help="Add a key holder that watches no traffic; may be repeated.",
)
@holders_option
@aggregator_host_option
@key_bits_option
@min_senders_option
@training_option
@click.option(
    "--baseline",
    type=click.Choice(["none", "paillier-per-coordinate", "ckks"]),
    help=(
        "Make an experiment on public data with this cipher. The aggregator can then decrypt each "
        "update."
    ),
)
@click.option(
    "--weighted",
    is_flag=True,
    help="With --baseline, weight each update by the number of rows behind it.",
)
@click.option(
    "--aggregate",
    metavar="RULE",
    default="mean",
    help="With --baseline, the aggregation rule, as in `edgedetect simulate`.",
)
@click.option(
    "--group-size",
    type=click.IntRange(1, 5000),
    default=1,
    help="With --aggregate, the rule sees only the means of groups of this many agents.",
)
@json_option
def init(
    agents: tuple[str, ...],
    path: Path,
    model: Path | None,
    servers: tuple[str, ...],
    training: Path | None,
    baseline: "CipherName | None",
    weighted: bool,
    aggregate: str,
    group_size: int,
    as_json: bool,
    **choices: Any,
) -> None:
    """Create a fleet: its keys, its roster and a bundle for each member."""
    from edgedetect_admin import changes, orders
    from edgedetect_admin.folder import Book
    from edgedetect_agent.models.starter import MODEL_PATH
    from edgedetect_shared.model.classifier import load_model
    from edgedetect_shared.system import own_code

    book = Book(**{name: choice for name, choice in choices.items() if choice not in (None, 0)})
    origin, settings = load_model(model or MODEL_PATH), training_settings(training)
    folder = changes.create(
        path,
        book,
        agents,
        origin,
        servers=servers,
        training=settings,
        baseline=baseline,
        weighted=weighted,
        aggregation=own_code.name_of(aggregate),
        group_size=group_size,
    )
    print_report(orders.report(folder, None), as_json)


@group.command()
@with_operator
@click.argument("names", metavar="NAME...", nargs=-1, required=True)
@click.option("--server", is_flag=True, help="Add them as key holders that watch no traffic.")
@offline_option
@json_option
def enroll(
    operator: "Operator", names: list[str], server: bool, offline: bool, as_json: bool
) -> None:
    """Add nodes. Those already in the fleet are left as they are."""
    from edgedetect_admin import changes

    print_report(
        operator.change(lambda fleet: changes.enroll(fleet, names, server), offline), as_json
    )


@group.command()
@with_operator
@click.argument("names", metavar="NAME...", nargs=-1, required=True)
@tolerate_option
@offline_option
@json_option
def revoke(operator: "Operator", offline: bool, as_json: bool, **choices: Any) -> None:
    """Remove nodes from the fleet.

    If one of them held a key share, the encryption key is replaced.
    """
    from edgedetect_admin import changes

    print_report(operator.change(lambda fleet: changes.revoke(fleet, **choices), offline), as_json)


@group.command()
@with_operator
@holders_option
@key_bits_option
@tolerate_option
@click.option(
    "--older-than",
    "older_than_days",
    metavar="DAYS",
    type=FiniteRange(0),
    help="Do nothing unless the key is at least this old.",
)
@offline_option
@json_option
def rotate(operator: "Operator", offline: bool, as_json: bool, **choices: Any) -> None:
    """Replace the encryption key. The model is kept."""
    from edgedetect_admin import changes

    print_report(operator.change(lambda fleet: changes.rotate(fleet, **choices), offline), as_json)


@group.command()
@with_operator
@broker_names_option
@json_option
def renew(operator: "Operator", broker_names: list[str], as_json: bool) -> None:
    """Renew the certificates that expire within a year.

    With --broker, this also moves the fleet to that address.
    """
    from edgedetect_admin import changes

    wanted = operator.broker, broker_names
    print_report(
        operator.change(lambda fleet: changes.renew(fleet, *wanted), offline=True), as_json
    )


@group.command()
@with_operator
@click.argument("site")
@click.argument("nodes", metavar="[NODE]...", nargs=-1)
@click.option(
    "--address",
    metavar="HOST[:PORT]",
    help="The address at which these nodes reach the site's broker.",
)
@json_option
def bridge(
    operator: "Operator", site: str, nodes: list[str], address: str | None, as_json: bool
) -> None:
    """Give a site its own broker, or revoke that broker.

    Each NODE then connects through the broker of SITE. With SITE alone, that broker is revoked.
    """
    from edgedetect_admin import changes

    wanted = site, address, nodes
    print_report(
        operator.change(lambda fleet: changes.bridge(fleet, *wanted), offline=True), as_json
    )


@group.command()
@with_operator
@json_option
def publish(operator: "Operator", as_json: bool) -> None:
    """Send the roster to the nodes, and report who has received it."""
    print_report(operator.publish(), as_json)


@group.command()
@with_operator
@json_option
def sync(operator: "Operator", as_json: bool) -> None:
    """Bring an operator's folder from a backup up to date."""
    print_report(operator.sync(), as_json)
