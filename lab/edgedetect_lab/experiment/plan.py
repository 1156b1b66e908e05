"""An experiment's folder: a shard for each node, and all that the fleet is to be made from."""

import filecmp
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import cast

import msgspec
import numpy as np
import yaml

from edgedetect_admin.holders import MIN_HOLDERS
from edgedetect_agent.federation.hosts import write_shard
from edgedetect_lab.data.hold_out import Parts
from edgedetect_lab.data.splits import grouping_of
from edgedetect_lab.runs.record import FORMAT_VERSION, RUN_FILE
from edgedetect_lab.runs.simulated import settings_of
from edgedetect_lab.simulation.client_scores import rows_by_group
from edgedetect_lab.simulation.run import starting_point
from edgedetect_lab.simulation.scenario import Scenario
from edgedetect_shared.errors import UserError
from edgedetect_shared.protocol.roster import CipherName
from edgedetect_shared.system import own_code

PLAN_FILE, START_FILE, TRAINING_FILE = "experiment.json", "start.model", "training.yaml"
TEST_FILE, PUBLIC_FILE, SHARDS = "test.npz", "public.npz", "shards"
_KEY_BITS = {"paillier": 2048, "paillier-3072": 3072}


class ExperimentPlan(msgspec.Struct, kw_only=True):
    """`shards` counts each node's rows by class. A `baseline` stands in for threshold Paillier.

    `groups` names the file or the column's value that each node has, where the split is by those.
    `code` refers to the user's own methods, which every daemon must load.
    """

    version: int = FORMAT_VERSION
    rounds: int
    key_bits: int
    baseline: CipherName | None
    weighted: bool
    model: str
    scored_on: str
    settings: dict[str, str | int | float]
    shards: dict[str, list[int]]
    groups: dict[str, str] = {}
    aggregation: str = "mean"
    group_size: int = 1
    code: list[str] = []

    def init_options(self, folder: Path) -> list[str]:
        """For `fleet init`."""
        start, training = (str(folder.absolute() / name) for name in (START_FILE, TRAINING_FILE))
        options = ["--model", start, "--training", training, "--key-bits", str(self.key_bits)]
        options += ["--baseline", self.baseline] if self.baseline else []
        if self.aggregation in ("mean", "weighted"):
            return options + ["--weighted"] * self.weighted
        rule = self.aggregation
        rule = own_code.reference_of(rule) if own_code.is_own(rule) else rule
        return [*options, "--aggregate", rule, "--group-size", str(self.group_size)]


def check(scenario: Scenario) -> None:
    """Refuses what daemons cannot run, as far as that needs no data."""
    if scenario.clients < MIN_HOLDERS:
        raise UserError(
            f"An experiment on daemons needs at least {MIN_HOLDERS} clients, and this one has "
            f"{scenario.clients}. With fewer, each could read another's update from the sum."
        )
    for name in ("dropout", "poison", "leaves", "wiped"):
        if getattr(scenario, name) != getattr(Scenario(), name):
            raise UserError(f"Only a simulation has the setting {name}. Leave it out, or simulate.")
    scenario.check_on_daemons(
        "paillier" if scenario.encryption in _KEY_BITS else scenario.encryption
    )


def prepare(
    folder: Path, parts: Parts, scenario: Scenario, nodes: Sequence[str] = ()
) -> tuple[ExperimentPlan, bool]:
    """Also says whether any file changed: the same inputs give the same files.

    Without `nodes`, they are named client-1 and so on.
    """
    check(scenario)
    start, test = starting_point(parts.train, scenario), parts.test
    if scenario.aggregation.needs_trusted and not len(start.public):
        raise UserError("There are too few rows to give the aggregator a public sample.")
    nodes = nodes or [f"client-{number + 1}" for number in range(scenario.clients)]
    # Nodes that are named after the groups get their own, in whatever order they were given.
    for names in (start.names, [Path(name).name.partition(".")[0] for name in start.names]):
        nodes = names if set(nodes) == set(names) else nodes
    groups = dict(zip(nodes, start.names, strict=True)) if grouping_of(scenario.split) else {}
    shards = dict(zip(nodes, start.shards, strict=True))
    owners, own_rows = np.full(len(test), -1, np.int32), rows_by_group(test, scenario.split)
    for index, name in enumerate(start.names):
        owners[own_rows.get(name, slice(0))] = index
    plan = ExperimentPlan(
        rounds=scenario.rounds,
        key_bits=_KEY_BITS.get(scenario.encryption, 2048),
        baseline=None
        if scenario.encryption in _KEY_BITS
        else cast(CipherName, scenario.encryption),
        weighted=scenario.aggregation.weighted,
        model=start.model.digest.hex(),
        scored_on=parts.scored_on,
        settings=settings_of(scenario, parts) | {"parameters": start.model.parameters},
        shards={name: start.data.class_counts(shard) for name, shard in shards.items()},
        groups=groups,
        aggregation=scenario.aggregate,
        group_size=scenario.group_size,
        code=scenario.code(),
    )
    (folder / SHARDS).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".new-") as scratch:
        draft = Path(scratch)
        (draft / SHARDS).mkdir()
        files = {shard_path(draft, name): shard for name, shard in shards.items()}
        if scenario.aggregation.needs_trusted:
            files[draft / PUBLIC_FILE] = start.public
        for path, shard in files.items():
            data = start.data.take(shard)
            write_shard(path, data.feature_set, data.rows, data.labels)
        np.savez(draft / TEST_FILE, version=1, rows=test.rows, labels=test.labels, owners=owners)
        start.model.save(draft / START_FILE)
        settings = msgspec.to_builtins(scenario.settings())
        (draft / TRAINING_FILE).write_text(yaml.safe_dump(settings))
        (draft / PLAN_FILE).write_bytes(msgspec.json.format(msgspec.json.encode(plan)))
        return plan, _move_changed(draft, folder)


def shard_path(folder: Path, node: str) -> Path:
    return folder / SHARDS / f"{node}.npz"


def _move_changed(draft: Path, folder: Path) -> bool:
    names = [path.relative_to(draft) for path in draft.rglob("*") if path.is_file()]
    same, _, _ = filecmp.cmpfiles(draft, folder, names, shallow=False)
    if changed := set(names) - set(same):
        if (folder / RUN_FILE).exists():
            raise UserError(f"{folder} holds the results of another experiment. Name a new folder.")
        if not (folder / PLAN_FILE).exists() and (
            taken := [n for n in changed if (folder / n).exists()]
        ):
            raise UserError(
                f"The experiment would replace {folder / taken[0]}, which no earlier one wrote. "
                "Name a new folder."
            )
        # The plan goes first, since it marks the other files as an experiment's.
        for name in sorted(changed, key=lambda name: name != Path(PLAN_FILE)):
            (draft / name).replace(folder / name)
    return bool(changed)
