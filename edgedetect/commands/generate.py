from pathlib import Path

import click

from edgedetect_shared.system import outputs

# Ten million packets take about 2 GB of memory to make, and 1 GB on disk.
MAX_BACKGROUND_PACKETS = 10_000_000


@click.command()
@click.argument("scenarios", metavar="[SCENARIO]...", nargs=-1)
@click.option(
    "-o", "--output", type=click.Path(dir_okay=False, path_type=Path), help="The capture to write."
)
@click.option(
    "--background",
    metavar="PACKETS",
    type=click.IntRange(0, MAX_BACKGROUND_PACKETS),
    default=0,
    help="Mix in this many benign packets.",
)
@click.option(
    "--seed",
    type=click.IntRange(0),
    default=0,
    help="The random seed, which chooses hosts, rates and sizes.",
)
@click.option("--list", "list_them", is_flag=True, help="List the scenarios.")
def command(
    scenarios: tuple[str, ...], output: Path | None, background: int, seed: int, list_them: bool
) -> None:
    """Write a synthetic capture for testing.

    Its attacks are printed as a label file. No packet is sent.
    """
    from edgedetect_lab import traffic

    if list_them:
        click.echo(f"Attacks: {' '.join(traffic.ATTACK_SCENARIOS)}")
        click.echo(f"Benign: {' '.join(traffic.BENIGN_SCENARIOS + traffic.SUSTAINED_SCENARIOS)}")
        return
    if output is None or not (scenarios or background):
        raise click.UsageError(
            "Name a scenario or give --background, and name the output file with -o."
        )
    outputs.CAPTURE.check(output)
    capture = traffic.compose(scenarios, seed, background)
    traffic.write_pcap(output, capture)
    click.echo(traffic.label_file(capture), nl=False)
    click.echo(f"Wrote {len(capture):,} packets to {output}.", err=True)
