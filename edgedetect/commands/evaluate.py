from pathlib import Path
from typing import Any

import click

from edgedetect.commands import _data, _learning


@click.command()
@click.argument("model", type=click.Path(path_type=Path))
@_learning.data_argument
@_learning.labels_option
@_data.label_option
@click.option(
    "--architecture",
    metavar="FILE.py:Name",
    help="Your own class, if the model was trained with one.",
)
@_learning.json_option
def command(model: Path, data: tuple[Path, ...], as_json: bool, **options: Any) -> None:
    """Score a model on labelled data.

    DATA takes the same forms as in `edgedetect train`.
    """
    from edgedetect import evaluate

    with _learning.prints_as_progress():
        result = evaluate(model, data, **options)
    _learning.print_scores(result.scores, as_json, **result.facts)
