import json
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from edgedetect_lab.bench.processes import BenchmarkFigure

PEER_PYTHON = click.option(
    "--peer-python",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="An interpreter that has HEU and Flower.  [default: this one]",
)


@click.group(invoke_without_command=True)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON line for each figure.")
@click.pass_context
def command(context: click.Context, as_json: bool) -> None:
    """Measure EdgeDetect and its peers side by side.

    Without a command, it runs `scan`.
    """
    context.obj = as_json
    if context.invoked_subcommand is None:
        context.invoke(scan)


@command.command()
@click.argument("captures", nargs=-1, type=click.Path(exists=True, path_type=Path))
@click.option("--packets", default=10**6, show_default=True, type=click.IntRange(1000, 10**7))
@click.option("--repeats", default=3, show_default=True, type=click.IntRange(1, 100))
def scan(captures: tuple[Path, ...] | None, packets: int, repeats: int) -> None:
    """Time the scan of captures, beside NFStream and Suricata."""
    from edgedetect_lab.bench.files import bench_scan

    _show(bench_scan(captures or (), packets, repeats))


@command.command()
def live() -> None:
    """Find the highest packet rate with no loss.

    The peers are NFStream and scapy. Needs root.
    """
    from edgedetect_lab.bench.live import bench_rate

    _show(bench_rate())


@command.command()
def footprint() -> None:
    """Measure a live agent's memory and idle CPU. Needs root."""
    from edgedetect_lab.bench.live import bench_footprint

    _show(bench_footprint())


@command.command()
def resting() -> None:
    """Measure the memory of a fleet node at rest. Needs root and Mosquitto."""
    from edgedetect_lab.bench.resting import bench_resting

    _show(bench_resting())


@command.command()
def scoring() -> None:
    """Time the model, beside scikit-learn's random forest."""
    from edgedetect_lab.bench.arithmetic import bench_scoring

    _show(bench_scoring())


@command.command()
@PEER_PYTHON
def encryption(peer_python: Path | None) -> None:
    """Time encryption, beside python-paillier and HEU."""
    from edgedetect_lab.bench.arithmetic import bench_encryption
    from edgedetect_lab.bench.processes import Peers

    _show(bench_encryption(Peers(peer_python)))


@command.command()
def proofs() -> None:
    """Time a key holder's work and the proofs.

    It measures a round of ten agents, and the proof that votes are bits.
    """
    from edgedetect_lab.bench.rounds import bench_proofs

    _show(bench_proofs())


@command.command()
@click.argument("clients", nargs=-1, type=click.IntRange(4, 5000))
def scale(clients: tuple[int, ...]) -> None:
    """Time one round of a large fleet through Mosquitto.

    By default it runs with 100 and with 1,000 CLIENTS.
    """
    from edgedetect_lab.bench.rounds import bench_scale

    _show(bench_scale(clients or (100, 1000)))


@command.command()
@click.option("--nodes", default=1000, show_default=True, type=click.IntRange(3, 5000))
@click.option("--incidents", default=10**6, show_default=True, type=click.IntRange(100, 10**7))
def page(nodes: int, incidents: int) -> None:
    """Time the fleet page with every combination of filters."""
    from edgedetect_lab.bench.page import bench_page

    click.echo(f"Storing {incidents:,} incidents first; a million take a minute or two.", err=True)
    _show(bench_page(nodes, incidents))


@command.command("node-page")
@click.option("--devices", default=4000, show_default=True, type=click.IntRange(2, 4000))
@click.option("--incidents", default=10**5, show_default=True, type=click.IntRange(100, 10**5))
def node_page(devices: int, incidents: int) -> None:
    """Time every screen of a node's own page."""
    from edgedetect_lab.bench.node_page import bench_node_page

    _show(bench_node_page(devices, incidents))


@command.command("bytes")
@PEER_PYTHON
def bytes_(peer_python: Path | None) -> None:
    """Count a round's bytes, beside Flower with SecAgg+."""
    from edgedetect_lab.bench.flower import bench_bytes
    from edgedetect_lab.bench.processes import Peers

    _show(bench_bytes(Peers(peer_python)))


@command.command()
@click.argument("data", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option(
    "--test",
    required=True,
    type=click.Path(path_type=Path),
    help="The test data on which to score the models.",
)
@click.option(
    "--clients",
    "fleet_sizes",
    type=click.IntRange(3, 300),
    multiple=True,
    default=(10, 100),
    help="Repeat it for each size of fleet.  [default: 10 and 100]",
)
@click.option("--rounds", default=20, show_default=True, type=click.IntRange(1, 10_000))
@click.option(
    "--limit",
    metavar="SECONDS",
    default=90,
    show_default=True,
    type=click.IntRange(1),
    help="Stop a contestant after this long.",
)
@click.option("--only", "chosen", metavar="NAME", multiple=True, help="Run only this contestant.")
@PEER_PYTHON
def flower(peer_python: Path | None, **options: Any) -> None:
    """Time whole training runs, beside Flower.

    It trains on the table DATA, both in simulation and with a process for each client.
    """
    from edgedetect_lab.bench.flower_race import bench_training
    from edgedetect_lab.bench.processes import Peers
    from edgedetect_lab.demo.processes import exit_on_signals

    exit_on_signals()
    _show(bench_training(peers=Peers(peer_python), **options))


def _show(figures: Iterable["BenchmarkFigure"]) -> None:
    from edgedetect_lab.bench.processes import machine

    as_json, hardware, work = click.get_current_context().obj, machine(), None
    for figure in figures:
        if as_json:
            click.echo(json.dumps(figure._asdict() | {"machine": hardware}))
            continue
        if figure.work != work:
            click.echo(f"{(work := figure.work)} ({hardware})")
        digits = 0 if figure.value >= 100 else 2 if figure.value >= 1 else 3
        click.echo(f"  {figure.contestant:<40}{figure.value:>12,.{digits}f} {figure.unit}")
