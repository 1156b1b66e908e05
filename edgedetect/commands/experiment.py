import itertools
import json
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from edgedetect.commands import _data, _learning, _power
from edgedetect.commands._numbers import FiniteRange

if TYPE_CHECKING:
    from edgedetect_lab.data.hold_out import HoldOut
    from edgedetect_lab.data.reading import ReadingOptions

_FOLDER = click.Path(file_okay=False, path_type=Path)
_CIPHERS = "paillier", "paillier-3072", "none", "paillier-per-coordinate", "ckks"
# A series runs every combination of these options' values.
_REPEATABLE = "compression", "encryption", "aggregate", "architecture"
_Decorator = Callable[[Callable[..., None]], Callable[..., None]]


def _together(*decorators: _Decorator) -> _Decorator:
    def decorate(function: Callable[..., None]) -> Callable[..., None]:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def _training_options(*, repeatable: bool, ciphers: tuple[str, ...] = _CIPHERS) -> _Decorator:
    repeat = " Repeat it to compare several." if repeatable else ""
    return _together(
        _learning.data_argument,
        _learning.labels_option,
        _data.reading_options,
        _data.hold_out_options,
        click.option(
            "--split",
            default="iid",
            help="iid, dirichlet:A or one-site-per-class; or a client for each `file`, or for each "
            "value of column:NAME.",
        ),
        click.option("--rounds", type=click.IntRange(1, 100_000), default=60),
        _learning.seed_option,
        _learning.recipe_option,
        click.option(
            "--compression",
            metavar="RULE",
            multiple=repeatable,
            help=f"As for simulate.{repeat}  [default: the recipe's]",
        ),
        click.option(
            "--encryption",
            type=click.Choice(ciphers, case_sensitive=False),
            multiple=repeatable,
            default=ciphers[:1] if repeatable else ciphers[0],
            help=f"The cipher.{repeat}",
        ),
        click.option(
            "--aggregate",
            metavar="RULE",
            multiple=repeatable,
            default=["mean"] if repeatable else "mean",
            help=f"As for simulate.{repeat}",
        ),
        click.option("--group-size", type=click.IntRange(1), default=1, help="As for simulate."),
        click.option(
            "--architecture",
            metavar="MODEL",
            multiple=repeatable,
            default=[""] if repeatable else "",
            show_default=False,
            help=f"As for simulate.{repeat}",
        ),
        _learning.encoder_option,
        click.option("--smote/--no-smote", default=None, help="[default: the recipe's]"),
        click.option("--epsilon", type=float, help="Differential privacy for each row."),
        click.option(
            "--set", "changes", metavar="NAME=VALUE", multiple=True, help="A training setting."
        ),
        click.option(
            "-o", "--output", type=_FOLDER, required=True, help="The experiment's folder."
        ),
        _learning.json_option,
    )


_series_options = _together(
    _learning.battery_option,
    _learning.bandwidth_option,
    click.option("--clients", type=click.IntRange(1, 10_000), help="[default: 10]"),
    click.option(
        "--seeds",
        type=click.IntRange(1, 1000),
        default=1,
        help="Run each method with so many seeds, counting up from --seed.",
    ),
)
_timeout_option = click.option(
    "--timeout",
    type=_power.positive,
    metavar="SECONDS",
    default="900",
    help="Give up after so long without a round.",
)


@click.group(context_settings={"show_default": True})
def command() -> None:
    """Train on a labelled table, and measure what that costs each client."""


@command.command()
@_training_options(repeatable=True)
@_series_options
@click.option("--rate", help="Limit each client's link each way, such as 250kbit or 2mbit.")
@click.option("--delay", help="Delay each packet, each way, such as 40ms.")
@click.option("--loss", help="Drop this share of the packets each way, such as 1%.")
@_timeout_option
def local(
    rate: str | None, delay: str | None, loss: str | None, timeout: float, **options: Any
) -> None:
    """Run an experiment on real daemons on this computer, and write its report.

    It starts a broker, an aggregator and an agent for each client, and stops them afterwards. DATA
    is as for `edgedetect train`. Without --test, a random fifth of it is held out and scored.
    """
    from edgedetect_lab.demo.link_limits import Link

    _run_series({"link": Link.parse(rate, delay, loss), "patience": timeout}, **options)


@command.command()
@_training_options(repeatable=True, ciphers=("none", "paillier", *_CIPHERS[3:]))
@_series_options
@click.option(
    "--dropout",
    type=FiniteRange(0, 1, max_open=True),
    default=0.0,
    help="The share of clients missing from each round.",
)
@click.option("--poison", metavar="KIND:SHARE", help="As for simulate.")
def simulate(**options: Any) -> None:
    """Simulate several methods and seeds in one process, and write their report.

    It is far quicker than `local`, but measures no memory and no traffic beyond an update's size.
    """
    _run_series({"simulated": True}, **options)


