from pathlib import Path

import click

from edgedetect.commands import _data, _learning


@click.command()
@click.argument("model", type=click.Path(path_type=Path))
@_learning.data_argument
@_learning.labels_option
@_data.label_option
@_learning.json_option
def command(
    model: Path, data: tuple[Path, ...], labels: tuple[Path, ...], label: str | None, as_json: bool
) -> None:
    """Score a model on labelled data.

    DATA takes the same forms as in `edgedetect train`.
    """
    from edgedetect_lab.data.load import load_dataset
    from edgedetect_lab.data.reading import ReadingOptions
    from edgedetect_lab.data.scores import score
    from edgedetect_shared.model.classifier import load_model

    loaded = load_model(model)
    dataset = load_dataset(data, ReadingOptions(label=label), like=loaded, label_files=labels)
    _learning.print_scores(score(loaded, dataset), as_json, rows_left_out=dataset.rows_left_out)
