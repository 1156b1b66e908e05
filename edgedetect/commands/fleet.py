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
    """Manage a fleet from the operator's computer: keys, nodes, training and models."""