def _run_series(
    how: dict[str, Any],
    data: tuple[Path, ...],
    output: Path,
    seed: int,
    seeds: int,
    as_json: bool,
    **options: Any,
) -> None:
    from edgedetect_lab.demo.processes import exit_on_signals
    from edgedetect_lab.experiment.series import run_series
    from edgedetect_lab.report.terminal import describe_clients, describe_comparison
    from edgedetect_lab.simulation.scenario import Scenario

    how["label_files"] = options.pop("labels")
    how |= {name: options.pop(name) for name in ("clients", "reading", "hold_out")}
    choices = itertools.product(*(options.pop(name) or [None] for name in _REPEATABLE))
    methods = [Scenario(**dict(zip(_REPEATABLE, each, strict=True)), **options) for each in choices]
    exit_on_signals()
    with _learning.prints_as_progress():
        series = run_series(
            data,
            output,
            methods,
            seeds=range(seed, seed + seeds),
            progress=_learning.progress,
            **how,
        )
    if as_json:
        runs = [run.as_dict() for run in series.runs]
        compared = vars(series.comparison) if series.comparison else {"report": series.report}
        click.echo(json.dumps(compared | {"runs": runs}, default=str))
        return
    if series.comparison:
        click.echo(describe_comparison(series.comparison))
    else:
        _learning.print_scores(series.runs[0].scores, as_json, **series.runs[0].facts)
        click.echo(f"\n{describe_clients(series.runs[0].clients)}")
    click.echo(f"\nThe report is {series.report}")


@command.command()
@_training_options(repeatable=False)
@click.option(
    "--node",
    "nodes",
    metavar="NAME",
    multiple=True,
    required=True,
    help="Repeat it for each device. With a split by file or column, they get the groups in order.",
)
@click.option("--weighted", is_flag=True, help="The same as --aggregate weighted.")
def prepare(
    data: tuple[Path, ...],
    reading: "ReadingOptions",
    hold_out: "HoldOut",
    labels: tuple[Path, ...],
    nodes: tuple[str, ...],
    weighted: bool,
    output: Path,
    as_json: bool,
    **options: Any,
) -> None:
    """Deal DATA into a shard for each of your devices, and make the model that they start from."""
    from edgedetect_admin.changes import check_names
    from edgedetect_lab.experiment import plan
    from edgedetect_lab.experiment.rows import load_rows, with_clients
    from edgedetect_lab.simulation.scenario import Scenario
    from edgedetect_shared.text.words import printable

    if weighted:
        if options["aggregate"] not in ("mean", "weighted"):
            raise click.UsageError("--weighted and --aggregate name two rules. Leave one out.")
        options["aggregate"] = "weighted"
    scenario = Scenario(clients=len(nodes), **options)
    check_names(nodes)
    plan.check(scenario)
    parts = load_rows(data, hold_out, reading, scenario.split, scenario.seed, labels)
    made, changed = plan.prepare(output, parts, with_clients(scenario, parts, len(nodes)), nodes)
    sizes = {name: sum(counts) for name, counts in made.shards.items()}
    if as_json:
        facts = {name: getattr(made, name) for name in ("rounds", "key_bits", "model", "groups")}
        facts |= {"init_options": made.init_options(output), "changed": changed}
        click.echo(json.dumps({"nodes": sizes, **facts}))
        return
    for name, rows in sizes.items():
        group = f" of {printable(made.groups[name])}" if made.groups else ""
        shard = plan.shard_path(output, name)
        click.echo(f"{shard}  {rows:,} rows{group}, for `fleet.shard` of {name}")
    init = shlex.join([*nodes, "--dir", str(output / "fleet"), *made.init_options(output)])
    click.echo(f"Next: edgedetect fleet init {init} --broker HOST")


@command.command()
@click.argument("folder", type=_FOLDER)
@click.option("--dir", "fleet", type=_FOLDER, help="The fleet's folder.  [default: FOLDER/fleet]")
@click.option("--broker", metavar="HOST[:PORT]", help="Reach the broker here.")
@_timeout_option
@_learning.json_option
def run(
    folder: Path, fleet: Path | None, broker: str | None, timeout: float, as_json: bool
) -> None:
    """Train the rounds, score the models, and fetch the costs into FOLDER for `report`."""
    from edgedetect_admin.orders import Operator
    from edgedetect_lab.experiment.run import run_experiment
    from edgedetect_lab.runs.live import troubles

    operator = Operator(fleet or folder / "fleet", broker, timeout)
    outcome = run_experiment(folder, operator, timeout, _learning.progress)
    if found := troubles(outcome.status):
        click.echo(f"Not every node took its full part. {found}", err=True)
    _learning.print_scores(outcome.scores, as_json, **outcome.extras)
