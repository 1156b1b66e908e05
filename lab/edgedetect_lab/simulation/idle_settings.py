"""Finds the settings that a user changed to no effect."""

from collections.abc import Collection

from edgedetect_shared.errors import UserError
from edgedetect_shared.learning import TrainingSettings
from edgedetect_shared.learning.compression import compression_of
from edgedetect_shared.system.own_code import display_name

# A part that a rule lacks is as good as switched off, so asking for that is no mistake.
_OFF_AT_ZERO = ("drift_rate", "residual_limit", "absent_class_offset")


def refuse_idle_settings(settings: TrainingSettings, changed: Collection[str]) -> None:
    for name, why in _idle(settings).items():
        if name in changed and (name not in _OFF_AT_ZERO or getattr(settings, name)):
            raise UserError(f"The setting {name} has no effect here, because {why}. Leave it out.")


def _idle(settings: TrainingSettings) -> dict[str, str]:
    rule, idle = compression_of(settings), {}
    this = f"the rule {display_name(settings.compression)}"
    if not settings.drift_rate:
        idle["drift_decay"] = "drift_rate is 0"
    if not rule.corrects_drift:
        idle["drift_rate"] = idle["drift_decay"] = f"{this} does not correct drift"
    if "residual_limit" not in rule.reads:
        idle["residual_limit"] = f"{this} keeps no residual"
    if "percentile" not in rule.reads:
        idle["percentile"] = f"{this} has no threshold"
    if "scale" not in rule.reads:
        idle["scale"] = f"{this} sends the update at its own length"
    if settings.settled_pace == 1 and "settling_rounds" not in rule.reads:
        idle["settling_rounds"] = "settled_pace is 1"
    if settings.epochs:
        idle["local_steps"] = "local_epochs decides the number of steps"
    if settings.privacy:
        idle["batch_rows"] = "differential privacy samples its own batches"
        idle["absent_class_offset"] = "differential privacy hides which classes a client lacks"
    return idle
