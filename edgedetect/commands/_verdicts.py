"""What `label dismiss` and `fleet label` share."""

import sys
from collections.abc import Callable

import click


def dismissal_options(function: Callable[..., None]) -> Callable[..., None]:
    wide = "Silence every port, and the smallest networks that contain the incident's hosts."
    function = click.option("-y", "--yes", is_flag=True, help="Do not ask for confirmation.")(
        function
    )
    return click.option("--wide", is_flag=True, help=wide)(function)


def agree(consequences: str, yes: bool) -> None:
    """Show what a verdict will do. On a terminal, ask whether to go on."""
    click.echo(consequences)
    if not yes and sys.stdin.isatty():
        click.confirm("Dismiss?", default=True, abort=True)
