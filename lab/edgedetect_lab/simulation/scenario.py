"""What to simulate, and the settings of each recipe."""

import re
from dataclasses import dataclass, replace
from typing import Any

import msgspec

from edgedetect_lab.simulation.idle_settings import refuse_idle_settings
from edgedetect_shared.errors import UserError
from edgedetect_shared.learning import TrainingSettings
from edgedetect_shared.learning.aggregation import aggregation_named
from edgedetect_shared.learning.compression import COMPRESSIONS, compression_named
from edgedetect_shared.learning.interfaces import Aggregation, DeviceConditions
from edgedetect_shared.learning.own_top_k import AdaptiveTopK
from edgedetect_shared.model.architecture import architecture_named
from edgedetect_shared.protocol.combinations import check_combination
from edgedetect_shared.system import own_code

# The paper's rounds: FedProx, a constant step, and none of our additions.
PAPER_ROUNDS: dict[str, Any] = {
    "batch_rows": 128,
    "local_rate": 0.5,
    "gradient_limit": 1000.0,
    "absent_class_offset": 0.0,
    "proximal": 0.01,
    "scale": 0.03,
    "settled_pace": 1.0,
    "momentum": 0.0,
    "drift_rate": 0.0,
    "averaging": 1.0,
}
PAPER_HIDDEN = 64
_METHODS = "compression", "aggregate", "architecture"


@dataclass(frozen=True, kw_only=True)
class Scenario:
    """The options of `edgedetect simulate`. Where one is None, the recipe decides it.

    `changes` are settings as NAME=VALUE. `leaves` and `wiped` number a client that, half-way
    through, goes for good or loses its training state. `battery`, in percent, and `bandwidth`,
    in bits a second, are dealt to the clients in turn.

    A method that is given as `FILE.py:Name` is loaded at once, and its field then holds its label.
    """

    clients: int = 10
    split: str = "iid"
    rounds: int = 200
    seed: int = 0
    recipe: str = "default"
    encoder: str | None = None
    smote: bool | None = None
    compression: str | None = None
    encryption: str = "none"
    aggregate: str = "mean"
    architecture: str = ""
    group_size: int = 1
    dropout: float = 0.0
    poison: str | None = None
    epsilon: float | None = None
    changes: tuple[str, ...] = ()
    leaves: int | None = None
    wiped: int | None = None
    battery: tuple[float, ...] = ()
    bandwidth: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        for field in _METHODS:
            if given := getattr(self, field):
                object.__setattr__(self, field, own_code.name_of(given))
        if self.architecture:
            architecture_named(self.architecture)
        if not all(0 <= percent <= 100 for percent in self.battery):
            raise UserError("A battery's charge is in percent. Give numbers from 0 to 100.")
        if not all(0 < rate < float("inf") for rate in self.bandwidth):
            raise UserError("A bandwidth is in bits a second. Give numbers above 0.")

    @property
    def aggregation(self) -> Aggregation:
        return aggregation_named(self.aggregate)

    @property
    def reads_conditions(self) -> bool:
        """Whether the rule can depend on a client's battery and bandwidth."""
        rule = replace(self, battery=(), bandwidth=()).settings().compression
        return own_code.is_own(rule) or isinstance(compression_named(rule), AdaptiveTopK)

    def device(self, client: int) -> DeviceConditions:
        return DeviceConditions(
            self.battery[client % len(self.battery)] / 100 if self.battery else None,
            self.bandwidth[client % len(self.bandwidth)] if self.bandwidth else None,
        )

    def names(self) -> dict[str, str]:
        """The compression, aggregation and architecture as a report shows them."""
        names = {field: getattr(self, field) for field in _METHODS}
        names["compression"] = self.compression or self.settings().compression
        return {field: own_code.display_name(name) for field, name in names.items() if name}

    def code(self) -> list[str]:
        """What a daemon must load. Raises UserError if it could not build one of the methods."""
        return [own_code.reference_of(label) for label in self._own_methods()]

    def code_checksums(self) -> list[str]:
        """Those of the user's own methods."""
        return list(dict.fromkeys(map(own_code.checksum_of, self._own_methods())))

    def _own_methods(self) -> list[str]:
        names = self.settings().compression, self.aggregate, self.architecture
        return [name for name in names if own_code.is_own(name)]

    def check_cipher(self, cipher: str, on_daemons: bool = False) -> None:
        if cipher == "paillier-3072":
            raise UserError(
                "Only daemons use the longer key. Simulate with the encryption paillier."
            )
        rule = self.settings().compression
        check_combination(rule, self.aggregate, self.group_size, cipher, on_daemons)

    def check_on_daemons(self, cipher: str) -> None:
        self.check_cipher(cipher, on_daemons=True)
        self.check_groups()
        self.code()

    def check_groups(self) -> None:
        size, senders = self.group_size, int(self.clients * (1 - self.dropout) + 1e-9)
        needed = size * self.aggregation.least_updates
        if not self.aggregation.sums_only and senders < needed:
            raise UserError(
                f"--aggregate {own_code.display_name(self.aggregate)} with --group-size {size} "
                f"needs {needed} clients in each round to work, and there may be only {senders}. "
                "Use more clients or smaller groups."
            )

    def settings(self) -> TrainingSettings:
        paper = self.recipe == "paper"
        changes = {name: value for name, _, value in (each.partition("=") for each in self.changes)}
        rule = own_code.name_of(changes.pop("rule", ""))
        if (
            rule
            and self.compression
            and rule not in (self.compression, self.compression.partition(":")[0])
        ):
            raise UserError("--compression and --set rule name two rules. Leave one of them out.")
        compression = self.compression or rule or ("paper" if paper else "error-feedback")
        own = own_code.is_own(compression)
        name, _, percentile = (compression, "", "") if own else compression.partition(":")
        known = own or name in COMPRESSIONS
        if not known or (percentile and "percentile" not in COMPRESSIONS[name].reads):
            raise UserError(
                f"Unknown compression {compression!r}. Use one of {', '.join(COMPRESSIONS)}, or "
                "your own rule as FILE.py:Name. The rules paper and signed-median take a "
                "percentile, as in paper:25."
            )
        chosen: dict[str, Any] = {"rule": name, **compression_named(name).tuned_settings}
        chosen |= PAPER_ROUNDS if paper else {}
        if percentile:
            chosen["percentile"] = percentile
        if self.epsilon is not None:
            chosen["privacy"] = {"epsilon": self.epsilon, "rounds": self.rounds}
        try:
            settings = msgspec.convert(chosen | changes, TrainingSettings, strict=False)
        except msgspec.ValidationError as error:
            problem = re.sub(r"(.*) - at `\$\.(.*)`$", r"\2: \1", str(error))
            raise UserError(f"Bad training setting. {problem}.") from error
        refuse_idle_settings(settings, changes)
        if (self.battery or self.bandwidth) and not self.reads_conditions:
            raise UserError(
                f"The rule {name} ignores a client's battery and bandwidth. Leave out --battery "
                "and --bandwidth, or use --compression adaptive-top-k."
            )
        return settings
