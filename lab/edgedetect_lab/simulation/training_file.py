"""Reads a fleet's training settings, and refuses those that would have no effect."""

from pathlib import Path

import msgspec

from edgedetect_lab.simulation.idle_settings import refuse_idle_settings
from edgedetect_lab.simulation.scenario import PAPER_ROUNDS
from edgedetect_shared.errors import UserError
from edgedetect_shared.learning import TrainingSettings
from edgedetect_shared.learning.compression import compression_of
from edgedetect_shared.system import own_code
from edgedetect_shared.system.config import load_config, read_yaml


def read_training(path: Path) -> TrainingSettings:
    settings, document = load_config(path, TrainingSettings), read_yaml(path)
    rule = settings.compression
    # A user's rule was checked when its experiment was prepared, and is not loaded here.
    if isinstance(document, dict) and (not own_code.is_own(rule) or own_code.is_loaded(rule)):
        try:
            refuse_idle_settings(settings, _chosen(settings, document))
        except UserError as error:
            raise UserError(f"{path}: {error}") from error
    return settings


def _chosen(settings: TrainingSettings, document: dict[str, object]) -> list[str]:
    """A file from `experiment prepare` lists every setting, so only an edited one is a choice."""
    defaults = msgspec.to_builtins(TrainingSettings())
    if not document.keys() >= defaults.keys():
        return list(document)
    usual = defaults, compression_of(settings).tuned_settings, PAPER_ROUNDS
    return [
        name for name, value in document.items() if all(each.get(name) != value for each in usual)
    ]
