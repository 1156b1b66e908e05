from pathlib import Path

import click

from edgedetect.commands import _learning


@click.command(context_settings={"show_default": True})
@_learning.data_argument
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="The model.",
)
@_learning.recipe_option
@click.option("--epochs", type=click.IntRange(1, 10_000), default=30)
@_learning.seed_option
def command(data: tuple[Path, ...], output: Path, recipe: str, epochs: int, seed: int) -> None:
    """Train a model on one machine.

    DATA is CIC flow files, compressed or not, or folders or zip archives of them.
    """
    from edgedetect_lab.central import train_centrally
    from edgedetect_lab.data.load import load_dataset

    _learning.check_output(output, data)
    dataset = load_dataset(data)
    with _learning.progress("Training", epochs) as advance:
        model = train_centrally(dataset, recipe, seed, epochs, advance)
    model.save(output)
    click.echo(f"Wrote a model of {model.parameters:,} parameters to {output}.", err=True)
