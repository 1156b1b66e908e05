"""The commands that show the fleet's health, costs and incidents, and label incidents."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from edgedetect.commands._fleet.options import (
    FILE,
    json_option,
    print_result,
    with_operator,
)
from edgedetect.commands._verdicts import agree, dismissal_options
from edgedetect_shared.errors import UserError
from edgedetect_shared.system import outputs

if TYPE_CHECKING:
    from edgedetect_admin.orders import Operator

group = click.Group()


@group.command()
@with_operator
@json_option
def status(operator: "Operator", as_json: bool) -> None:
    """Show each node, and what training is waiting for."""
    from edgedetect_admin.display import describe_status

    with operator.remote() as remote:
        found = remote.status()
    print_result(found, describe_status(found), as_json)


@group.command()
@with_operator
@click.option(
    "-o",
    "--output",
    type=FILE,
    help="The .csv or .json file to write.  [default: CSV on standard output]",
)
@click.option(
    "--rounds",
    is_flag=True,
    help="Write one row for each round, instead of one for each node in each round.",
)
@json_option
def costs(operator: "Operator", output: Path | None, rounds: bool, as_json: bool) -> None:
    """Export the memory, time, bytes and energy of each round."""
    import sys
    from contextlib import nullcontext

    from edgedetect_aggregator import exports
    from edgedetect_shared.system.durable import replacing

    if output:
        outputs.COSTS.check(output)
    table: exports.Table = "rounds" if rounds else "costs"
    with (
        replacing(output) if output else nullcontext(sys.stdout) as file,
        operator.remote() as remote,
    ):
        if as_json or (output and output.suffix.lower() == ".json"):
            file.writelines(exports.json_lines(remote.records(table), table))
        else:
            file.writelines(exports.csv_lines(remote.records(table), exports.COLUMNS[table]))


@group.command()
@with_operator
@click.argument("node", default="")
@json_option
def incidents(operator: "Operator", node: str, as_json: bool) -> None:
    """List the latest 100 incidents of the fleet or of one node."""
    from edgedetect_admin.display import describe_incidents

    with operator.remote() as remote:
        found = remote.incidents(node)
        if node and not found and node not in (each.name for each in remote.status().nodes):
            raise UserError(f"'{node}' is not in the fleet. `fleet status` lists its nodes.")
    print_result(found, describe_incidents(found), as_json)


@group.command()
@with_operator
@click.argument("node")
@click.argument("incident")
@click.argument("verdict")
@dismissal_options
def label(
    operator: "Operator", node: str, incident: str, verdict: str, wide: bool, yes: bool
) -> None:
    """Give a verdict on a node's incident.

    INCIDENT is an ID from `fleet incidents`. Its number alone is enough if the node has used that
    number only once. VERDICT is confirm, dismiss, or the right class.
    """
    from edgedetect_admin.verdicts import parse_verdict

    verdict = parse_verdict(verdict, wide)
    found = operator.incident(node, incident)
    agree(found.describe(verdict), yes or not verdict.startswith("dismiss"))
    click.echo(operator.label(found, verdict))
