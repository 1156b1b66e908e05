"""Runs a scenario."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from edgedetect_lab.data.dataset import Dataset
from edgedetect_lab.data.scores import Scores, score
from edgedetect_lab.data.splits import grouping_of, split_rows
from edgedetect_lab.simulation.client_scores import ClientScores, score_clients
from edgedetect_lab.simulation.encryption import Channel
from edgedetect_lab.simulation.federation import Federation
from edgedetect_lab.simulation.poison import Poison, backdoor_success
from edgedetect_lab.simulation.prepare import ONE_CLASS, Start, model_for, prepare
from edgedetect_lab.simulation.scenario import PAPER_HIDDEN, Scenario
from edgedetect_lab.simulation.server import SimulatedServer
from edgedetect_shared.errors import UserError
from edgedetect_shared.model.arrays import Integers
from edgedetect_shared.model.classifier import Model


class DivergedError(UserError):
    """The weights grew past what floats hold."""


@dataclass(frozen=True, eq=False)
class SimulationOutcome:
    model: Model
    scores: Scores
    extras: dict[str, float]
    clients: list[ClientScores]

    def as_dict(self) -> dict[str, Any]:
        return self.scores.as_dict() | self.extras


def simulate(
    train: Dataset,
    test: Dataset,
    scenario: Scenario,
    on_round: Callable[[Federation], None] = lambda _: None,
    channel: Channel | None = None,
) -> SimulationOutcome:
    settings = scenario.settings()
    scenario.check_cipher(scenario.encryption)
    scenario.check_groups()
    if train.labels.min() == train.labels.max():
        raise UserError(ONE_CLASS)
    random = np.random.default_rng([scenario.seed, 1])
    poison = Poison.parse(scenario.poison or "sign-flip:0", scenario.clients, random)
    honest = starting_point(train, scenario)
    start = poison.corrupt_rows(honest)
    if scenario.aggregation.needs_trusted:
        if not len(start.public):
            raise UserError("There are too few rows to give the server a public sample.")
        start = replace(start, shards=[*start.shards, start.public])
    federation = Federation(start, settings, scenario.seed, scenario.device)
    channel = channel or Channel(scenario.encryption)
    server = SimulatedServer(scenario, federation, poison, channel, random)
    uploads = 0
    for number in range(scenario.rounds):
        if scenario.wiped is not None and number == scenario.rounds // 2:
            federation.wipe(scenario.wiped)
        senders = _senders(scenario, number, random)
        uploads += len(senders)
        with np.errstate(over="raise", invalid="raise"):
            try:
                trusted = np.arange(scenario.clients, federation.clients)
                federation.run_round(np.append(senders, trusted), server.aggregate)
            except FloatingPointError as error:
                raise DivergedError(
                    f"Training diverged in round {number + 1}. Lower local_rate or momentum."
                ) from error
        on_round(federation)
    model = federation.model
    extras: dict[str, float] = {
        "parameters": model.parameters,
        "upload_bytes_per_round": round(channel.sent_bytes / uploads),
    }
    if poison.kind == "backdoor":
        extras["backdoor_success"] = backdoor_success(model, test)
    clients = score_clients(model, honest, test, scenario.split)
    return SimulationOutcome(model, score(model, test), extras, clients)


def starting_point(train: Dataset, scenario: Scenario) -> Start:
    start = prepare(train, scenario.clients, scenario.split, scenario.seed, scenario.architecture)
    by_paper, private = scenario.recipe == "paper", bool(scenario.settings().privacy)
    encoder = scenario.encoder or ("paper" if by_paper else "ramps")
    balanced = by_paper and not private if scenario.smote is None else scenario.smote
    if balanced and private:
        raise UserError(
            "SMOTE blends one private row into many, so no epsilon holds with it. "
            "Leave out --smote or --epsilon."
        )
    if balanced and grouping_of(scenario.split):
        raise UserError(
            "Balancing the classes pools the rows and deals them anew, so the clients would not "
            "keep their own. Add --no-smote, or use another --split."
        )
    if encoder == "ramps" and not balanced:
        return start
    from edgedetect_lab import paper  # Needs the lab extra.

    if encoder != "ramps":
        components = paper.COMPONENTS if encoder == "paper" else None
        seen = paper.public_rows(train, start.public) if private else train
        fitted = paper.fit_encoder(seen, scenario.seed, components)
        model = model_for(train, fitted, PAPER_HIDDEN, scenario.seed, scenario.architecture)
        start = replace(start, model=model)
    if balanced:
        balance = paper.smote if scenario.smote else paper.balance
        data = balance(train, start.model.encoder, scenario.seed)
        shards = split_rows(data.labels, scenario.clients, scenario.split, scenario.seed)
        public = np.random.default_rng(scenario.seed).permutation(len(data))[: len(start.public)]
        start = Start(start.model, data, shards, public, start.names)
    return start


def _senders(scenario: Scenario, number: int, random: np.random.Generator) -> Integers:
    members = random.permutation(scenario.clients)
    if scenario.leaves is not None and number >= scenario.rounds // 2:
        members = members[members != scenario.leaves]
    # Rounded at random, so that the mean fraction missing is exact in small fleets too.
    missing = int(scenario.dropout * len(members) + random.random())
    return np.sort(members[: max(len(members) - missing, 1)])
