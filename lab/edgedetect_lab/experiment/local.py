"""Runs one experiment on daemons that it starts on this computer."""

import re
import shutil
import struct
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from edgedetect_admin.changes import Dealer
from edgedetect_aggregator.status import FleetStatus
from edgedetect_lab.data.hold_out import Parts
from edgedetect_lab.demo.link_limits import Link
from edgedetect_lab.demo.local_fleet import LocalFleet, this_computer
from edgedetect_lab.demo.processes import ending
from edgedetect_lab.experiment import plan as plans
from edgedetect_lab.experiment.run import PreparedExperiment, check_methods
from edgedetect_lab.runs import live
from edgedetect_lab.simulation.scenario import Scenario
from edgedetect_shared.errors import UserError
from edgedetect_shared.model.classifier import Model
from edgedetect_shared.text.formats import size

LOGS = "logs"
# The broker and the operator each keep a few files open for every client, of the usual 1,024.
MAX_CLIENTS = 300
# What a daemon and its worker do not share with other processes, with a margin.
BYTES_PER_CLIENT = 60_000_000
# The model, its training state and the copies that a round makes of them.
BYTES_PER_PARAMETER = 200
# A user's own method may take any amount, so a run also stops when only this much is left.
RESERVED_BYTES = 100_000_000
_EMPTY_CAPTURE = struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65_535, 1)


def run_locally(
    parts: Parts,
    scenario: Scenario,
    link: Link,
    folder: Path,
    patience: float,
    progress: live.Progress,
    dealer: Dealer,
) -> tuple[Model, live.LiveOutcome]:
    """Only the daemons' logs go to `folder`. Their keys, shards and state are thrown away."""
    with tempfile.TemporaryDirectory(prefix="edgedetect-experiment-") as scratch:
        workplace = Path(scratch)
        plan, _ = plans.prepare(workplace, parts, scenario)
        experiment = PreparedExperiment(workplace, plan)
        check_fits(scenario.clients, experiment.origin.parameters, parts.train.rows.nbytes)
        fleet = ExperimentFleet(workplace, experiment, scenario, link, patience, dealer)
        try:
            with fleet.running() as remote:
                trained = experiment.train(remote, fleet.keys, patience, progress, _check_nodes)
                fleet.check()
        except UserError as error:
            _keep_logs(workplace, folder)
            raise UserError(
                f"{error}\nThe experiment has stopped. The daemons' logs are in {folder / LOGS}."
            ) from error
        _keep_logs(workplace, folder)
        holders = fleet.keys.roster.holders
    outcome = experiment.outcome(trained)
    outcome.run.settings |= {**link.settings(), "computer": this_computer()}
    for client in outcome.run.clients:
        client["role"] = "key holder" if client["client"] in holders else "client"
    return trained.model, outcome


class ExperimentFleet(LocalFleet):
    """Its agents see no traffic, and each round waits for every one of them."""

    is_disposable = True

    def __init__(
        self,
        folder: Path,
        experiment: PreparedExperiment,
        scenario: Scenario,
        link: Link,
        patience: float,
        dealer: Dealer,
    ) -> None:
        self._scenario, plan = scenario, experiment.plan
        super().__init__(
            folder,
            list(plan.shards),
            experiment.origin,
            name="experiment",
            tls=True,
            key_bits=plan.key_bits,
            link=link,
            patience=patience,
            training=scenario.settings(),
            baseline=plan.baseline,
            aggregation=plan.aggregation,
            group_size=plan.group_size,
            dealer=dealer,
        )
        (folder / "empty.pcap").write_bytes(_EMPTY_CAPTURE)

    def aggregator_config(self) -> dict[str, Any]:
        waits = "deadline_seconds", "retry_seconds", "silent_seconds"
        # Over TCP nothing is lost unless a connection is, and a new one asks again at once.
        schedule = dict.fromkeys(waits, min(2 * self.patience, 86_400))
        return {
            "training": schedule | {"wake_on_labels": False},
            "page": {"enabled": False},
            "metrics": {"enabled": False},
            "methods": self._scenario.code(),
            "public_shard": plans.PUBLIC_FILE if self._scenario.aggregation.needs_trusted else None,
        }

    def agent_config(self, site: str) -> dict[str, Any]:
        device = self._scenario.device(self.sites.index(site))
        # A laptop's battery and sensors are not the client's.
        percent = 100.0 if psutil.sensors_battery() else None
        if device.battery is not None:
            percent = 100 * device.battery
        return {
            "capture": {"files": ["empty.pcap"]},
            "power": {"sensor": "none"},
            "fleet": {
                "shard": str(plans.shard_path(Path(), site)),
                "methods": self._scenario.code(),
                "min_battery_percent": 0,
                "battery_percent": percent,
                "bandwidth": device.bandwidth or self.link.rate,
            },
        }

    def check(self) -> None:
        """A daemon replaces a worker that dies, and the run's figures would then be wrong."""
        super().check()
        if (free := _free_memory()) < RESERVED_BYTES:
            raise UserError(f"Only {size(max(free, 0))} of memory is left. Use fewer clients.")
        for site in self.sites:
            log = self.processes.log(site)
            if died := re.search(r"The fleet worker ended with status (-?\d+)", log):
                last = "".join(log[: died.start()].splitlines()[-1:]) if int(died[1]) > 0 else ""
                raise UserError(f"The worker of {site} {ending(int(died[1]))}. {last}".rstrip())


def _check_nodes(status: FleetStatus) -> None:
    """A problem without a remedy is a node's own word that it cannot do its part."""
    check_methods(status)
    for node in status.nodes:
        for problem, remedy in node.advice:
            if not remedy:
                raise UserError(f"{node.name} {problem.rstrip('.')}.")


def check_fits(clients: int, parameters: int = 0, data_bytes: int = 0) -> None:
    each, free = BYTES_PER_CLIENT + BYTES_PER_PARAMETER * parameters, _free_memory()
    # The broker and the aggregator count as two more, and the preloaded processes as two.
    needed = (clients + 4) * each + data_bytes
    if needed > free:
        room = min(max((free - data_bytes) // each - 4, 0), MAX_CLIENTS)
        raise UserError(
            f"{clients:,} clients on daemons need about {size(needed)} of memory, and "
            f"{size(free)} is free. That is enough for {room}. "
            "Use fewer clients, or `edgedetect experiment simulate`."
        )
    if clients > MAX_CLIENTS:
        raise UserError(
            f"One computer runs at most {MAX_CLIENTS} clients on daemons, and not {clients:,}. "
            "Use fewer, or `edgedetect experiment simulate`."
        )


def _free_memory() -> int:
    """A container or a systemd unit may allow less than the computer has."""
    free = [psutil.virtual_memory().available]
    with suppress(OSError):
        own = Path(Path("/proc/self/cgroup").read_text().rpartition("::/")[2].strip())
        for group in (Path("/sys/fs/cgroup", each) for each in (own, *own.parents)):
            with suppress(OSError, ValueError):
                used = (group / "memory.stat").read_text().partition("anon ")[2].split()[:1]
                free.append(int((group / "memory.max").read_text()) - int("".join(used)))
    return min(free)


def _keep_logs(workplace: Path, folder: Path) -> None:
    (folder / LOGS).mkdir(parents=True, exist_ok=True)
    for log in workplace.glob("*.log"):
        shutil.copy(log, folder / LOGS)
