from pathlib import Path

import click


@click.command()
@click.argument("captures", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option(
    "-o",
    "--output",
    default="-",
    type=click.Path(path_type=Path, dir_okay=False),
    help="The CSV file to write.  [default: standard output]",
)
def command(captures: tuple[Path, ...], output: Path) -> None:
    """Write one CSV row for each flow in the captures.

    A capture is pcap or pcapng, gzipped or not; - is standard input.
    """
    from edgedetect_agent.offline import write_flows

    write_flows(captures, output)
