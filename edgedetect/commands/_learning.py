"""What the commands that train and score have in common."""

import json
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from edgedetect_shared.system.outputs import OutputKind
from edgedetect_shared.system.progress import progress_bar

if TYPE_CHECKING:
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


def not_nan(_: click.Context, __: click.Parameter, value: float | None) -> float | None:
    if value is not None and math.isnan(value):
        raise click.BadParameter("nan is not a number.")
    return value


def check_output(output: Path, kind: OutputKind, inputs: Sequence[Path]) -> None:
    """Refuse now what would otherwise fail, or destroy an input, after the training."""
    if not output.absolute().parent.is_dir():
        raise click.BadParameter(f"the folder {output.parent} does not exist.", param_hint="-o")
    if output.exists() and any(each.exists() and output.samefile(each) for each in inputs):
        raise click.BadParameter(f"{output} is one of the inputs.", param_hint="-o")
    kind.check(output)


@contextmanager
def progress(name: str, total: int) -> Iterator[Callable[..., None]]:
    """A bar on a terminal's standard error, and the function that advances it."""
    with progress_bar(name, total) as update:
        yield lambda *_: update(advance=1)


def print_scores(scores: "Scores", as_json: bool, **extras: Any) -> None:
    if as_json:
        click.echo(json.dumps(scores.as_dict() | extras))
    else:
        from edgedetect_lab.data.score_text import scores_as_text

        click.echo(scores_as_text(scores, extras))
