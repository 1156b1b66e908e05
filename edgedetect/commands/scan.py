import json
from contextlib import ExitStack
from pathlib import Path

import click

from edgedetect_shared.text.words import printable


@click.command()
@click.argument("captures", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option(
    "--model",
    type=click.Path(path_type=Path),
    help="The model to detect with.  [default: the starter model]",
)
@click.option(
    "--config",
    type=click.Path(path_type=Path),
    help="Use this agent config's allow-list, threat lists and model.",
)
@click.option("--join", is_flag=True, help="Read the captures as one rotated recording.")
@click.option(
    "--threat-list",
    "list_files",
    multiple=True,
    type=click.Path(path_type=Path),
    help="Flag contact with the addresses and domains in this file.",
)
@click.option(
    "--report",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Also write the incidents and devices to this HTML file.",
)
@click.option("--json", "as_json", is_flag=True, help="Print one EVE line for each incident.")
def command(
    captures: tuple[Path, ...],
    model: Path | None,
    config: Path | None,
    join: bool,
    report: Path | None,
    as_json: bool,
    list_files: tuple[Path, ...],
) -> None:
    """Print the incidents in each capture.

    A capture is pcap or pcapng, gzipped or not; - is standard input. A folder stands for all the
    captures in it. Several captures are read in parallel, one on each core.
    """
    from edgedetect_agent.detectors.interface import Surroundings
    from edgedetect_agent.devices.inventory import Inventory
    from edgedetect_agent.incidents.eve import to_eve, to_line
    from edgedetect_agent.models.starter import load_detector_model
    from edgedetect_agent.pipeline.offline import scan_captures
    from edgedetect_agent.threat_lists.reading import read_file

    allowed, devices, names = [], Inventory(), True
    threats = [read_file(path.name, path) for path in list_files]
    if config:
        from edgedetect_agent.config import agent_config
        from edgedetect_agent.threat_lists.keeper import lists_for_scan

        settings = agent_config(config)
        threats += lists_for_scan(settings.threat_lists, settings.state_dir)
        model, allowed = model or settings.model, settings.allow_list
        devices, names = settings.new_inventory(), settings.capture.names
    surroundings = Surroundings(
        load_detector_model(model), devices, reads_names=names, threat_lists=threats
    )
    with ExitStack() as stack:
        on_scanned = None
        if report:
            from edgedetect_console.node.report import writing_report

            on_scanned = stack.enter_context(writing_report(captures, report)).add
        found = scan_captures(captures, surroundings, allowed, join, on_scanned, every_core=True)
        for path, incident in found:
            if as_json:
                click.echo(json.dumps(to_eve(incident, pcap_filename=str(path))))
            else:
                name = f"{printable(str(path))}: " if [path] != list(captures) else ""
                click.echo(name + to_line(incident))
