import json
from pathlib import Path
from typing import TYPE_CHECKING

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
@click.option(
    "--epochs", type=click.IntRange(1, 10_000), default=30, help="Passes over the training rows."
)
@_learning.seed_option
@_learning.json_option
def command(
    data: tuple[Path, ...],
    output: Path,
    labels: tuple[Path, ...],
    recipe: str,
    epochs: int,
    seed: int,
    reading: "ReadingOptions",
    hold_out: "HoldOut",
    as_json: bool,
) -> None:
    """Train a model on one machine.

    DATA is labelled tables: CSV, Parquet or Zeek logs, or folders or zip archives of them. With
    --labels it is captures, and the result is the starter model with those lessons added, for
    `scan --model`. With --test or --test-split, the model is scored too.
    """
    from edgedetect_lab.central import train_centrally
    from edgedetect_lab.data.hold_out import load_parts
    from edgedetect_lab.data.load import load_dataset
    from edgedetect_lab.data.scores import score

    _learning.check_output(output, outputs.MODEL, [*data, *labels, *filter(None, [hold_out.file])])
    parts = load_parts(data, hold_out, reading, seed, labels) if any(hold_out) else None
    dataset = parts.train if parts else load_dataset(data, reading, label_files=labels)
    with _learning.progress("Training", epochs) as advance:
        model = train_centrally(dataset, recipe, seed, epochs, advance)
    model.save(output)
    click.echo(f"Wrote a model of {model.parameters:,} parameters to {output}.", err=True)
    if parts:
        scores = score(model, parts.test)
        _learning.print_scores(scores, as_json, parameters=model.parameters, **parts.facts())
    elif as_json:
        facts = {
            "rows": len(dataset),
            "rows_left_out": dataset.rows_left_out,
            "columns_left_out": dataset.columns_left_out,
            "classes": dataset.classes,
            "parameters": model.parameters,
        }
        click.echo(json.dumps(facts))
