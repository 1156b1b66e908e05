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
@click.option(
    "--columns",
    type=click.Choice(["default", "cic2017"], case_sensitive=False),
    default="default",
    help=(
        "The columns to write. cic2017 gives the 78 columns of CIC-IDS2017, and divides packets "
        "into flows as that data set does."
    ),
)
def command(captures: tuple[Path, ...], output: Path, columns: str) -> None:
    """Write one CSV row for each flow in the captures.

    A capture is pcap or pcapng, gzipped or not; - is standard input.
    """
    if columns == "cic2017":
        from edgedetect_agent.pipeline.cic_files import write_cic_flows

        write_cic_flows(captures, output)
    else:
        from edgedetect_agent.pipeline.offline import write_flows

        write_flows(captures, output)
