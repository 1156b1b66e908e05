import json
from pathlib import Path
from typing import Any

import click

from edgedetect.commands import _learning, _power


@click.command()
@click.argument("log", type=click.Path(dir_okay=False, path_type=Path))
@_power.log_options
@_learning.json_option
def command(log: Path, as_json: bool, **options: Any) -> None:
    """Compute the energy and mean power in an INA219 log.

    You need the options only if the log is ambiguous. The error message then says which to give.
    """
    from edgedetect_lab.energy.log import read_log

    found = read_log(log, _power.chosen(options)).summary()
    for note in found["notes"]:
        click.echo(note, err=True)
    click.echo(json.dumps(found) if as_json else _TEXT.format(**found))


_TEXT = """\
energy      {joules:,.6g} J ({watt_hours:,.4g} Wh)
time        {seconds:,.6g} s
mean power  {mean_watts:,.5g} W
peak power  {peak_watts:,.5g} W
readings    {samples:,} of {source}; {skipped_rows:,} rows skipped
gaps        {gaps:,}, of {gap_seconds:,.6g} s in all, which are not counted"""
