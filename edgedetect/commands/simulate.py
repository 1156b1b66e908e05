from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from edgedetect.commands import _data, _learning
from edgedetect.commands._numbers import FiniteRange
from edgedetect_shared.system import outputs

if TYPE_CHECKING:
    from edgedetect_lab.data.hold_out import HoldOut
    from edgedetect_lab.data.reading import ReadingOptions

MAX_CLIENTS = 10_000


def _choice(*names: str) -> click.Choice[str]:
    return click.Choice(names, case_sensitive=False)


@click.command(context_settings={"show_default": True})
@_learning.data_argument
@_data.reading_options
@_data.hold_out_options
@click.option(
    "--clients", type=click.IntRange(1, MAX_CLIENTS), help="The number of clients.  [default: 10]"
)
@click.option(
    "--split",
    default="iid",
    help=(
        "How to divide the rows among the clients: iid, dirichlet:A or one-site-per-class. `file` "
        "makes a client of each file, and column:NAME of each value in that column."
    ),
)
@click.option(
    "--rounds", type=click.IntRange(1, 100_000), default=200, help="The number of rounds."
)
@_learning.seed_option
@_learning.recipe_option
@click.option(
    "--dropout",
    type=FiniteRange(0, 1, max_open=True),
    default=0.0,
    help="The fraction of the clients that miss each round.",
)
@click.option(
    "--poison",
    metavar="KIND:SHARE",
    help=(
        "Make a fraction of the clients malicious. KIND is sign-flip, random, label-flip, "
        "replacement or backdoor."
    ),
)
@click.option(
    "--compression",
    metavar="RULE",
    help="error-feedback, paper[:PERCENTILE], signed-median[:PERCENTILE], sign, top-k, own-top-k, "
    "adaptive-top-k, float32, or your own rule as FILE.py:Name.  [default: the recipe's]",
)
@_learning.architecture_option
@_learning.encoder_option
@click.option(
    "--smote/--no-smote",
    default=None,
    help="Balance the classes with SMOTE.  [default: the recipe's]",
)
@click.option(
    "--encryption",
    type=_choice("none", "paillier", "paillier-per-coordinate", "ckks"),
    default="none",
)
@click.option(
    "--aggregate",
    metavar="RULE",
    default="mean",
    help="mean, weighted, median, trimmed-mean, multi-krum, fltrust, or your own rule as "
    "FILE.py:Name.",
)
@click.option(
    "--group-size",
    type=click.IntRange(1),
    default=1,
    help="A robust rule sees only the sums of groups of this many clients.",
)
@_learning.battery_option
@_learning.bandwidth_option
@click.option(
    "--epsilon",
    type=float,
    help="Train with differential privacy for each row, at this epsilon and delta 1e-5.",
)
@click.option(
    "--set", "changes", metavar="NAME=VALUE", multiple=True, help="Change a training setting."
)
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The model file to write.",
)
@click.option(
    "--record",
    type=click.Path(dir_okay=False, path_type=Path),
    help=(
        "Save the run to this file for `report FILE`. Without a file, `report` shows the latest "
        "run."
    ),
)
@_learning.json_option
def command(
    data: tuple[Path, ...],
    reading: "ReadingOptions",
    hold_out: "HoldOut",
    changes: tuple[str, ...],
    output: Path | None,
    record: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Train a federation in one process, and score its model.

    DATA, which is divided among the clients, takes the same forms as in `edgedetect train`. Without
    --test, a random fifth of it is held out and scored.
    """
    from edgedetect import simulate

    for path, kind in ((output, outputs.MODEL), (record, outputs.RUN)):
        if path:
            _learning.check_output(path, kind, [*data, *filter(None, [hold_out.file])])
    settings = {name: value for name, _, value in (each.partition("=") for each in changes)}
    with _learning.prints_as_progress():
        result = simulate(
            data, settings=settings, **_learning.table_keywords(reading, hold_out), **options
        )
    if output:
        result.save(output)
    if record:
        result.record.save(record)
    result.record.save_as_last()
    _learning.print_scores(result.scores, as_json, **result.facts)
