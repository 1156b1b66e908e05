from pathlib import Path

import click

from edgedetect.commands import _learning

# Each agent is two processes, of about 130 MB together.
MAX_AGENTS = 50


@click.command()
@click.option("--data", type=click.Path(path_type=Path), help="Train on these labelled flows.")
@click.option(
    "--test", type=click.Path(path_type=Path), help="Score the model on these labelled flows."
)
@click.option(
    "--agents",
    type=click.IntRange(3, MAX_AGENTS),
    default=5,
    show_default=True,
    help="The number of agents.",
)
@click.option(
    "--rounds",
    type=click.IntRange(1, 10_000),
    help="The number of rounds.  [default: 50, or 60 with --data]",
)
@click.option(
    "-o",
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    help="Keep the run in this new folder: configs, logs, records and the model.",
)
@click.option("--stay", is_flag=True, help="Keep the fleet and its page running until Ctrl-C.")
@_learning.json_option
def command(
    data: Path | None,
    test: Path | None,
    agents: int,
    rounds: int | None,
    output: Path | None,
    stay: bool,
    as_json: bool,
) -> None:
    """Run a whole fleet on this computer.

    The fleet detects attacks in generated traffic, trains under encryption, and reports its costs.
    """
    from edgedetect_lab.demo import run
    from edgedetect_lab.demo.lessons import DataSet, NewAttack
    from edgedetect_lab.report.terminal import describe_clients
    from edgedetect_lab.runs.clients import client_summaries

    def say(text: str) -> None:
        click.echo(text, err=as_json)

    if (data is None) != (test is None):
        raise click.UsageError("--data and --test go together: give both, or neither.")
    lesson = DataSet(data, test, agents) if data and test else NewAttack()
    rounds = rounds or lesson.rounds
    with run.run_demo(lesson, agents, rounds, output, say, _learning.progress) as (outcome, fleet):
        say(f"\nThe trained model, on {lesson.scored_on}:")
        _learning.print_scores(outcome.scores, as_json, **outcome.extras)
        holders, clients = fleet.keys.roster.holders, client_summaries(outcome.run)
        for client in clients:
            client["role"] = "key holder" if client["client"] in holders else "agent"
        say(f"\nPeak memory, and the mean cost of a round:\n{describe_clients(clients, agents)}")
        say(f"\nFor curves and tables: edgedetect report {output or ''}".rstrip())
        if stay:
            say(f"The fleet page is at {fleet.page_url} until Ctrl-C.")
            say(f"This link logs you in once: {fleet.login_link()}")
            say(f"After that, the password is {fleet.page_password}")
            run.stay(fleet)
        else:
            say("To explore the fleet page after the run, repeat it with --stay.")
