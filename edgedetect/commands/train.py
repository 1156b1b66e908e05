import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from edgedetect.commands import _data, _learning
from edgedetect_shared.system import outputs

if TYPE_CHECKING:
    from edgedetect_lab.data.hold_out import HoldOut
    from edgedetect_lab.data.reading import ReadingOptions


@click.command(context_settings={"show_default": True})
@_learning.data_argument
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="The model file to write.",
)
@_learning.labels_option
@_data.reading_options
@_data.hold_out_options
@_learning.recipe_option
@_learning.architecture_option
@_learning.encoder_option
@click.option(
    "--epochs", type=click.IntRange(1, 10_000), default=30, help="Passes over the training rows."
)
@_learning.seed_option
@_learning.json_option
def command(
    data: tuple[Path, ...],
    output: Path,
    labels: tuple[Path, ...],
    reading: "ReadingOptions",
    hold_out: "HoldOut",
    as_json: bool,
    **options: Any,
) -> None:
    """Train a model on one machine.

    DATA is labelled tables: CSV, Parquet or Zeek logs, or folders or zip archives of them. With
    --labels it is captures, and the result is the starter model with those lessons added, for
    `scan --model`. With --test or --test-split, the model is scored too.
    """
    from edgedetect import train

    _learning.check_output(output, outputs.MODEL, [*data, *labels, *filter(None, [hold_out.file])])
    result = train(data, labels=labels, **_learning.table_keywords(reading, hold_out), **options)
    result.save(output)
    click.echo(f"Wrote a model of {result.parameters:,} parameters to {output}.", err=True)
    if result.scores:
        _learning.print_scores(result.scores, as_json, **result.facts)
    elif as_json:
        click.echo(json.dumps(result.as_dict()))
