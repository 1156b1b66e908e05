"""What the commands that train and score have in common."""

import json
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from edgedetect.api.running import progress as progress
from edgedetect_shared.system.outputs import OutputKind

if TYPE_CHECKING:
    from edgedetect_lab.data.hold_out import HoldOut
    from edgedetect_lab.data.reading import ReadingOptions
    from edgedetect_lab.data.scores import Scores

data_argument = click.argument("data", nargs=-1, required=True, type=click.Path(path_type=Path))
labels_option = click.option(
    "--labels",
    metavar="FILE",
    multiple=True,
    type=click.Path(path_type=Path),
    help=(
        "A label file or Suricata log that lists the attacks in DATA, which is then read as "
        "captures. Flows that it does not cover count as benign."
    ),
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
seed_option = click.option(
    "--seed", type=click.IntRange(0, 2**32 - 1), default=0, help="The random seed."
)
recipe_option = click.option(
    "--recipe",
    type=click.Choice(["default", "paper"], case_sensitive=False),
    default="default",
    help=(
        "A set of training choices. `paper` is the published method as written, and needs the lab "
        "extra."
    ),
)
architecture_option = click.option(
    "--architecture",
    metavar="NAME",
    help="The widths of the hidden layers, as in mlp:256,128, or your own class as FILE.py:Name.",
)
encoder_option = click.option(
    "--encoder",
    type=click.Choice(["ramps", "paper", "paper-no-pca"], case_sensitive=False),
    help="How columns become the model's inputs.  [default: the recipe's]",
)


def _numbers(_: click.Context, __: click.Parameter, text: str | None) -> tuple[float, ...]:
    try:
        return tuple(map(float, text.split(","))) if text else ()
    except ValueError as error:
        raise click.BadParameter("give numbers with commas between them, as in 20,90.") from error


battery_option = click.option(
    "--battery",
    metavar="PERCENT,...",
    callback=_numbers,
    help="Battery charges for the compression rule, assigned to the clients in turn.",
)
bandwidth_option = click.option(
    "--bandwidth",
    metavar="BITS,...",
    callback=_numbers,
    help="Bandwidths in bits a second for the compression rule, assigned to the clients in turn.",
)


def table_keywords(reading: "ReadingOptions", hold_out: "HoldOut") -> dict[str, Any]:
    """The options for reading tables, as the functions of the Python API take them."""
    keywords = {name: getattr(reading, name) for name in ("label", "classes", "keep", "drop")}
    return keywords | dict(zip(("test", "test_split", "test_share"), hold_out, strict=True))


def check_output(output: Path, kind: OutputKind, inputs: Sequence[Path]) -> None:
    """Refuse now what would otherwise fail, or destroy an input, after the training."""
    if not output.absolute().parent.is_dir():
        raise click.BadParameter(f"the folder {output.parent} does not exist.", param_hint="-o")
    if output.exists() and any(each.exists() and output.samefile(each) for each in inputs):
        raise click.BadParameter(f"{output} is one of the inputs.", param_hint="-o")
    kind.check(output)


def prints_as_progress() -> AbstractContextManager[object]:
    """What a user's own method prints must not end up in the JSON."""
    return redirect_stdout(sys.stderr)


def print_scores(scores: "Scores", as_json: bool, **extras: Any) -> None:
    if as_json:
        click.echo(json.dumps(scores.as_dict() | extras))
    else:
        from edgedetect_lab.data.score_text import scores_as_text

        click.echo(scores_as_text(scores, extras))
