import click

from edgedetect.commands._fleet import allow, members, monitoring, threats, training


@click.group(
    commands=[
        allow.allow,
        threats.threats,
        *members.group.commands.values(),
        *training.group.commands.values(),
        *monitoring.group.commands.values(),
    ]
)
def command() -> None:
    """Manage a fleet's nodes, keys, training and models.

    Run these commands on the operator's computer.
    """
