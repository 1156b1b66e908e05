"""The commands that steer training and manage the fleet's models."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from edgedetect.commands._fleet.options import (
    FILE,
    aggregator_host_option,
    json_option,
    min_senders_option,
    offline_option,
    print_report,
    print_result,
    training_option,
    training_settings,
    with_operator,
)
from edgedetect_shared.system import outputs

if TYPE_CHECKING:
    from edgedetect_admin.folder import Folder
    from edgedetect_admin.orders import Operator

group = click.Group()


@group.command()
@with_operator
@training_option
@min_senders_option
@aggregator_host_option
@offline_option
@json_option
def configure(
    operator: "Operator",
    training: Path | None,
    min_senders: int | None,
    aggregator_host: str | None,
    offline: bool,
    as_json: bool,
) -> None:
    """Change the fleet's settings."""
    from edgedetect_admin import changes

    def edit(fleet: "Folder") -> None:
        changes.configure(fleet, training_settings(training), min_senders)
        if aggregator_host is not None:
            changes.set_aggregator_host(fleet, aggregator_host)

    print_report(operator.change(edit, offline), as_json)


@group.command()
@with_operator
@offline_option
@json_option
def reopen(operator: "Operator", offline: bool, as_json: bool) -> None:
    """Let training continue after a spoiled round.

    Key holders decrypt only one sum at each step. This allows them one more.
    """
    from edgedetect_admin import changes

    print_report(operator.change(changes.amend, offline), as_json)


@group.command()
@with_operator
@click.argument("model")
@offline_option
@json_option
def rollback(operator: "Operator", model: str, offline: bool, as_json: bool) -> None:
    """Restore MODEL on every node.

    MODEL is a digest from `fleet history`, a file, "start" for the fleet's first model, or
    "starter" for the one in this release.
    """
    from edgedetect_admin import changes
    from edgedetect_agent.models.starter import load_detector_model

    chosen = operator.model_named(model, load_detector_model())
    print_report(operator.change(lambda fleet: changes.roll_back(fleet, chosen), offline), as_json)


@group.command()
@with_operator
@click.argument("nodes", metavar="NODE...", nargs=-1, required=True)
@click.option(
    "--from",
    "start",
    metavar="TIME",
    help="The start of the period in local time, such as '2026-03-31 14:00'.",
)
@click.option("--last", metavar="SPAN", help="Instead of --from: 30min, 12h, 7d...")
def withdraw(
    operator: "Operator", nodes: tuple[str, ...], start: str | None, last: str | None
) -> None:
    """Remove a wrong lesson from the fleet model.

    Each NODE undoes the attack labels that it was given in the period. The fleet goes back to its
    last model from before the period, and trains again on the remaining labels.
    """
    from edgedetect_admin import withdrawal
    from edgedetect_shared.errors import as_user_error
    from edgedetect_shared.text.times import parse_period

    with as_user_error():
        since, _ = parse_period(start, None, last)
    click.echo(withdrawal.withdraw(operator, nodes, since))


@group.command()
@with_operator
def widen(operator: "Operator") -> None:
    """Add this release's features to an older fleet model.

    The model keeps all its lessons. Upgrade every node first.
    """
    from edgedetect_admin import widening
    from edgedetect_agent.models.starter import load_detector_model, rehearsal

    click.echo(widening.widen(operator, load_detector_model(), rehearsal()[0]))


@group.command()
@with_operator
@click.option(
    "--rounds",
    type=click.IntRange(0, 100_000),
    help="The number of rounds; 0 stops training.  [default: until there is nothing more to learn]",
)
@click.option("--wait", is_flag=True, help="Wait until training has finished.")
@json_option
def train(operator: "Operator", rounds: int | None, wait: bool, as_json: bool) -> None:
    """Start training now."""
    from edgedetect_admin.display import describe_status

    found = operator.train(rounds, wait)
    print_result(found, describe_status(found), as_json)


@group.command()
@with_operator
@json_option
def history(operator: "Operator", as_json: bool) -> None:
    """List the models that the aggregator keeps."""
    from edgedetect_admin.display import describe_history

    with operator.remote() as remote:
        found = remote.status()
    print_result(found.history, describe_history(found), as_json)


@group.command()
@with_operator
@click.argument("digest", default="")
@click.option("-o", "--output", type=FILE, required=True, help="The model file to write.")
def export(operator: "Operator", digest: str, output: Path) -> None:
    """Save the current model, or one from the history, to a file."""
    outputs.MODEL.check(output)
    with operator.remote() as remote:
        remote.model(digest).save(output)
    click.echo(f"Wrote the model to {output}.", err=True)
